"""Refusing plugins that would crash on a gated network or, worse, do nothing in silence."""

from collections.abc import Iterable
from typing import Any

# These need an optimizer or a backpropagated model, although they have no backward hook.
_NEED_GRADIENTS = {
    "CWRStarPlugin",
    "CoPEPlugin",
    "CurrentDataFeCAMUpdate",
    "CurrentDataNCMUpdate",
    "FeCAMOracle",
    "FromScratchTrainingPlugin",
    "GSS_greedyPlugin",
    "LRSchedulerPlugin",
    "MemoryFeCAMUpdate",
    "MemoryNCMUpdate",
    "NCMOracle",
    "OrdinaryStepPlugin",  # The base of our own per-neuron plugins.
}


def refuse_gradient_plugins(plugins: Iterable[Any], strategy: str) -> None:
    """Raise a ``ValueError`` that names every plugin that needs gradients."""
    names = [type(plugin).__name__ for plugin in plugins if _needs_gradients(type(plugin))]
    if names:
        raise ValueError(
            f"{strategy} cannot use {', '.join(names)}: a gated network has no gradients, "
            "optimizer or backward pass. Plugins that work on the data, such as ReplayPlugin, "
            "are fine."
        )


def _needs_gradients(plugin: type) -> bool:
    return any(
        cls.__name__ in _NEED_GRADIENTS or {"before_backward", "after_backward"} & set(vars(cls))
        for cls in plugin.__mro__
        if cls.__module__ != "avalanche.core"  # Its base classes define every hook, as a no-op.
    )
