"""Turning the stored samples of a region back into numbers."""

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.directory import MIDDLE, Entry
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.packed import row_at
from avalanche_gln.models._kernels.simd import (
    LANES,
    load,
    multiply_add,
    splat,
    store,
    to_float,
)

#: Rows beyond a region's own that its scratch needs: four to overrun into, and four to work in.
SPARE = 8


@inline
def _coordinates(entry: Entry, row: int, out: Array) -> None:
    gains = row_at(entry.gains, 0, np.float32)
    for word in range(entry.n_high):
        place, fine = word * entry.stride + row, word < entry.n_low
        high = row_at(entry.high, 0, np.int32)[place]
        low = row_at(entry.low, 0, np.int32)[place] if fine else np.int32(0)
        middle = np.float32(MIDDLE * 17 / 16 if fine else MIDDLE)
        for digit in range(8):
            shift = 4 * (digit // 2) + 16 * (digit % 2)
            value = np.float32((high >> shift & 15) * 16 + (low >> shift & 15)) / np.float32(16)
            out[8 * word + digit] = (value - middle) * gains[8 * word + digit]


@inline
def _combine_axes(entry: Entry, coordinates: Array, out: Array) -> None:
    """``out[:4] = coordinates[:4] @ axes``."""
    c0, c1, c2, c3 = coordinates[0], coordinates[1], coordinates[2], coordinates[3]
    width = out.shape[1]
    for i in range(0, width, LANES):
        s0 = s1 = s2 = s3 = splat(np.float32(0), LANES)
        for axis in range(np.uint64(8 * entry.n_high)):
            address = entry.axes + np.int64(axis) * width
            values = to_float(load(row_at(address, 0, np.int8), i, LANES))
            s0 = multiply_add(splat(c0[axis], LANES), values, s0)
            s1 = multiply_add(splat(c1[axis], LANES), values, s1)
            s2 = multiply_add(splat(c2[axis], LANES), values, s2)
            s3 = multiply_add(splat(c3[axis], LANES), values, s3)
        for row, sums in enumerate((s0, s1, s2, s3)):
            store(out[row], i, sums)


@kernel
def decode_region(
    region: Array, directory: Array, centre: Array, scale: Array, scaled: Array, offsets: Array
) -> None:
    """Write a sorted ``region``'s samples in ``offsets``, scaled and relative to ``scaled``."""
    width, decoded = len(centre), 0
    for index, place in enumerate(region):
        entry, row, out = directory[place >> 32], place % 2**32, offsets[index]
        if entry.raw:
            raw = row_at(entry.raw + 4 * row * width, width, np.float32)
            for i in range(width):
                out[i] = (raw[i] - centre[i]) * scale[i] - scaled[i]
            continue
        if entry.codes:
            codes = row_at(entry.codes + row * width, width, np.int8)
            for i in range(width):
                out[i] = codes[i]
        elif index >= decoded:  # Up to four samples of a block share one pass over its axes.
            work, decoded = offsets[-4:], index
            while decoded < min(index + 4, len(region)) and region[decoded] >> 32 == place >> 32:
                _coordinates(entry, region[decoded] % 2**32, work[decoded - index])
                decoded += 1
            work[decoded - index :, : 8 * entry.n_high] = 0
            _combine_axes(entry, work, offsets[index:])
        origin = row_at(entry.centre if entry.codes else entry.origin, width, np.float32)
        unit = row_at(entry.step if entry.codes else entry.unit, width, np.float32)
        for i in range(width):
            out[i] = (origin[i] - centre[i] + unit[i] * out[i]) * scale[i] - scaled[i]
    offsets[len(region) : len(region) + 4] = 0
