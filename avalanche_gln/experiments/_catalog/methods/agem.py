"""Averaged Gradient Episodic Memory (Chaudhry et al., 2019)."""

from typing import Any

from avalanche_gln._common.checks import whole_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context

#: It draws with replacement, so the data does not bound a sample's size.
_MOST_DRAWN = 2**16


def build(context: Context, mem_size: int, sample_size: int, **training: Any) -> Any:
    from avalanche.training.plugins import AGEMPlugin

    # Avalanche shares both out among the experiences, and fails once a share is empty.
    n = context.n_experiences
    each = whole_number("mem_size", mem_size, n) // n
    plugin = AGEMPlugin(each, whole_number("sample_size", sample_size, n, _MOST_DRAWN))
    return gradient.naive(context, plugin, **training)


METHOD = gradient.record(build, {"mem_size": 2000, "sample_size": 128}, {}, keeps_samples=True)
