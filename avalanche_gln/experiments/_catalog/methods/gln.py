"""A Gated Linear Network with random hyperplanes (Veness et al., 2021)."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln.experiments._catalog import gated
from avalanche_gln.experiments._catalog.record import Record
from avalanche_gln.experiments._context import Context


def build(context: Context, **params: Any) -> Any:
    return strategies.GLN(**gated.arguments(context, **params), n_classes=context.n_classes)


METHOD = Record(
    build,
    defaults=gated.DEFAULTS | {"n_hyperplanes": 6},
    search={"n_hyperplanes": [4, 6, 8, 10], "lr": [0.01, 0.03, 0.1, 0.3]},
    by_input=gated.BY_INPUT,
    sees_future=gated.sees_future,
)
