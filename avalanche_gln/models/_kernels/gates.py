"""From estimated scores to exact regions, for ``LANES`` samples side by side.

``regions`` is ``[neurons, batch]`` throughout. ``scores`` covers the samples ``start`` to ``stop``
and the rows from ``first_row`` on, and ``bounds`` says how far they may be from the truth.
"""

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.bounds import WORST, errors_at
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.rows import exact_dot, exact_squared_distance
from avalanche_gln.models._kernels.simd import (
    LANES,
    add,
    if_less,
    lane,
    load,
    load_ragged,
    prefetch,
    splat,
    store_ragged,
    subtract,
    to_float,
    total,
)

#: The region of a neuron that is dropped for a sample, or has no region yet.
NO_REGION = -1
MEMO = 64
_AHEAD = 4


@kernel
def sides_of_hyperplanes(
    start: int,
    stop: int,
    first_row: int,
    scores: Array,
    bounds: Array,
    contexts: Array,
    hyperplanes: Array,
    regions: Array,
) -> None:
    """Set bit ``i`` of a neuron's region where the context is above its hyperplane ``i``."""
    n_bits, errors = len(hyperplanes) // len(regions), bounds[WORST]
    last_row = min(first_row + scores.shape[1], len(hyperplanes))
    zero, no_bits = splat(np.float32(0), LANES), splat(np.int32(0), LANES)
    for first in range(start, stop, LANES):
        margins, error = scores[(first - start) // LANES], load_ragged(errors, first)
        for row in range(first_row, last_row, n_bits):
            codes, narrowest = no_bits, splat(np.float32(np.inf), LANES)
            for bit in range(n_bits):
                margin = load(margins[row - first_row + bit], 0, LANES)
                codes = add(codes, if_less(zero, margin, splat(np.int32(1 << bit), LANES), no_bits))
                margin = if_less(margin, zero, subtract(zero, margin), margin)
                narrowest = if_less(margin, narrowest, margin, narrowest)

            found = regions[row // n_bits]
            store_ragged(found, first, codes)
            in_doubt = if_less(error, narrowest, no_bits, splat(np.int32(1), LANES))
            for sample in range(first, min(first + LANES, stop) if total(in_doubt) else first):
                if lane(in_doubt, sample - first):
                    for bit in range(n_bits):
                        if abs(margins[row - first_row + bit, sample - first]) <= errors[sample]:
                            above = exact_dot(hyperplanes[row + bit], contexts[sample]) > 0
                            found[sample] = found[sample] & ~(1 << bit) | above << bit


@inline
def settle(
    scores: Array,
    first_row: int,
    at_most: float,
    members: Array,
    prototypes: Array,
    context: Array,
    metric: Array,
    memo: Array,
) -> int:
    """The truly nearest of the members whose estimate is ``at_most``; the earliest of equals.

    Neurons share prototypes and so their doubts; ``memo`` keeps this context's recent answers.
    """
    nearest, least = 0, np.inf
    for region in range(len(members)):
        row = members[region]
        if scores[row - first_row] <= at_most:
            entry = memo[row % MEMO]
            if entry[0] != row:
                entry[0], entry[1] = row, exact_squared_distance(prototypes[row], context, metric)
            distance = entry[1]
            if distance < least:
                nearest, least = region, distance
    return nearest


@kernel
def nearest_members(
    start: int,
    stop: int,
    first_row: int,
    scores: Array,
    bounds: Array,
    contexts: Array,
    metric: Array,
    prototypes: Array,
    members: Array,
    sizes: Array,
    regions: Array,
    lowest: Array,
    memo: Array,
) -> None:
    """Find each neuron's nearest prototype, except where ``regions`` holds ``NO_REGION``.

    A neuron's prototypes are ``prototypes[members[neuron, :sizes[neuron]]]``. ``lowest``
    ``[neurons, batch]`` receives the lowest estimate among them, or -inf over ``NO_REGION``.
    ``memo`` ``[LANES, MEMO, 2]`` is scratch.
    """
    infinity, zero = splat(np.float32(np.inf), LANES), splat(np.float32(0), LANES)
    no, yes = splat(np.int32(0), LANES), splat(np.int32(1), LANES)
    for first in range(start, stop, LANES):
        slab = scores[(first - start) // LANES]
        memo[:] = -1
        for neuron in range(len(members)):
            own, found = members[neuron, : sizes[neuron]], regions[neuron]
            before, later = load_ragged(found, first), min(neuron + _AHEAD, len(members) - 1)
            for line in (first, first + LANES - 1):  # The hardware cannot foresee these.
                prefetch(regions[later], line)
                prefetch(lowest[later], line)
            best = second = infinity
            nearest = number = no
            for row in own:
                score = load(slab[np.uint64(row - first_row)], 0, LANES)
                loser = if_less(best, score, score, best)
                second = if_less(loser, second, loser, second)
                nearest = if_less(score, best, number, nearest)
                best = if_less(score, best, score, best)
                number = add(number, yes)

            best = if_less(to_float(before), zero, subtract(zero, infinity), best)
            store_ragged(found, first, if_less(to_float(before), zero, before, nearest))
            store_ragged(lowest[neuron], first, best)
            error = errors_at(bounds, first, best)
            reach = add(best, add(error, error))
            in_doubt = if_less(reach, second, no, yes)
            if total(in_doubt):
                for i in range(min(LANES, stop - first)):
                    if lane(in_doubt, i):
                        context, scales = contexts[first + i], metric[first + i]
                        found[first + i] = settle(
                            slab[:, i],
                            first_row,
                            lane(reach, i),
                            own,
                            prototypes,
                            context,
                            scales,
                            memo[i],
                        )
