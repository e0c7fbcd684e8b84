"""Gated Linear Networks and ISYANA for continual learning with Avalanche and Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from avalanche_gln.strategies._gln import GLN, AdaptivePGLN, GrowPGLN, ProtoGLN
    from avalanche_gln.strategies._isyana import ISYANA, ISYANAPlugin

__version__ = "0.1.0"
__all__ = ["GLN", "ISYANA", "AdaptivePGLN", "GrowPGLN", "ISYANAPlugin", "ProtoGLN"]


def __getattr__(name: str) -> Any:
    # Importing Avalanche takes seconds, so it waits until a strategy is asked for.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.strategies"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
