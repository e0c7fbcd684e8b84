"""This project's gated network for class-incremental learning in bounded memory."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln.experiments._catalog import gated
from avalanche_gln.experiments._catalog.record import Record, steps
from avalanche_gln.experiments._context import Context


def build(context: Context, **params: Any) -> Any:
    return strategies.AdaptivePGLN(**gated.arguments(context, **params))


METHOD = Record(
    build,
    defaults=gated.DEFAULTS | {"max_memory": "1GiB", "half_life": None},
    search={"lr": steps(0.0001, 0.3, 12)},
    keeps_samples=True,
    sees_future=gated.sees_future,
)
