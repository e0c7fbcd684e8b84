"""A symmetric matrix kept as its upper half, for half the memory and half the arithmetic."""

from collections.abc import Iterator

import torch
from torch import Tensor

# Bands of whole rows keep every update a plain matrix product.
_BAND = 128


def packed_length(size: int) -> int:
    """The number of values that a ``[size, size]`` matrix takes."""
    return sum(min(_BAND, size - top) * (size - top) for top in range(0, size, _BAND))


def add_outer_products(packed: Tensor, rows: Tensor) -> None:
    """Add ``rows.T @ rows`` in place; ``rows`` is ``[samples, size]``."""
    for top, band in _bands(packed, rows.shape[1]):
        band.addmm_(rows[:, top : top + len(band)].T, rows[:, top:])


def unpack(packed: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """The whole ``[size, size]`` matrix."""
    matrix = packed.new_empty(size, size, dtype=dtype)
    for top, band in _bands(packed, size):
        matrix[top : top + len(band), top:] = band
        matrix[top:, top : top + len(band)] = band.T
    return matrix


def _bands(packed: Tensor, size: int) -> Iterator[tuple[int, Tensor]]:
    start = 0
    for top in range(0, size, _BAND):
        height, width = min(_BAND, size - top), size - top
        yield top, packed[start : start + height * width].view(height, width)
        start += height * width
