"""The growth rule (Munari 2022, algorithm 1), its dropout and its automatic threshold."""

import math

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.bounds import error_at
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.rows import exact_squared_distance


@inline
def _mix(state: np.uint64, counter: int) -> np.uint64:
    """Output number ``counter`` of the SplitMix64 generator started at ``state``."""
    z = np.uint64(state) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def drop(
    start: int,
    stop: int,
    seed: int,
    classes: Array,
    first_sample: int,
    dropout: float,
    regions: Array,
) -> None:
    """Fill ``regions`` ``[classes, neurons, batch]`` with ``NO_REGION`` if dropped, else 0.

    A draw depends only on the seed, class, neuron and sample number, and so not on batching.
    """
    below = np.uint64(dropout * 2.0**53)
    for head in range(start, stop):
        for neuron in range(regions.shape[1] - 1):
            key = _mix(_mix(np.uint64(seed), classes[head]), neuron)
            row = regions[head, neuron]
            for sample in range(len(row)):
                draw = _mix(key, first_sample + sample) >> np.uint64(11)
                row[sample] = NO_REGION if draw < below else 0
        regions[head, -1] = 0


@kernel
def accumulate_distances(samples: Array, first: int, before: float, sums: Array) -> None:
    """``sums[i]``: the distances of all pairs in ``samples[: first + i + 1]``, added in order."""
    for new in range(first, len(samples)):
        for old in range(new):
            before += math.sqrt(exact_squared_distance(samples[new], samples[old], samples[0, :0]))
        sums[new - first] = before


@kernel
def mark_far(
    estimates: Array, bounds: Array, thresholds: Array, farthest: Array, far: Array
) -> int:
    """Mark and count the samples that some neuron may find far. ``farthest`` is scratch."""
    farthest[:] = -np.inf
    for neuron in range(len(estimates)):
        for sample in range(len(far)):
            farthest[sample] = max(farthest[sample], estimates[neuron, sample])
    count = 0
    for sample in range(len(far)):
        error = error_at(bounds, sample, max(farthest[sample], 0))
        far[sample] = farthest[sample] + error >= thresholds[sample] ** 2
        count += far[sample]
    return count


@kernel
def grow(
    start: int,
    stop: int,
    contexts: Array,
    thresholds: Array,
    bounds: Array,
    prototypes: Array,
    members: Array,
    sizes: Array,
    estimates: Array,
    columns: Array,
    within: Array,
    regions: Array,
    founded: Array,
) -> None:
    """Let each neuron meet the batch in order, and make prototypes of the samples far from its own.

    Args:
        thresholds: ``[batch]``.
        bounds: ``[3, batch]``, on the error of the estimated squared distances.
        estimates: ``[neurons, batch]``, to the nearest prototype from before this batch.
        columns: ``[batch]``, each sample's column of ``within``, if it could become a prototype.
        within: ``[batch, candidates]``, estimates between the batch's own samples.
        regions: ``[neurons, batch]``, the nearest prototype from before this batch; updated.
        founded: ``[neurons, batch + 1]``, receives a count, then the samples that were added.
    """
    unscaled = contexts[0, :0]
    for neuron in range(start, stop):
        n_old, n_new, new = sizes[neuron], 0, founded[neuron, 1:]
        for sample in range(len(contexts)):
            # A dropped sample's estimate is -inf, so no test below can succeed for it.
            best = np.float64(estimates[neuron, sample])
            error = error_at(bounds, sample, max(best, 0))
            if n_new == 0 and best + error < thresholds[sample] ** 2:
                continue
            region, context = regions[neuron, sample], contexts[sample]
            nearest = prototypes[members[neuron, region]] if n_old else unscaled

            for index in range(n_new):
                rival = within[sample, columns[new[index]]]
                if rival > best + 2 * error:
                    continue
                if rival >= best - 2 * error:
                    exact = exact_squared_distance(contexts[new[index]], context, unscaled)
                    if exact >= exact_squared_distance(nearest, context, unscaled):
                        continue
                region, best, nearest = n_old + index, rival, contexts[new[index]]
                error = error_at(bounds, sample, max(best, 0))

            far = best - error > thresholds[sample] ** 2
            if not far and best + error >= thresholds[sample] ** 2:
                distance = math.sqrt(exact_squared_distance(nearest, context, unscaled))
                # The automatic threshold is 0 while all samples are alike; copies must not grow.
                far = distance >= thresholds[sample] and distance > 0
            if far:
                region, new[n_new] = n_old + n_new, sample
                n_new += 1
            regions[neuron, sample] = region
        founded[neuron, 0] = n_new
