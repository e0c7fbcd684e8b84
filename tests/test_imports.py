"""The package's layers import downward only, and the frameworks stay out of the mathematics."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import avalanche_gln

ROOT = Path(avalanche_gln.__file__).parent
#: Within each package, a part may import only those before it.
LAYERS = {
    "": "_common _neurons models estimators isyana metrics _reading streams strategies "
    "lightning experiments",
    "models": "_data _kernels _search _backends _gating _learners _runtime",
}


def name_of(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    return parts[:-1] if parts[-1] == "__init__" else parts


def imports_of(file):
    """The modules of ours that a file imports, wherever and however it does."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = [*file.relative_to(ROOT.parent).parts[: -getattr(node, "level", 0) or -99]]
            start += node.module.split(".") if getattr(node, "module", None) else []
            for alias in node.names:
                top, *path = start + alias.name.split(".")
                if top == ROOT.name and path != ["__version__"]:
                    yield tuple(path) if tuple(path) in MODULES else tuple(path[:-1])


FILES = [*ROOT.rglob("*.py"), *ROOT.rglob("*.pyi")]
MODULES = {name_of(file) for file in FILES}
IMPORTS = {(name_of(file), other) for file in FILES for other in imports_of(file)}


def test_there_is_no_circle():
    graph = TopologicalSorter()
    for module, other in IMPORTS:
        graph.add(module, other)
    assert len(list(graph.static_order())) > 100


def test_a_private_module_is_imported_only_from_inside_its_package():
    intruders = {
        (module, other)
        for module, other in IMPORTS
        for depth, part in enumerate(other)
        if part.startswith("_") and module[:depth] != other[:depth] and module != ("__main__",)
    }
    assert intruders == set()


@pytest.mark.parametrize("package", LAYERS)
def test_a_layer_imports_only_earlier_ones(package):
    prefix, order = tuple(package.split()), LAYERS[package].split()
    layers = [(*prefix, name) for name in order]
    pairs = {(a[: len(prefix) + 1], b[: len(prefix) + 1]) for a, b in IMPORTS}
    inside = [(a, b) for a, b in pairs if a in layers and b in layers]
    assert len(inside) > len(layers)
    assert [(a, b) for a, b in inside if layers.index(b) > layers.index(a)] == []


def test_frameworks_are_loaded_only_when_needed():
    script = """
import sys
import avalanche_gln
assert "torch" not in sys.modules
import avalanche_gln.models
assert "triton" not in sys.modules
import avalanche_gln.isyana, avalanche_gln.metrics, avalanche_gln.estimators
assert not {"avalanche", "lightning", "pytorch_lightning"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_exported_name_exists():
    assert all(callable(getattr(avalanche_gln, name)) for name in avalanche_gln.__all__)
    assert not hasattr(avalanche_gln, "EWC")
