"""The matrix product behind all routing, estimated in 16-bit integers with a known error.

An estimate decides a gate only where its error cannot change the decision; the rest are settled
in float64. So the product may be as coarse as is fast, and routing is exact all the same.
"""

import math

import numpy as np
from llvmlite import binding
from numba import config

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.simd import (
    LANES,
    load,
    multiply_add,
    multiply_add_pairs,
    splat,
    store,
    to_float,
)

_FEATURES = getattr(config, "CPU_FEATURES", None)
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

#: Samples and rows multiplied at once. Their sums must fit the vector registers with room to
#: spare: with six rows, the compiler may move sums to memory and back at every step. The kernel is
#: written out for five.
TILE = 64 if "+avx512bw" in _FEATURES else LANES
ROWS = 5
#: With fewer samples than this, a tile would be mostly padding.
FEW = TILE // 4


@kernel
def quantize(start: int, stop: int, rows: Array, origin: Array, codes: Array, facts: Array) -> None:
    """Round ``rows - origin`` to int16 ``codes``, each row on its own scale.

    ``facts[row]`` receives the scale, the row's length, and the length of its rounding error.
    """
    width = rows.shape[1]
    # Codes no longer than this cannot overflow an int32 when multiplied (Cauchy-Schwarz).
    longest = math.sqrt(2.0**31 - 1) - math.sqrt(width)
    for index in range(start, stop):
        row, code = rows[index], codes[index]
        squares, largest = 0.0, 0.0
        for i in range(width):
            value = np.float64(row[i]) - origin[i]
            squares += value * value
            largest = max(largest, abs(value))
        scale = max(math.sqrt(squares) / longest, largest / 32767, 1e-30)
        inverse, lost = 1 / scale, 0.0
        for i in range(width):
            value = (np.float64(row[i]) - origin[i]) * inverse
            rounded = np.rint(value)
            code[i] = np.int16(rounded)
            lost += (value - rounded) ** 2
        facts[index, 0], facts[index, 1] = scale, math.sqrt(squares)
        facts[index, 2] = math.sqrt(lost) * scale


@inline
def _multiply_tile(codes: Array, first: int, tile: Array, sums: Array) -> None:
    last = len(codes) - 1
    r0, r1, r2 = codes[first], codes[min(first + 1, last)], codes[min(first + 2, last)]
    r3, r4 = codes[min(first + 3, last)], codes[min(first + 4, last)]
    s0 = s1 = s2 = s3 = s4 = splat(np.int32(0), TILE)
    for step in range(codes.shape[1]):
        pair = np.uint64(step)  # Unsigned, to spare the check for a negative index.
        samples = load(tile[pair], 0, TILE)
        s0 = multiply_add_pairs(splat(r0[pair], TILE), samples, s0)
        s1 = multiply_add_pairs(splat(r1[pair], TILE), samples, s1)
        s2 = multiply_add_pairs(splat(r2[pair], TILE), samples, s2)
        s3 = multiply_add_pairs(splat(r3[pair], TILE), samples, s3)
        s4 = multiply_add_pairs(splat(r4[pair], TILE), samples, s4)
    for row, vector in enumerate((s0, s1, s2, s3, s4)):
        store(sums[row], 0, vector)


@kernel
def estimate(
    codes: Array,
    terms: Array,
    n_samples: int,
    tile: Array,
    sample_scales: Array,
    sums: Array,
    scores: Array,
) -> None:
    """Fill ``scores`` with ``offset + scale * (row · sample)`` for one tile of samples.

    Args:
        codes: ``[rows, pairs]``, two int16 in each int32.
        terms: ``[rows, 2]``, each row's offset and scale.
        tile: ``[pairs, TILE]``, the first ``n_samples`` columns of which are coded like the rows.
        sample_scales: ``[TILE]``.
        sums: ``[ROWS, TILE]``, scratch.
        scores: ``[TILE / LANES, at least rows, LANES]``: a vector holds one row's scores for
            several samples, which are then routed side by side.
    """
    n_slabs = -(-n_samples // LANES)
    for first in range(0, len(codes), ROWS):
        _multiply_tile(codes, first, tile, sums)
        for row in range(min(ROWS, len(codes) - first)):
            offset = splat(terms[first + row, 0], LANES)
            scale = splat(terms[first + row, 1], LANES)
            for slab in range(n_slabs):
                products = to_float(load(sums[row], slab * LANES, LANES))
                scales = load(sample_scales, slab * LANES, LANES)
                products = multiply_add(products, scales, splat(np.float32(0), LANES))
                store(scores[slab, first + row], 0, multiply_add(products, scale, offset))
