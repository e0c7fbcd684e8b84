"""Gated networks, ISYANA and Avalanche benchmarks under Lightning."""

from importlib import import_module
from typing import Any

# Each public name and its module, imported on first use: only the streams need Avalanche.
_EXPORTS = {
    "AtomicCheckpointIO": "_checkpoint_io",
    "ClassParallelStrategy": "_class_parallel",
    "GLNModule": "_module",
    "ISYANACallback": "_isyana",
    "StreamDataModule": "_data",
    "fit_stream": "_fit",
}

__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
