"""NumPy arrays as the kernels like them: aligned, padded and able to grow."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
#: Learned state by name: what ``state_dict`` holds, before it is wrapped in tensors.
State = dict[str, Array]

_CACHE_LINE = 64
#: Below this many bytes, aligning costs more than it saves.
_SMALL = 2**13


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """An uninitialised array. A large one starts on a cache line, so no vector straddles two."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    if size < _SMALL:
        return np.empty(shape, dtype)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def padded_width(width: int) -> int:
    """The length of a row of ``width`` numbers and a bias, in whole cache lines."""
    per_line = _CACHE_LINE // 4
    return (width + per_line) // per_line * per_line


def pad(values: Array, bias: float | Array = 1.0) -> Array:
    """``[rows, width]`` values, then the bias input, then zeros: float32 ``[rows, padded]``."""
    n_rows, width = values.shape
    rows = aligned((n_rows, padded_width(width)))
    rows[:, :width] = values
    rows[:, width] = bias
    rows[:, width + 1 :] = 0
    return rows


def compact_rows(values: Array, keep: Array, n_columns: int, fill: float) -> Array:
    """The entries of ``values`` marked in ``keep``, moved to the front of their rows."""
    result = np.full((len(values), n_columns), fill, values.dtype)
    result[np.arange(n_columns) < keep.sum(axis=1)[:, None]] = values[keep]
    return result


class Table:
    """A matrix that gains rows in amortised constant time, and can be widened."""

    def __init__(self, n_columns: int, dtype: DTypeLike, fill: float = 0) -> None:
        self._memory = aligned((0, n_columns), dtype)
        self._fill = fill
        self.values = self._memory

    def append(self, n_rows: int) -> Array:
        """Add ``n_rows`` rows of the fill value, and return them."""
        old, n_columns = self.values.shape
        if old + n_rows > len(self._memory):
            self._move(max(old + n_rows, 2 * old), n_columns)
        self.values = self._memory[: old + n_rows]
        self.values[old:] = self._fill
        return self.values[old:]

    def widen(self, n_columns: int) -> None:
        """Have at least ``n_columns`` columns."""
        n_rows, old = self.values.shape
        if n_columns > old:
            self._move(n_rows, n_columns)
            self.values[:, old:] = self._fill

    def replace(self, values: Array) -> None:
        """Hold a copy of ``values`` and no spare room."""
        self.values = values
        self._move(*values.shape)

    def _move(self, capacity: int, n_columns: int) -> None:
        old = self.values
        self._memory = aligned((capacity, n_columns), self._memory.dtype)
        self.values = self._memory[: len(old)]
        self.values[:, : old.shape[1]] = old
