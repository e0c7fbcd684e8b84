"""The package's layers import downward only, and the frameworks stay out of the mathematics."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import avalanche_gln

LAYERS = ["models", "isyana", "metrics", "streams", "strategies", "lightning", "experiments"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_ones(layer):
    imported = set()
    for file in (Path(avalanche_gln.__file__).parent / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {tuple(f"{module}{name.name}".split(".")[:2]) for name in node.names}
    assert imported
    assert not imported & {("avalanche_gln", later) for later in LAYERS[LAYERS.index(layer) + 1 :]}


def test_frameworks_are_loaded_only_when_needed():
    script = """
import sys
import avalanche_gln
assert "torch" not in sys.modules
import avalanche_gln.isyana, avalanche_gln.metrics, avalanche_gln.models
assert not {"avalanche", "lightning", "pytorch_lightning"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_exported_name_exists():
    assert all(callable(getattr(avalanche_gln, name)) for name in avalanche_gln.__all__)
    assert not hasattr(avalanche_gln, "EWC")
