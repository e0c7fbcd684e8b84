"""Synaptic Intelligence (Zenke, Poole and Ganguli, 2017)."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln._common.checks import real_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._catalog.record import steps
from avalanche_gln.experiments._context import Context


def build(
    context: Context, si_lambda: float, eps: float, max_importance: float | None, **training: Any
) -> Any:
    strength, eps = real_number("si_lambda", si_lambda, zero=True), real_number("eps", eps)
    plugin = strategies.SIPlugin(strength, eps, max_importance=max_importance)
    return gradient.naive(context, plugin, **training)


METHOD = gradient.record(
    build,
    defaults={"si_lambda": 300.0, "eps": 0.1, "max_importance": 0.001},
    search={"si_lambda": steps(3, 3e4, 5)},
)
