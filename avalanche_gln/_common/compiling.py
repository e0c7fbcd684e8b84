"""The one way to compile a function with Numba and keep its machine code on disk."""

import ast
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

_PACKAGE = __name__.partition(".")[0]


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile ``function`` on first use, with Numba's ``options``."""
    # Numba watches only the function's own file, although the machine code also holds helpers and
    # constants from others. It names its cache after the function, so the name covers those.
    function.__qualname__ += f"_{_digest(function.__module__)[:12]}"
    try:
        return numba.jit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        return numba.jit(**options)(function)


@cache
def _digest(module: str) -> str:
    """Of a module's source, and of all that it imports from this package."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    digest = hashlib.sha256(source)
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith(_PACKAGE):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                digest.update(_digest(name if name in sys.modules else str(node.module)).encode())
    return digest.hexdigest()
