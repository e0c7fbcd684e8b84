"""ISYANA's second control: one factor for all hidden neurons, which falls with each task."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, a: float, power: float, **training: Any) -> Any:
    return gradient.naive(context, strategies.FallingRatePlugin(a, power), **training)


METHOD = gradient.record(
    build,
    defaults={"lr": 0.01, "a": 10.0, "power": 1.0},
    search={"lr": [0.01, 0.03, 0.1], "a": [1.0, 3.0, 10.0, 30.0]},
)
