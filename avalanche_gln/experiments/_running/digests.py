"""Digests of code, so that a kept run is never taken for that of changed code."""

import hashlib
import inspect
import io
import secrets
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

import avalanche_gln


def code_digest(function: Callable[..., Any]) -> str:
    """Changes with the function's file, and with the loaded code and values that it refers to."""
    module, pickled = inspect.getmodule(getattr(function, "func", function)), io.BytesIO()
    if module is not None:
        cloudpickle.register_pickle_by_value(module)
    try:
        _RepeatablePickler(pickled).dump(function)
    except Exception:
        return secrets.token_hex()  # It cannot be recognised again, so it always runs.
    finally:
        if module is not None:
            cloudpickle.unregister_pickle_by_value(module)
    file = Path(getattr(module, "__file__", None) or "")
    return hashlib.sha256(
        pickled.getvalue() + (file.read_bytes() if file.is_file() else b"")
    ).hexdigest()


class _RepeatablePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # A class that is pickled by value is given a random id, which is left out here.
            return str, (value.__qualname__, value.__bases__), *reduced[2:]
        return reduced


@cache
def package_digest() -> str:
    """Of this package's source, which changes between releases without a new version number."""
    files = sorted(Path(avalanche_gln.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
