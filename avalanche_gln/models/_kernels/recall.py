"""The adaptive network's gate: each sample's nearest stored samples, in a learned metric ``M``.

With ``x`` and a stored ``row`` both taken from the metric's centre, rows are ranked by the score
``rowᵀ M row - 2 rowᵀ M x``. The first term is the row's *norm*, and ``M x`` the sample's *pull*.
"""

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.directory import MIDDLE, SEARCHED, TILE, Entry
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.packed import lanes_less, lowest_bit, nibbles, pair_up, row_at
from avalanche_gln.models._kernels.rows import add_scaled, dot
from avalanche_gln.models._kernels.simd import (
    LANES,
    add,
    if_less,
    lane,
    load,
    multiply_add,
    multiply_add_pairs,
    splat,
    subtract,
    to_float,
    total,
)

NOBODY = -1
#: A sample is never taken to lie further than this many ranges from the centre.
FARTHEST = 100.0
AXES = 8 * SEARCHED
_FEW = 4
#: Samples that take turns at a block while it is in cache.
_GROUP = 32


@kernel
def lift(
    start: int,
    stop: int,
    rows: Array,
    centre: Array,
    scale: Array,
    basis: Array,
    damping: Array,
    scaled: Array,
    projections: Array,
    pulls: Array,
    norms: Array,
) -> None:
    """Fill the last four arguments, for ``M = scale (I - basisᵀ diag(damping) basis) scale``."""
    for sample in range(start, stop):
        row, own, pull = rows[sample], scaled[sample], pulls[sample]
        for i in range(len(row)):
            value = (row[i] - centre[i]) * scale[i]
            own[i] = pull[i] = min(max(value, np.float32(-FARTHEST)), np.float32(FARTHEST))
        for axis in range(projections.shape[1]):
            along = projections[sample, axis] = dot(basis[axis], own, own)
            if axis < len(damping):
                add_scaled(pull, -damping[axis] * along, basis[axis], np.inf)
        norms[sample] = dot(pull, own, own)
        for i in range(len(row)):
            pull[i] *= scale[i]


@inline
def _offer(scores: Array, found: Array, score: float, place: int) -> None:
    """Replace the worst of a heap that has its worst first."""
    parent, child = 0, 1
    while child < len(scores):
        if child + 1 < len(scores):
            child += scores[child + 1] > scores[child]
        if scores[child] <= score:
            break
        scores[parent], found[parent] = scores[child], found[child]
        parent, child = child, 2 * child + 1
    scores[parent], found[parent] = score, place


@inline
def _consider(
    entry: Entry, block: int, row: int, score: float, window: tuple, scores: Array, found: Array
) -> None:
    now, horizon = window
    if score < scores[0] and (now - row_at(entry.ids, 0, np.uint32)[row]) % 2**32 <= horizon:
        _offer(scores, found, score, block << 32 | row)


@inline
def _offset_product(row: Array, centre: Array, pull: Array) -> float:
    """``(row - centre) · pull``."""
    sums = splat(np.float32(0), LANES)
    for i in range(0, len(pull), LANES):
        offset = subtract(load(row, i, LANES), load(centre, i, LANES))
        sums = multiply_add(offset, load(pull, i, LANES), sums)
    return total(sums)


@inline
def _round_product(a: Array, b: Array, rounded: Array) -> np.float32:
    """Write ``a * b`` as int16 whose products with int8 rows cannot overflow; return the step."""
    zero = largest = splat(np.float32(0), LANES)
    for i in range(0, len(a), LANES):
        value = multiply_add(load(a, i, LANES), load(b, i, LANES), zero)
        value = if_less(value, zero, subtract(zero, value), value)
        largest = if_less(largest, value, value, largest)
    step = np.float32(1e-20)
    for i in range(LANES):
        step = max(step, lane(largest, i))
    step /= np.float32(min(32_000, 2**24 // len(a)))
    inverse = np.float32(1) / step
    for i in range(len(a)):
        rounded[i] = np.int16(np.rint(a[i] * b[i] * inverse))
    return step


@inline
def _byte_products(address: int, first: int, last: int, other: Array, n: int) -> tuple:
    """``other`` times four int8 rows from ``first`` on; beyond ``last`` that one stands in."""
    r0 = row_at(address + first * n, n, np.int8)
    r1 = row_at(address + min(first + 1, last) * n, n, np.int8)
    r2 = row_at(address + min(first + 2, last) * n, n, np.int8)
    r3 = row_at(address + min(first + 3, last) * n, n, np.int8)
    s0 = s1 = s2 = s3 = splat(np.int32(0), 8)
    for i in range(0, n, LANES):
        pairs = pair_up(load(other, i, LANES))
        s0 = multiply_add_pairs(pair_up(load(r0, i, LANES)), pairs, s0)
        s1 = multiply_add_pairs(pair_up(load(r1, i, LANES)), pairs, s1)
        s2 = multiply_add_pairs(pair_up(load(r2, i, LANES)), pairs, s2)
        s3 = multiply_add_pairs(pair_up(load(r3, i, LANES)), pairs, s3)
    return total(s0), total(s1), total(s2), total(s3)


@inline
def _project(entry: Entry, centre: Array, pull: Array, rounded: Array, out: Array) -> None:
    """The pull along a block's searched axes, then its origin's score and the least of any row."""
    width, n_axes = len(pull), 8 * min(entry.n_high, SEARCHED)
    step = _round_product(row_at(entry.unit, width, np.float32), pull, rounded)
    gains, bounds = row_at(entry.gains, 0, np.float32), row_at(entry.bounds, 0, np.float32)
    out[AXES] = -2 * _offset_product(row_at(entry.origin, width, np.float32), centre, pull)
    least = out[AXES] + bounds[2 * n_axes]
    for first in range(0, n_axes, _FEW):
        for i, product in enumerate(_byte_products(entry.axes, first, n_axes - 1, rounded, width)):
            axis = first + i
            out[axis] = np.float32(product) * step * gains[axis]
            least -= (out[axis] - bounds[axis]) ** 2 * bounds[n_axes + axis]
    out[AXES + 1] = least


@inline
def _add_digits(sums: Array, address: int, n_words: int, stride: int, weights: Array) -> Array:
    for word in range(n_words):
        words = load(row_at(address + 4 * word * stride, 0, np.int32), 0, TILE)
        for pair in range(4):
            factors = splat(weights[np.uint64(4 * word + pair)], TILE)
            sums = multiply_add_pairs(nibbles(words, np.int32(4 * pair)), factors, sums)
    return sums


@inline
def _scan_digits(
    entry: Entry, block: int, along: Array, weights: Array, window: tuple, heap: tuple
) -> None:
    scores, found = heap
    n_high = min(entry.n_high, SEARCHED)
    n_low = min(entry.n_low, SEARCHED - n_high)
    step = np.float32(1e-20)
    for axis in range(8 * n_high):
        step = max(step, abs(along[axis]))
    step /= np.float32(32_000)
    whole = 0
    for digit in range(8 * (n_high + n_low)):
        value = along[digit] if digit < 8 * n_high else along[digit - 8 * n_high] / 16
        weights[digit] = np.int16(np.rint(value / step))
        whole += weights[digit]
    high = row_at(weights.ctypes.data, 0, np.int32)
    low = row_at(weights.ctypes.data + 16 * n_high, 0, np.int32)
    factor = splat(np.float32(-2 * step), TILE)
    base = splat(np.float32(along[AXES] + 2 * MIDDLE * step * whole), TILE)
    norms = row_at(entry.norms, 0, np.float32)
    for first in range(0, entry.size, TILE):
        sums = splat(np.int32(0), TILE)
        sums = _add_digits(sums, entry.high + 4 * first, n_high, entry.stride, high)
        sums = _add_digits(sums, entry.low + 4 * first, n_low, entry.stride, low)
        tile = add(multiply_add(to_float(sums), factor, base), load(norms, first, TILE))
        better = lanes_less(tile, splat(scores[0], TILE))  # The padding's norms are infinite.
        while better:
            i, better = lowest_bit(better), better & (better - 1)
            _consider(entry, block, first + i, lane(tile, i), window, scores, found)


@inline
def _scan_bytes(
    entry: Entry,
    block: int,
    centre: Array,
    pull: Array,
    rounded: Array,
    window: tuple,
    heap: tuple,
) -> None:
    scores, found = heap
    step = _round_product(row_at(entry.step, len(pull), np.float32), pull, rounded)
    base = _offset_product(row_at(entry.centre, len(pull), np.float32), centre, pull)
    norms = row_at(entry.norms, 0, np.float32)
    for first in range(0, entry.size, _FEW):
        for i, product in enumerate(
            _byte_products(entry.codes, first, entry.size - 1, rounded, len(pull))
        ):
            score = norms[first + i] - np.float32(2) * (base + step * np.float32(product))
            _consider(entry, block, first + i, score, window, scores, found)


@inline
def _scan_open(
    entry: Entry, block: int, size: int, centre: Array, pull: Array, window: tuple, heap: tuple
) -> None:
    for row in range(size):
        stored = row_at(entry.raw + 4 * row * len(pull), 0, np.float32)
        score = row_at(entry.norms, 0, np.float32)[row]
        score -= np.float32(2) * _offset_product(stored, centre, pull)
        _consider(entry, block, row, score, window, heap[0], heap[1])


@inline
def _rescore(entry: Entry, row: int, centre: Array, pull: Array) -> float:
    """A row's score by its bytes."""
    codes = row_at(entry.codes + row * len(pull), 0, np.int8)
    middle, step = row_at(entry.centre, 0, np.float32), row_at(entry.step, 0, np.float32)
    sums = splat(np.float32(0), LANES)
    for i in range(0, len(pull), LANES):
        offset = subtract(load(middle, i, LANES), load(centre, i, LANES))
        offset = multiply_add(to_float(load(codes, i, LANES)), load(step, i, LANES), offset)
        sums = multiply_add(offset, load(pull, i, LANES), sums)
    return row_at(entry.fine_norms, 0, np.float32)[row] - np.float32(2) * total(sums)


@inline
def _settle(
    directory: Array, centre: Array, pull: Array, shortlist: tuple, scores: Array, found: Array
) -> None:
    """Put the best of a shortlist in ``found``, sorted by place."""
    scores[:], found[:] = np.inf, NOBODY
    for index, place in enumerate(shortlist[1]):
        score = shortlist[0][index]
        if place != NOBODY:
            entry = directory[place >> 32]
            if entry.axes and entry.codes:
                score = _rescore(entry, place % 2**32, centre, pull)
            if score < scores[0]:
                _offer(scores, found, score, place)
    for end in range(1, len(found)):
        place, at = found[end], end
        while at and found[at - 1] > place:
            found[at], at = found[at - 1], at - 1
        found[at] = place


@kernel
def find_regions(
    start: int,
    stop: int,
    pulls: Array,
    centre: Array,
    directory: Array,
    clock: tuple[int, int, int, int],
    regions: Array,
    scores: Array,
    found: Array,
    final: Array,
    best: Array,
    along: Array,
    rounded: Array,
) -> None:
    """Fill ``regions`` ``[batch, k]`` with ``block << 32 | row`` in order, after any ``NOBODY``.

    Args:
        directory: The blocks, with the open page last.
        clock: For the first sample, the rows of the open page that it may see and the time; what
            both grow by from one sample to the next; and the age beyond which a row is ignored.
        scores, found, final, best, along, rounded: Scratch from `search_space`.
    """
    n_open, now, pace, horizon = clock
    last, k = len(directory) - 1, regions.shape[1]
    for first in range(start, stop, _GROUP):
        size = min(_GROUP, stop - first)
        scores[:size], found[:size], best[:size] = np.inf, NOBODY, NOBODY
        for block in range(last + 1):
            entry = directory[block]
            for i in range(size):
                pull, window = pulls[first + i], (now + pace * (first + i), horizon)
                sure = scores[i, :k], found[i, :k]
                if entry.raw:
                    _scan_open(
                        entry, block, n_open + pace * (first + i), centre, pull, window, sure
                    )
                elif not entry.axes:
                    _scan_bytes(entry, block, centre, pull, rounded, window, sure)
                else:
                    _project(entry, centre, pull, rounded, along[i, block])
                    if best[i] == NOBODY or along[i, block, AXES + 1] < along[i, best[i], AXES + 1]:
                        best[i] = block
        # Digits understate distances, so they have a heap of their own and crowd out no others.
        for i in range(size):
            scores[i, k:] = scores[i, 0]
        # Each sample's most promising block goes first, so that the bound rules out the most.
        for turn in range(2 * last):
            leads, block = turn < last, turn % last
            for i in range(size if directory[block].axes else 0):
                if leads == (block == best[i]) and along[i, block, AXES + 1] < scores[i, k]:
                    window, rough = (
                        (now + pace * (first + i), horizon),
                        (scores[i, k:], found[i, k:]),
                    )
                    _scan_digits(directory[block], block, along[i, block], rounded, window, rough)
        for i in range(size):
            shortlist = (scores[i], found[i])
            _settle(directory, centre, pulls[first + i], shortlist, final, regions[first + i])


def search_space(k: int, n_candidates: int, n_blocks: int, width: int) -> tuple[Array, ...]:
    """The scratch that one thread needs for `find_regions`, which shortlists ``n_candidates``."""
    heaps = (np.empty((_GROUP, k + n_candidates), dtype) for dtype in (np.float32, np.int64))
    along, rounded = (
        np.empty((_GROUP, n_blocks, AXES + 2), np.float32),
        np.empty(max(width, AXES), np.int16),
    )
    return *heaps, np.empty(k, np.float32), np.empty(_GROUP, np.int64), along, rounded
