"""How far an estimated score or distance can be from the truth.

A sample's bounds are three numbers: the error is at most ``WORST``, and also at most
``BASE + SLOPE * estimate``. The first holds for every stored row. The second uses that a near row
is short and so is finely rounded, which keeps one far outlier from putting all others in doubt.
"""

from typing import Any

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.simd import if_less, load_ragged, multiply_add

WORST, BASE, SLOPE = range(3)
#: Generous bounds on the relative rounding of a few float32 steps, and of a float64 sum.
FLOAT32_ERROR, FLOAT64_ERROR = 1e-6, 1e-11
#: Rows count as at least this long, since shorter ones are rounded to nothing.
SHORTEST = 1e-20
_UNDERFLOW = 1e-36


@kernel
def bound_errors(
    facts: Array,
    rows: tuple[float, float, float],
    distances: bool,
    scores: Array,
    squares: Array,
) -> None:
    """Fill the bounds ``[3, batch]`` of ``scores`` and, with ``distances``, of their ``squares``.

    Args:
        facts: Each sample's scale, length and rounding error, from `quantize`.
        rows: The stored rows' greatest length, rounding error, and share of the one in the other.
    """
    longest, coarsest, coarseness = rows
    for sample in range(len(facts)):
        length, lost = facts[sample, 1], facts[sample, 2]
        own = FLOAT64_ERROR * length**2 + _UNDERFLOW
        worst = lost * longest + (length + lost) * coarsest + FLOAT32_ERROR * length * longest
        if not distances:
            scores[WORST, sample] = scores[BASE, sample] = worst + _UNDERFLOW
            scores[SLOPE, sample] = 0
            continue
        worst = 2 * worst + FLOAT32_ERROR * longest**2 + 2 * own
        # A row at the distance d is no longer than length + d, and 2 d <= length + d² / length.
        per_length = 2 * (lost + (length + lost) * coarseness + FLOAT32_ERROR * length)
        length = max(length, SHORTEST)
        base = 1.1 * (
            1.5 * per_length * (length + SHORTEST) + 2 * FLOAT32_ERROR * length**2 + 2 * own
        )
        slope = 1.1 * (per_length / (2 * length) + 2 * FLOAT32_ERROR)
        scores[WORST, sample], scores[SLOPE, sample] = worst, slope
        scores[BASE, sample] = base + slope * length**2
        squares[WORST, sample] = 2 * worst + FLOAT32_ERROR * length**2
        squares[BASE, sample], squares[SLOPE, sample] = 2 * base, 2 * slope


@inline
def error_at(bounds: Array, sample: int, estimate: float) -> float:
    """The error of a sample's ``estimate``, and of any that is truly lower."""
    relative = bounds[BASE, sample] + bounds[SLOPE, sample] * estimate
    return relative if relative < bounds[WORST, sample] else bounds[WORST, sample]


@inline
def errors_at(bounds: Array, first: int, estimates: Any) -> Any:
    """`error_at` for a vector of samples."""
    worst, base = load_ragged(bounds[WORST], first), load_ragged(bounds[BASE], first)
    relative = multiply_add(load_ragged(bounds[SLOPE], first), estimates, base)
    return if_less(relative, worst, relative, worst)


def uniform(errors: Array) -> Array:
    """Bounds ``[3, batch]`` from ``errors`` ``[batch]`` that do not depend on the estimate."""
    return np.stack([errors, errors, np.zeros_like(errors)])
