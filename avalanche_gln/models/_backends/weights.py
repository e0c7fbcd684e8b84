"""Rows of weights, stored so that adding more does not copy the old ones."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from avalanche_gln.models._data.arrays import Array, aligned
from avalanche_gln.models._kernels.rows import copy_rows

#: Large enough for the system's huge pages. Memory is not taken until it is written to.
_PAGE_BYTES = 8 * 2**20
#: Rows moved at once when they have to pass through a temporary array.
PIECE = 4096


class WeightRows(ABC):
    """Padded float32 rows, each known by its slot."""

    def __init__(self, width: int) -> None:
        self.width, self.count = width, 0

    @abstractmethod
    def resize(self, count: int) -> None:
        """Have the slots below ``count``. New rows hold anything."""

    @abstractmethod
    def read(self, slots: Array) -> Array:
        """A copy of some rows: ``[slots, width]``."""

    @abstractmethod
    def write(self, slots: Array, values: Array) -> None:
        """Overwrite some rows."""

    def keep(self, slots: Array) -> Array:
        """Free all rows but these, in place, and return the slots that they have afterwards."""
        slots = slots.copy()
        beyond = np.flatnonzero(slots >= len(slots))
        holes = np.setdiff1d(np.arange(len(slots)), slots, assume_unique=True)
        for start in range(0, len(holes), PIECE):
            piece = slice(start, start + PIECE)
            self.write(holes[piece], self.read(slots[beyond[piece]]))
        slots[beyond] = holes
        self.resize(len(slots))
        return slots


class PagedRows(WeightRows):
    """Rows in pages of host memory, which kernels reach through ``addresses``."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.page_bits = (_PAGE_BYTES // (4 * width)).bit_length()
        self.addresses = np.zeros(0, np.int64)
        self.directory = 0  #: The address of ``addresses``.
        self._pages: list[Array] = []

    def resize(self, count: int) -> None:
        n_pages = -(-count >> self.page_bits)
        if n_pages != len(self._pages):
            shape = (1 << self.page_bits, self.width)
            new = [aligned(shape) for _ in range(len(self._pages), n_pages)]
            self._pages = self._pages[:n_pages] + new
            self.addresses = np.array([page.ctypes.data for page in self._pages], np.int64)
            self.directory = self.addresses.ctypes.data
        self.count = count

    def read(self, slots: Array) -> Array:
        values = np.empty((len(slots), self.width), np.float32)
        copy_rows(self.addresses, self.page_bits, slots.astype(np.int64), values, False)
        return values

    def write(self, slots: Array, values: Array) -> None:
        copy_rows(self.addresses, self.page_bits, slots.astype(np.int64), values, True)


class TensorRows(WeightRows):
    """Rows in one tensor on a device, which grows by a quarter at a time."""

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__(width)
        self.values = torch.empty(0, width, dtype=torch.float32, device=device)

    def resize(self, count: int) -> None:
        if count > len(self.values) or count < self.count:
            # A tensor made under Lightning's validation could never be updated afterwards.
            with torch.inference_mode(False):
                values = self.values.new_empty(count + count // 4, self.width)
            kept = min(count, self.count)
            values[:kept] = self.values[:kept]
            self.values = values
        self.count = count

    def read(self, slots: Array) -> Array:
        return self.values[torch.from_numpy(slots).long()].cpu().numpy()

    def write(self, slots: Array, values: Array) -> None:
        self.values[torch.from_numpy(slots).long()] = torch.from_numpy(values).to(self.values)
