"""From estimated scores to exact regions, for ``LANES`` samples side by side.

``regions`` is ``[neurons, batch]`` throughout. ``scores`` covers the samples ``start`` to ``stop``
and the rows from ``first_row`` on, and each is within ``errors[sample]`` of the truth.
"""

import numpy as np

from avalanche_gln.models._arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.rows import exact_dot, exact_squared_distance
from avalanche_gln.models._kernels.simd import LANES, add, if_less, lane, load, splat, subtract

#: The region of a neuron that is dropped for a sample, or has no region yet.
NO_REGION = -1


@kernel
def sides_of_hyperplanes(
    start: int,
    stop: int,
    first_row: int,
    scores: Array,
    errors: Array,
    contexts: Array,
    hyperplanes: Array,
    regions: Array,
) -> None:
    """Set bit ``i`` of a neuron's region where the context is above its hyperplane ``i``."""
    n_bits = len(hyperplanes) // len(regions)
    last_row = min(first_row + scores.shape[1], len(hyperplanes))
    zero, no_bits = splat(np.float32(0), LANES), splat(np.int32(0), LANES)
    for first in range(start, stop, LANES):
        margins = scores[(first - start) // LANES]
        for row in range(first_row, last_row, n_bits):
            codes, narrowest = no_bits, splat(np.float32(np.inf), LANES)
            for bit in range(n_bits):
                margin = load(margins[row - first_row + bit], 0, LANES)
                codes = add(codes, if_less(zero, margin, splat(np.int32(1 << bit), LANES), no_bits))
                margin = if_less(margin, zero, subtract(zero, margin), margin)
                narrowest = if_less(margin, narrowest, margin, narrowest)

            found = regions[row // n_bits]
            for sample in range(first, min(first + LANES, stop)):
                code = lane(codes, sample - first)
                if lane(narrowest, sample - first) <= errors[sample]:
                    for bit in range(n_bits):
                        if abs(margins[row - first_row + bit, sample - first]) <= errors[sample]:
                            above = exact_dot(hyperplanes[row + bit], contexts[sample]) > 0
                            code = code & ~(1 << bit) | above << bit
                found[sample] = code


@inline
def _settle(
    scores: Array,
    first_row: int,
    at_most: float,
    members: Array,
    prototypes: Array,
    context: Array,
    metric: Array,
) -> int:
    """The truly nearest of the members whose estimate is ``at_most``; the earliest of equals."""
    nearest, least = 0, np.inf
    for region in range(len(members)):
        if scores[members[region] - first_row] <= at_most:
            distance = exact_squared_distance(prototypes[members[region]], context, metric)
            if distance < least:
                nearest, least = region, distance
    return nearest


@kernel
def nearest_members(
    start: int,
    stop: int,
    first_row: int,
    scores: Array,
    errors: Array,
    contexts: Array,
    metric: Array,
    prototypes: Array,
    members: Array,
    sizes: Array,
    regions: Array,
    lowest: Array,
) -> None:
    """Find each neuron's nearest prototype, except where ``regions`` holds ``NO_REGION``.

    A neuron's prototypes are ``prototypes[members[neuron, :sizes[neuron]]]``. ``lowest``
    ``[neurons, batch]`` receives the lowest estimate among them, or -inf over ``NO_REGION``.
    """
    caps = (np.float32(-np.inf), np.float32(np.inf))
    for first in range(start, stop, LANES):
        slab = scores[(first - start) // LANES]
        for neuron in range(len(members)):
            own = members[neuron, : sizes[neuron]]
            best = second = splat(np.float32(np.inf), LANES)
            nearest = splat(np.int32(0), LANES)
            for region in range(len(own)):
                score = load(slab[np.uint64(own[region] - first_row)], 0, LANES)
                loser = if_less(best, score, score, best)
                second = if_less(loser, second, loser, second)
                nearest = if_less(score, best, splat(np.int32(region), LANES), nearest)
                best = if_less(score, best, score, best)

            found, estimates = regions[neuron], lowest[neuron]
            for sample in range(first, min(first + LANES, stop)):
                # Dropout is a coin toss, so a branch on it would be mispredicted half the time.
                i, wanted = sample - first, found[sample] != NO_REGION
                found[sample] = (lane(nearest, i) + 1) * wanted - 1
                estimates[sample] = min(lane(best, i), caps[np.intp(wanted)])
                in_doubt = lane(best, i) + 2 * errors[sample]
                if wanted & (lane(second, i) <= in_doubt):
                    context, scales = contexts[sample], metric[sample]
                    found[sample] = _settle(
                        slab[:, i], first_row, in_doubt, own, prototypes, context, scales
                    )
