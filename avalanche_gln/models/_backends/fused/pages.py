"""Rows of weights in pages of a device's memory."""

import torch
from torch import Tensor

from avalanche_gln.models._backends.fused import kernels
from avalanche_gln.models._backends.fused.launch import launch
from avalanche_gln.models._backends.weights import WeightRows
from avalanche_gln.models._data.arrays import Array

#: A page is up to twice this. PyTorch gives a tensor of this size an allocation of its own.
_PAGE_BYTES = 16 * 2**20


class DevicePages(WeightRows):
    """Kernels reach the rows through ``addresses``, so growing never needs room for a copy."""

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__(width)
        self.page_bits = (_PAGE_BYTES // (4 * width)).bit_length()
        self.addresses = torch.zeros(0, dtype=torch.int64, device=device)
        self._device = device
        self._pages: list[Tensor] = []

    def resize(self, count: int) -> None:
        n_pages = -(-count >> self.page_bits)
        if n_pages != len(self._pages):
            pages = self._pages[:n_pages]
            pages += [self._empty(1 << self.page_bits) for _ in range(len(pages), n_pages)]
            self.addresses = self.addresses.new_tensor([page.data_ptr() for page in pages])
            self._pages = pages
        self.count = count

    def read(self, slots: Array) -> Array:
        values = self._empty(len(slots))
        self._copy(slots, values, write=False)
        return values.cpu().numpy()

    def write(self, slots: Array, values: Array) -> None:
        self._copy(slots, torch.from_numpy(values).to(self._device), write=True)

    def _empty(self, n_rows: int) -> Tensor:
        return torch.empty(n_rows, self.width, dtype=torch.float32, device=self._device)

    def _copy(self, slots: Array, values: Tensor, write: bool) -> None:
        launch(
            kernels.copy_rows,
            len(slots),
            self._device,
            self.width,
            pages=self.addresses,
            slots=torch.from_numpy(slots).to(self._device, torch.int32),
            values=values,
            PAGE_BITS=self.page_bits,
            WRITE=write,
        )
