"""Arithmetic on padded float32 rows, always in the same order."""

from typing import Any

import numpy as np
from numba import jit

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.packed import row_at
from avalanche_gln.models._kernels.simd import (
    LANES,
    add,
    if_less,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    subtract,
    total,
    widen,
)

_RUN = 4 * LANES


@inline
def dot(a: Array, b: Array, upcoming: Array) -> float:
    """``a · b`` in float32. Meanwhile the row that is needed next is fetched."""
    # Four independent sums hide the latency of the additions.
    s0 = s1 = s2 = s3 = rest = splat(np.float32(0), LANES)
    whole = len(a) // _RUN * _RUN
    for i in range(0, whole, _RUN):
        s0 = _accumulate(s0, load(a, i, LANES), b, i, upcoming)
        s1 = _accumulate(s1, load(a, i + LANES, LANES), b, i + LANES, upcoming)
        s2 = _accumulate(s2, load(a, i + 2 * LANES, LANES), b, i + 2 * LANES, upcoming)
        s3 = _accumulate(s3, load(a, i + 3 * LANES, LANES), b, i + 3 * LANES, upcoming)
    for i in range(whole, len(a), LANES):
        rest = _accumulate(rest, load(a, i, LANES), b, i, upcoming)
    return total(add(add(s0, s2), add(s1, s3))) + total(rest)


@inline
def _accumulate(sums: Any, values: Any, row: Array, i: int, upcoming: Array) -> Any:
    prefetch(upcoming, i)
    return multiply_add(values, load(row, i, LANES), sums)


@inline
def _updated(weights: Array, step: float, row: Array, limit: float, i: int) -> Any:
    steps = splat(np.float32(step), LANES)
    value = multiply_add(steps, load(row, i, LANES), load(weights, i, LANES))
    if limit < np.inf:
        low, high = splat(np.float32(-limit), LANES), splat(np.float32(limit), LANES)
        value = if_less(value, high, value, high)
        value = if_less(low, value, value, low)
    store(weights, i, value)
    return value


@inline
def add_scaled(weights: Array, step: float, row: Array, limit: float) -> None:
    """``weights = clip(weights + step * row, -limit, limit)``, in place."""
    for i in range(0, len(weights), LANES):
        _updated(weights, step, row, limit, i)


@inline
def add_scaled_then_dot(
    weights: Array, step: float, row: Array, limit: float, b: Array, upcoming: Array
) -> float:
    """`add_scaled` and then `dot`, to the bit, in one pass that overlaps work with waiting."""
    s0 = s1 = s2 = s3 = rest = splat(np.float32(0), LANES)
    whole = len(weights) // _RUN * _RUN
    for i in range(0, whole, _RUN):
        j, k, m = i + LANES, i + 2 * LANES, i + 3 * LANES
        s0 = _accumulate(s0, _updated(weights, step, row, limit, i), b, i, upcoming)
        s1 = _accumulate(s1, _updated(weights, step, row, limit, j), b, j, upcoming)
        s2 = _accumulate(s2, _updated(weights, step, row, limit, k), b, k, upcoming)
        s3 = _accumulate(s3, _updated(weights, step, row, limit, m), b, m, upcoming)
    for i in range(whole, len(weights), LANES):
        rest = _accumulate(rest, _updated(weights, step, row, limit, i), b, i, upcoming)
    return total(add(add(s0, s2), add(s1, s3))) + total(rest)


@inline
def exact_dot(a: Array, b: Array) -> float:
    """``a · b`` in float64: the definition of which side of a hyperplane a sample is on."""
    sums = splat(np.float64(0), LANES)
    for i in range(0, len(a), LANES):
        sums = multiply_add(widen(load(a, i, LANES)), widen(load(b, i, LANES)), sums)
    return total(sums)


@inline
def exact_squared_distance(a: Array, b: Array, scales: Array) -> float:
    """``|scales * (a - b)|²`` in float64, free of cancellation: the definition of nearest.

    Empty ``scales`` stand for ones.
    """
    sums = zero = splat(np.float64(0), LANES)
    for i in range(0, len(a), LANES):
        difference = subtract(widen(load(a, i, LANES)), widen(load(b, i, LANES)))
        if len(scales):
            difference = multiply_add(difference, widen(load(scales, i, LANES)), zero)
        sums = multiply_add(difference, difference, sums)
    return total(sums)


@jit(inline="always")  # A kernel without reference counts may not call for a new array.
def paged_row(pages: Array, page_bits: int, width: int, slot: int) -> Array:
    """Row ``slot`` of a store whose pages of ``2 ** page_bits`` rows start at ``pages``."""
    offset = (slot & ((1 << page_bits) - 1)) * width * 4
    return row_at(pages[slot >> page_bits] + offset, width, np.float32)


@kernel
def copy_rows(pages: Array, page_bits: int, slots: Array, values: Array, write: bool) -> None:
    """Copy the stored rows ``slots`` to ``values`` ``[slots, width]``, or from it."""
    width = values.shape[1]
    for index in range(len(slots)):
        stored, value = paged_row(pages, page_bits, width, slots[index]), values[index]
        source, target = (value, stored) if write else (stored, value)
        for i in range(0, width, LANES):
            store(target, i, load(source, i, LANES))
