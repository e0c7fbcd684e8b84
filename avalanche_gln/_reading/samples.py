"""The labelled samples of one experience, as a view of an array that experiences can share."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

_BRIGHTEST = np.float32(255)


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Rows of ``data`` with their labels. Every read returns a fresh tensor.

    Args:
        data: ``[stored, ...]``, float32, int64 token ids, or uint8 pixels that are served as
            float32 in 0..1.
        labels: ``[samples]``, int64.
        rows: ``[samples]``, the row of ``data`` that holds each sample.
        columns: a reordering of the flattened features, applied on reading.
    """

    data: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    columns: np.ndarray | None = None

    @classmethod
    def of(cls, x: Tensor | np.ndarray, y: Tensor | np.ndarray) -> "Samples":
        """All of ``x``, without copying it."""
        return cls(np.ascontiguousarray(x), np.asarray(y).astype(np.int64), np.arange(len(x)))

    def select(self, index: np.ndarray) -> "Samples":
        """The samples that an index array or a mask picks."""
        return replace(self, labels=self.labels[index], rows=self.rows[index])

    def hold_out(self, fraction: float) -> tuple["Samples", "Samples"]:
        """Split off ``fraction`` of each class, always the same way and keeping the order."""
        # NumPy promises that RandomState's output never changes; Generator's may.
        random = np.random.RandomState(0)
        held = np.zeros(len(self), dtype=bool)
        for label in np.unique(self.labels):
            members = np.flatnonzero(self.labels == label)
            count = min(max(round(fraction * len(members)), 1), len(members) - 1)
            held[random.permutation(members)[:count]] = True
        return self.select(~held), self.select(held)

    def read(self, index: np.ndarray) -> tuple[Tensor, Tensor]:
        """Inputs ``[len(index), ...]`` and labels ``[len(index)]`` in one gather."""
        x = self.data.take(self.rows[index], axis=0)
        if self.columns is not None:
            x = x.reshape(len(x), len(self.columns)).take(self.columns, axis=1).reshape(x.shape)
        if x.dtype == np.uint8:
            x = x / _BRIGHTEST
        return torch.from_numpy(x), torch.from_numpy(self.labels[index])

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        # NumPy rather than torch: on a single row its calls cost a fifth as much.
        x = self.data[self.rows[index]]
        if self.columns is not None:
            x = x.take(self.columns).reshape(x.shape)
        x = x / _BRIGHTEST if x.dtype == np.uint8 else x.copy()
        return torch.from_numpy(x), self.labels.item(index)

    def __len__(self) -> int:
        return len(self.labels)
