"""Arithmetic on padded float32 rows, always in the same order."""

from typing import Any

import numpy as np
from numba import jit

from avalanche_gln.models._arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.simd import (
    LANES,
    floats_at,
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


@inline
def dot(a: Array, b: Array, upcoming: Array) -> float:
    """``a · b`` in float32. Meanwhile the row that is needed next is fetched."""
    # Four independent sums hide the latency of the additions.
    long, whole = splat(np.float32(0), 64), len(a) // 64 * 64
    for i in range(0, whole, 64):
        for line in range(0, 64, LANES):
            prefetch(upcoming, i + line)
        long = multiply_add(load(a, i, 64), load(b, i, 64), long)
    rest = splat(np.float32(0), LANES)
    for i in range(whole, len(a), LANES):
        prefetch(upcoming, i)
        rest = multiply_add(load(a, i, LANES), load(b, i, LANES), rest)
    return total(long) + total(rest)


@jit(inline="always")  # So that ``lanes`` stays a constant.
def _updated(weights: Array, step: float, row: Array, limit: float, i: int, lanes: int) -> Any:
    low, high = splat(np.float32(-limit), lanes), splat(np.float32(limit), lanes)
    steps = splat(np.float32(step), lanes)
    value = multiply_add(steps, load(row, i, lanes), load(weights, i, lanes))
    value = if_less(value, high, value, high)
    value = if_less(low, value, value, low)
    store(weights, i, value)
    return value


@inline
def add_scaled(weights: Array, step: float, row: Array, limit: float) -> None:
    """``weights = clip(weights + step * row, -limit, limit)``, in place."""
    for i in range(0, len(weights), LANES):
        _updated(weights, step, row, limit, i, LANES)


@inline
def add_scaled_then_dot(
    weights: Array, step: float, row: Array, limit: float, b: Array, upcoming: Array
) -> float:
    """`add_scaled` and then `dot`, to the bit, in one pass that overlaps work with waiting."""
    long, whole = splat(np.float32(0), 64), len(weights) // 64 * 64
    for i in range(0, whole, 64):
        for line in range(0, 64, LANES):
            prefetch(upcoming, i + line)
        long = multiply_add(_updated(weights, step, row, limit, i, 64), load(b, i, 64), long)
    rest = splat(np.float32(0), LANES)
    for i in range(whole, len(weights), LANES):
        prefetch(upcoming, i)
        rest = multiply_add(_updated(weights, step, row, limit, i, LANES), load(b, i, LANES), rest)
    return total(long) + total(rest)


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
    return floats_at(pages[slot >> page_bits] + offset, width)


@kernel
def copy_rows(pages: Array, page_bits: int, slots: Array, values: Array, write: bool) -> None:
    """Copy the stored rows ``slots`` to ``values`` ``[slots, width]``, or from it."""
    width = values.shape[1]
    for index in range(len(slots)):
        stored, value = paged_row(pages, page_bits, width, slots[index]), values[index]
        source, target = (value, stored) if write else (stored, value)
        for i in range(0, width, LANES):
            store(target, i, load(source, i, LANES))
