"""A Gated Linear Network that keeps unfamiliar samples as prototypes (Munari, 2022)."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln.experiments._catalog import gated
from avalanche_gln.experiments._catalog.record import Record
from avalanche_gln.experiments._context import Context


def build(context: Context, **params: Any) -> Any:
    return strategies.GrowPGLN(**gated.arguments(context, **params), n_classes=context.n_classes)


METHOD = Record(
    build,
    defaults=gated.DEFAULTS | {"threshold": "auto", "dropout": 0.5, "prune": False},
    # A threshold is a distance, so no list of them suits all data.
    search={"dropout": [0.3, 0.5, 0.7], "lr": [0.01, 0.03, 0.1, 0.3]},
    by_input=gated.BY_INPUT,
    in_data_units=("threshold",),
    keeps_samples=True,
    sees_future=gated.sees_future,
)
