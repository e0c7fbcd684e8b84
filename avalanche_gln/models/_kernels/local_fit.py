"""The neurons of the adaptive network: closed-form fits in a region, and the neuron above them."""

import math

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.neighbours import NO_NEIGHBOUR
from avalanche_gln.models._kernels.rows import dot, exact_squared_distance
from avalanche_gln.models._kernels.simd import (
    LANES,
    load,
    multiply_add,
    splat,
    store,
    subtract,
    total,
)

#: A row of a region's linear system is held in registers, as three vectors of 32.
MOST_NEIGHBOURS = 96
_LEAST_PIVOT = 1e-4


@inline
def _products(offsets: Array, size: int, products: Array) -> None:
    """The upper triangle of ``offsets @ offsets.T``, in blocks of four rows by two."""
    for row in range(0, size, 4):
        r0, r1, r2, r3 = offsets[row], offsets[row + 1], offsets[row + 2], offsets[row + 3]
        for column in range(row, size, 2):
            left, right = offsets[column], offsets[column + 1]
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(np.float32(0), LANES)
            for i in range(0, len(r0), LANES):
                v0, v1 = load(r0, i, LANES), load(r1, i, LANES)
                v2, v3 = load(r2, i, LANES), load(r3, i, LANES)
                a, b = load(left, i, LANES), load(right, i, LANES)
                a0, b0 = multiply_add(v0, a, a0), multiply_add(v0, b, b0)
                a1, b1 = multiply_add(v1, a, a1), multiply_add(v1, b, b1)
                a2, b2 = multiply_add(v2, a, a2), multiply_add(v2, b, b2)
                a3, b3 = multiply_add(v3, a, a3), multiply_add(v3, b, b3)
            for index, sums in enumerate((a0, b0, a1, b1, a2, b2, a3, b3)):
                products[row + index // 2, column + index % 2] = total(sums)


@inline
def _covariance(offsets: Array, size: int, matrix: Array, lengths: Array) -> None:
    """The upper triangle of ``|a| + |b| - |a - b|`` over all pairs of ``offsets``."""
    matrix[:] = 0
    _products(offsets, size, matrix)
    for row in range(size):
        lengths[row] = math.sqrt(matrix[row, row])
    for row in range(size):
        a, entries = lengths[row], matrix[row]
        entries[row] = a + a
        for column in range(row + 1, size):
            b = lengths[column]
            between = max(a * a + b * b - entries[column] - entries[column], np.float32(0))
            entries[column] = a + b - math.sqrt(between)


@inline
def _solve_for_ones(
    matrix: Array, size: int, diagonal: Array, upper: Array, solution: Array
) -> None:
    """Solve ``(matrix + diag(diagonal)) @ solution = 1`` by elimination into ``upper``.

    Only the upper triangle of the symmetric ``matrix`` is read. ``diagonal`` is overwritten.
    """
    inverse_pivots = diagonal
    for row in range(size):
        entries, right = upper[row], np.float32(1)
        left, middle, last = (
            load(matrix[row], 0, 32),
            load(matrix[row], 32, 32),
            load(matrix[row], 64, 32),
        )
        for pivot in range(row):
            above = upper[pivot]
            factor = -above[row] * inverse_pivots[pivot]
            right += factor * solution[pivot]
            factors = splat(factor, 32)
            last = multiply_add(factors, load(above, 64, 32), last)
            if row < 64:
                middle = multiply_add(factors, load(above, 32, 32), middle)
                left = multiply_add(factors, load(above, 0, 32), left)
        store(entries, 0, left)
        store(entries, 32, middle)
        store(entries, 64, last)
        # Rounding must not turn the matrix indefinite when prototypes nearly coincide.
        inverse_pivots[row] = 1 / max(entries[row] + diagonal[row], _LEAST_PIVOT)
        solution[row] = right
        for column in range(row + 1):
            entries[column] = 0
    solution[size:] = 0
    for row in range(size - 1, -1, -1):
        solution[row] = (solution[row] - dot(upper[row], solution, solution)) * inverse_pivots[row]


@kernel
def fit_regions(
    start: int,
    stop: int,
    inputs: Array,
    neighbours: Array,
    prototypes: Array,
    masses: Array,
    ridges: Array,
    weights: Array,
    offsets: Array,
    matrices: Array,
    lengths: Array,
) -> None:
    """Each neuron's ``weights`` ``[batch, neurons, k]`` on a sample's ``neighbours``: kriging.

    They sum to 1, or to 0 without neighbours. The scratch is ``offsets`` ``[k, width]``,
    ``matrices`` ``[2, k, k]`` and ``lengths`` ``[k]``, where ``k`` is `MOST_NEIGHBOURS`.
    """
    covariance, upper, zero = matrices[0], matrices[1], splat(np.float32(0), LANES)
    for sample in range(start, stop):
        row, own, size, farthest = inputs[sample], neighbours[sample], 0, 0.0
        while size < len(own) and own[size] != NO_NEIGHBOUR:
            farthest = max(farthest, exact_squared_distance(prototypes[own[size]], row, row[:0]))
            size += 1
        # Relative to the sample and in units of its region, the data's scale and origin vanish.
        unit = splat(np.float32(1 / max(math.sqrt(farthest), 1e-30)), LANES)
        for index in range(size):
            prototype, offset = prototypes[own[index]], offsets[index]
            for i in range(0, len(row), LANES):
                difference = subtract(load(prototype, i, LANES), load(row, i, LANES))
                store(offset, i, multiply_add(difference, unit, zero))
        _covariance(offsets, size, covariance, lengths)

        for neuron, ridge in enumerate(ridges):
            for index in range(size):
                lengths[index] = ridge / masses[own[index]]
            solution, whole = weights[sample, neuron], 0.0
            _solve_for_ones(covariance, size, lengths, upper, solution)
            for index in range(size):
                whole += solution[index]
            for index in range(size):
                solution[index] /= whole


@kernel
def tally(weights: Array, neighbours: Array, heads: Array, votes: Array) -> None:
    """Add up each neuron's ``weights`` by class, into ``votes`` ``[batch, neurons, classes]``."""
    for sample in range(len(votes)):
        for neuron in range(votes.shape[1]):
            for index, row in enumerate(neighbours[sample]):
                if row != NO_NEIGHBOUR:
                    votes[sample, neuron, heads[row]] += weights[sample, neuron, index]


@kernel
def mix(
    votes: Array, regions: Array, targets: Array, lr: float, mixing: Array, logits: Array
) -> None:
    """The output neuron: ``logits = mixing[region] @ votes``, then a softmax step per target."""
    for sample in range(len(votes)):
        own, weights, row = votes[sample], mixing[regions[sample]], logits[sample]
        top = -np.inf
        for head in range(len(row)):
            logit = 0.0
            for neuron in range(len(weights)):
                logit += weights[neuron] * own[neuron, head]
            row[head] = logit
            top = max(top, row[head])
        if len(targets) == 0:
            continue
        for neuron in range(len(weights)):
            whole, expected = 0.0, 0.0
            for head in range(len(row)):
                odds = math.exp(row[head] - top)
                whole += odds
                expected += odds * own[neuron, head]
            step = lr * (own[neuron, targets[sample]] - expected / whole)
            weights[neuron] = max(weights[neuron] + step, 0.0)


@kernel
def merge_rows(sources: Array, targets: Array, masses: Array, rows: Array) -> None:
    """In order, move each target row to the mean of it and its source; add up their ``masses``."""
    for pair in range(len(sources)):
        source, target = rows[sources[pair]], rows[targets[pair]]
        masses[targets[pair]] += masses[sources[pair]]
        share = np.float32(masses[sources[pair]] / masses[targets[pair]])
        for i in range(len(target)):
            target[i] += share * (source[i] - target[i])
