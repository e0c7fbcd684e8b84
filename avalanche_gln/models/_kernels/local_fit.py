"""The adaptive network's local neurons: a closed-form fit to the samples of a region."""

import math

import numpy as np

from avalanche_gln.models._data.arrays import Array, aligned
from avalanche_gln.models._kernels.decoding import SPARE, decode_region
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.packed import row_at
from avalanche_gln.models._kernels.recall import NOBODY
from avalanche_gln.models._kernels.rows import dot
from avalanche_gln.models._kernels.simd import load, multiply_add, splat, store, total

#: A row of a region's linear system is held in registers, as three vectors of 32.
MOST_NEIGHBOURS = 96
_LEAST_PIVOT = 1e-4


@inline
def _tile(a: Array, row: int, b: Array, column: int, width: int) -> tuple:
    """The products of four rows of ``a`` with three of ``b``; the last of ``b`` stands in."""
    a0, a1, a2, a3 = a[row], a[row + 1], a[row + 2], a[row + 3]
    b0, b1, b2 = b[column], b[min(column + 1, len(b) - 1)], b[min(column + 2, len(b) - 1)]
    p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = splat(np.float32(0), 8)
    for i in range(0, width, 8):
        p, q, r = load(b0, i, 8), load(b1, i, 8), load(b2, i, 8)
        v = load(a0, i, 8)
        p0, q0, r0 = multiply_add(v, p, p0), multiply_add(v, q, q0), multiply_add(v, r, r0)
        v = load(a1, i, 8)
        p1, q1, r1 = multiply_add(v, p, p1), multiply_add(v, q, q1), multiply_add(v, r, r1)
        v = load(a2, i, 8)
        p2, q2, r2 = multiply_add(v, p, p2), multiply_add(v, q, q2), multiply_add(v, r, r2)
        v = load(a3, i, 8)
        p3, q3, r3 = multiply_add(v, p, p3), multiply_add(v, q, q3), multiply_add(v, r, r3)
    first = total(p0), total(p1), total(p2), total(p3), total(q0), total(q1)
    return first + (total(q2), total(q3), total(r0), total(r1), total(r2), total(r3))  # noqa: RUF005


@kernel
def _products(a: Array, size: int, b: Array, n_columns: int, upper: bool, out: Array) -> None:
    """``out = a[:size] @ b[:n_columns].T``, or its ``upper`` triangle; a little more is written."""
    for row in range(0, size, 4):
        for column in range(row * upper, n_columns, 3):
            for index, value in enumerate(_tile(a, row, b, column, a.shape[1])):
                out[row + index % 4, column + index // 4] = value


@inline
def _covariance(products: Array, damped: Array, size: int, matrix: Array, lengths: Array) -> None:
    """The upper triangle of ``|a| + |b| - |a - b|``, in units of the longest offset."""
    longest = np.float32(1e-30)
    for row in range(size):
        lengths[row] = max(products[row, row] - damped[row, row], np.float32(0))
        longest = max(longest, lengths[row])
    unit = np.float32(1) / longest
    for row in range(size):
        lengths[row] = math.sqrt(lengths[row] * unit)
    for row in range(size):
        a, entries, whole, less = lengths[row], matrix[row], products[row], damped[row]
        entries[:] = 0
        entries[row] = a + a
        for column in range(np.uint64(row + 1), np.uint64(size)):
            b, product = lengths[column], (whole[column] - less[column]) * unit
            between = max(a * a + b * b - product - product, np.float32(0))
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
    scaled: Array,
    regions: Array,
    directory: Array,
    metric: tuple[Array, Array, Array, Array],
    ridges: Array,
    fading: tuple[int, int, float, float],
    votes: Array,
    details: Array,
    offsets: Array,
    along: Array,
    squares: Array,
    matrices: Array,
    vectors: Array,
) -> None:
    """Add each neuron's kriging weights to ``votes`` ``[batch, neurons, classes]``.

    Args:
        scaled: The samples, as `lift` gives them.
        metric: Its centre, scale, basis and damping.
        fading: The first sample's time and what that grows by; the half-life; and the noise that
            a stored sample gains in its first half-life.
        details: Unless it has no rows, it receives ``[batch, neurons + 1, k]``: each neuron's
            weights for the samples of the region, and then their distances.
        offsets, along, squares, matrices, vectors: Scratch from `fitting_space`.
    """
    centre, scale, basis, damping = metric
    now, pace, half_life, fade = fading
    diagonal, solution, roots = vectors[0], vectors[1], vectors[2]
    for axis in range(len(damping)):
        roots[axis] = math.sqrt(damping[axis])
    for sample in range(start, stop):
        region = regions[sample]
        while len(region) and region[0] == NOBODY:
            region = region[1:]
        size = len(region)
        decode_region(region, directory, centre, scale, scaled[sample], offsets)
        _products(offsets, size, offsets, size, True, squares[0])
        _products(offsets, size, basis, len(damping), False, along)
        for row in range(size):
            for axis in range(along.shape[1]):
                along[row, axis] *= roots[axis]
        _products(along, size, along, size, True, squares[1])
        skipped = regions.shape[1] - size
        for row in range(size if len(details) else 0):
            square = max(squares[0, row, row] - squares[1, row, row], np.float32(0))
            details[sample, -1, skipped + row] = math.sqrt(square)
        _covariance(squares[0], squares[1], size, matrices[0], diagonal)

        for neuron, ridge in enumerate(ridges):
            diagonal[:] = ridge
            for index in range(size if half_life else 0):
                ids = row_at(directory[region[index] >> 32].ids, 0, np.uint32)
                age = (now + pace * sample - ids[region[index] % 2**32]) % 2**32
                diagonal[index] += fade * (2 ** (age / half_life) - 1)
            _solve_for_ones(matrices[0], size, diagonal, matrices[1], solution)
            whole = 0.0
            for index in range(size):
                whole += solution[index]
            for index, place in enumerate(region):
                head = row_at(directory[place >> 32].heads, 0, np.int32)[place % 2**32]
                votes[sample, neuron, head] += solution[index] / whole
                if len(details):
                    details[sample, neuron, skipped + index] = solution[index] / whole


def fitting_space(width: int, n_damped: int) -> tuple[Array, ...]:
    """The scratch that one thread needs for `fit_regions`. At most 80 axes may be damped."""
    k, rows = MOST_NEIGHBOURS, MOST_NEIGHBOURS + SPARE
    along = np.zeros((rows, (n_damped + 9) // 8 * 8), np.float32)
    squares, vectors = np.empty((2, rows, rows), np.float32), np.zeros((3, k), np.float32)
    return aligned((rows, width)), along, squares, aligned((2, k, k)), vectors
