"""Comparisons of continual learners: runs, sweeps, tables, plots and a report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from avalanche_gln.experiments._compare import compare
    from avalanche_gln.experiments._context import Context
    from avalanche_gln.experiments._names import ConfigurationError, Method
    from avalanche_gln.experiments._plots import (
        plot_accuracy_against_memory,
        plot_accuracy_against_time,
        plot_forgetting,
        plot_matrices,
    )
    from avalanche_gln.experiments._results import Comparison, MethodResult, Run
    from avalanche_gln.experiments._state_size import state_bytes

__all__ = [
    "Comparison",
    "ConfigurationError",
    "Context",
    "Method",
    "MethodResult",
    "Run",
    "compare",
    "plot_accuracy_against_memory",
    "plot_accuracy_against_time",
    "plot_forgetting",
    "plot_matrices",
    "state_bytes",
]

# Imported on first use, so that the command line answers without loading PyTorch.
_MODULES = {
    "_compare": ["compare"],
    "_context": ["Context"],
    "_names": ["ConfigurationError", "Method"],
    "_plots": [name for name in __all__ if name.startswith("plot_")],
    "_results": ["Comparison", "MethodResult", "Run"],
    "_state_size": ["state_bytes"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
