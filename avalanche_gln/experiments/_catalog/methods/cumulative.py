"""Training on all the data so far, after each experience."""

from typing import Any

from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, **training: Any) -> Any:
    from avalanche.training import Cumulative

    return Cumulative(**gradient.arguments(context, **training))


METHOD = gradient.record(build, defaults={}, search={}, keeps_samples=True)
