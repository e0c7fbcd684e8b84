"""Avalanche strategies and plugins."""

from importlib import import_module
from typing import Any

# Each public name and its module, which is imported on first use.
_EXPORTS = {
    "AccuracyMatrixPlugin": "_accuracy_matrix",
    "AdaptivePGLN": "_gln",
    "ConstantRatePlugin": "_rate_controls",
    "FallingRatePlugin": "_rate_controls",
    "GLN": "_gln",
    "GLNStrategy": "_template",
    "GrowPGLN": "_gln",
    "ISYANA": "_isyana",
    "ISYANAPlugin": "_isyana",
    "ProtoGLN": "_gln",
    "RandomFeatureLDA": "_random_features",
    "SIPlugin": "_synaptic_intelligence",
    "XdGPlugin": "_xdg",
    "gln_metrics": "_size_metrics",
    "load_checkpoint": "_checkpoint",
    "save_checkpoint": "_checkpoint",
}

__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
