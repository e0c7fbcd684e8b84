"""Routing for batches too small to fill a vector, whose time goes into waiting for memory.

The arguments and the results are those of `gates`.
"""

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.bounds import WORST, error_at
from avalanche_gln.models._kernels.gates import NO_REGION, settle
from avalanche_gln.models._kernels.launch import kernel
from avalanche_gln.models._kernels.rows import exact_dot
from avalanche_gln.models._kernels.simd import load, multiply_add_pairs, prefetch, splat, total

#: Stretches of the codes that are read side by side. The processor fetches ahead in each.
#: The kernel is written out for this many.
STREAMS = 4


@kernel
def score_rows(
    start: int, stop: int, codes: Array, terms: Array, samples: Array, facts: Array, scores: Array
) -> None:
    """Fill ``scores`` ``[batch, rows]`` as `products.estimate` does, in one pass over ``codes``.

    ``start`` and ``stop`` count the rows of one of the `STREAMS`.
    """
    length, last = -(-len(codes) // STREAMS), len(codes) - 1
    for row in range(start, stop):
        rows = (
            row,
            min(row + length, last),
            min(row + 2 * length, last),
            min(row + 3 * length, last),
        )
        c0, c1, c2, c3 = codes[rows[0]], codes[rows[1]], codes[rows[2]], codes[rows[3]]
        for sample in range(len(samples)):
            s0 = s1 = s2 = s3 = splat(np.int32(0), 8)
            for i in range(0, len(c0), 8):
                own = load(samples[sample], i, 8)
                s0 = multiply_add_pairs(load(c0, i, 8), own, s0)
                s1 = multiply_add_pairs(load(c1, i, 8), own, s1)
                s2 = multiply_add_pairs(load(c2, i, 8), own, s2)
                s3 = multiply_add_pairs(load(c3, i, 8), own, s3)
            for stream, sums in enumerate((s0, s1, s2, s3)):
                offset, scale = terms[rows[stream], 0], terms[rows[stream], 1]
                scores[sample, rows[stream]] = offset + scale * (total(sums) * facts[sample, 0])


@kernel
def sides_of_hyperplanes(
    scores: Array, bounds: Array, contexts: Array, hyperplanes: Array, regions: Array
) -> None:
    """Set bit ``i`` of a neuron's region where the context is above its hyperplane ``i``."""
    n_bits = len(hyperplanes) // len(regions)
    for sample in range(len(scores)):
        margins, error = scores[sample], bounds[WORST, sample]
        for neuron in range(len(regions)):
            region = 0
            for bit in range(n_bits):
                row = np.uint64(neuron * n_bits + bit)
                above = margins[row] > 0
                if abs(margins[row]) <= error:
                    above = exact_dot(hyperplanes[row], contexts[sample]) > 0
                region |= above << bit
            regions[neuron, sample] = region


@kernel
def nearest_members(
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
    """Find each neuron's nearest prototype, except where ``regions`` holds ``NO_REGION``."""
    for sample in range(len(scores)):
        own_scores = scores[sample]
        memo[:] = -1
        for neuron in range(len(members)):
            if regions[neuron, sample] == NO_REGION:
                lowest[neuron, sample] = -np.inf
                continue
            own = members[neuron, : sizes[neuron]]
            prefetch(members[min(neuron + 8, len(members) - 1)], 0)
            best = second = np.float32(np.inf)
            nearest = 0
            for region in range(len(own)):
                score = own_scores[np.uint32(own[region])]
                nearest = region if score < best else nearest
                loser = score if best < score else best
                second = loser if loser < second else second
                best = score if score < best else best
            reach = best + 2 * error_at(bounds, sample, best)
            if second <= reach:
                context, scales = contexts[sample], metric[sample]
                nearest = settle(own_scores, 0, reach, own, prototypes, context, scales, memo)
            regions[neuron, sample], lowest[neuron, sample] = nearest, best
