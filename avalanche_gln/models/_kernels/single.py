"""Routing for batches too small to fill a vector, whose time goes into waiting for memory.

The arguments and the results are those of `gates`.
"""

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.bounds import WORST, error_at
from avalanche_gln.models._kernels.gates import NO_REGION, settle
from avalanche_gln.models._kernels.launch import kernel
from avalanche_gln.models._kernels.rows import exact_dot
from avalanche_gln.models._kernels.simd import add, load, multiply_add_pairs, prefetch, splat, total

#: How far ahead the stream of codes is fetched, in pairs.
_AHEAD = 768


@kernel
def score_rows(
    start: int, stop: int, codes: Array, terms: Array, samples: Array, facts: Array, scores: Array
) -> None:
    """Fill ``scores`` ``[batch, rows]`` as `products.estimate` does, in one pass over ``codes``."""
    width = codes.shape[1]
    for row in range(start, stop):
        code = codes[row]
        for sample in range(len(samples)):
            own = samples[sample]
            even = odd = splat(np.int32(0), 8)
            for i in range(0, width - 8, 16):
                prefetch(code, i + _AHEAD)
                even = multiply_add_pairs(load(code, i, 8), load(own, i, 8), even)
                odd = multiply_add_pairs(load(code, i + 8, 8), load(own, i + 8, 8), odd)
            if width % 16:
                prefetch(code, width - 8 + _AHEAD)
                even = multiply_add_pairs(load(code, width - 8, 8), load(own, width - 8, 8), even)
            product = total(add(even, odd)) * facts[sample, 0]
            scores[sample, row] = terms[row, 0] + terms[row, 1] * product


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
