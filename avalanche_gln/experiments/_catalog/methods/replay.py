"""Experience replay from a buffer that all experiences share."""

from typing import Any

from avalanche_gln._common.checks import whole_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, mem_size: int, **training: Any) -> Any:
    from avalanche.training.plugins import ReplayPlugin

    return gradient.naive(context, ReplayPlugin(whole_number("mem_size", mem_size, 1)), **training)


METHOD = gradient.record(build, {"mem_size": 2000}, search={}, keeps_samples=True)
