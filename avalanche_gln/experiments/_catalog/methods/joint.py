"""Training on all experiences at once: what the shared network reaches with nothing to forget."""

from typing import Any

from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, **training: Any) -> Any:
    from avalanche_gln.experiments._catalog.all_at_once import AllAtOnce

    return AllAtOnce(**gradient.arguments(context, **training))


METHOD = gradient.record(build, defaults={}, search={}, sees_future=True)
