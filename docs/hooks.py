"""Makes the site's API reference: a page for each public subpackage, from its ``__all__``."""

import re
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import avalanche_gln

PACKAGES = [m.name for m in iter_modules(avalanche_gln.__path__) if not m.name.startswith("_")]


def on_config(config: MkDocsConfig) -> None:
    """List the pages in the navigation."""
    [section] = [entry["API reference"] for entry in config.nav if "API reference" in entry]
    section += [{name: f"api/{name}.md"} for name in PACKAGES]


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Write the pages."""
    for name in PACKAGES:
        package = import_module(f"avalanche_gln.{name}")
        parts = [f"# {package.__name__}", package.__doc__]
        parts += [f"::: {package.__name__}.{member}" for member in package.__all__]
        files.append(File.generated(config, f"api/{name}.md", content="\n\n".join(parts)))


class MarkdownDocstrings(griffe.Extension):
    """Turns Sphinx's roles into code spans, and doctests into code blocks."""

    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring:
            text = re.sub(
                r":(?:class|func|meth|attr|mod):`(?:~[\w.]*\.)?", "`", obj.docstring.value
            )
            doctest = re.compile(r"^( *)>>> .*(?:\n.+)*", re.MULTILINE)
            obj.docstring.value = doctest.sub(r"\1```pycon\n\g<0>\n\1```", text)
