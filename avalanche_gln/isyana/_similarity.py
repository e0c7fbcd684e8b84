"""Task-to-class similarity: the paper's TT, section 3.4."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from avalanche_gln.isyana import _kernels
from avalanche_gln.isyana._autoencoder import WIDTHS
from avalanche_gln.isyana._relevance import DECAY

_VARIANCE_FLOOR = 1e-6
_no_rows = partial(np.zeros, (0, WIDTHS[-1]))


@dataclass
class ClassGaussians:
    """One diagonal Gaussian per class in the autoencoder's latent space, kept on the CPU.

    The current experience's rows are indexed by label, and move with the autoencoder as the
    neurons' moments do. The old rows are frozen, in the order in which they were learned.
    """

    weight: np.ndarray = field(default_factory=partial(np.zeros, 0))
    mean: np.ndarray = field(default_factory=_no_rows)
    variance: np.ndarray = field(default_factory=_no_rows)
    old_mean: np.ndarray = field(default_factory=_no_rows)
    old_variance: np.ndarray = field(default_factory=_no_rows)

    def update(self, codes: Tensor, y: Tensor) -> None:
        """Take in ``[batch, 3]`` codes with their ``[batch]`` labels, none of them negative."""
        labels = y.contiguous().numpy(force=True)
        if (extra := labels.max() + 1 - len(self.weight)) > 0:
            self.weight = np.pad(self.weight, (0, extra))
            self.mean = np.pad(self.mean, ((0, extra), (0, 0)))
            self.variance = np.pad(self.variance, ((0, extra), (0, 0)))
        values = codes.numpy(force=True)
        _kernels.merge_codes(values, labels, DECAY, self.weight, self.mean, self.variance)

    def to_old_classes(self, labels: list[int]) -> Tensor:
        """TT of each old class to the current classes, which have these labels: ``[old]``."""
        if not labels:
            return torch.zeros(len(self.old_mean))
        return self._to_old(*self._current(labels))

    def between_experiences(self, sizes: list[int], labels: list[int]) -> Tensor:
        """Mean TT of each experience (row) to each earlier one's classes; NaN for later ones."""
        ends = np.cumsum(sizes, dtype=int)
        rows = [
            (self.old_mean[end - size : end], self.old_variance[end - size : end])
            for size, end in zip(sizes, ends, strict=True)
        ]
        if labels:
            rows.append(self._current(labels))
        matrix = torch.full((len(rows), len(rows)), torch.nan).fill_diagonal_(1)
        for i in range(1, len(rows)):
            parts = self._to_old(*rows[i]).split(sizes)
            matrix[i, :i] = torch.stack([part.mean() for part in parts[:i]])
        return matrix

    def freeze(self, labels: list[int]) -> None:
        """Make the classes with these labels old, and start afresh."""
        mean, variance = self._current(labels)
        self.old_mean = np.concatenate([self.old_mean, mean])
        self.old_variance = np.concatenate([self.old_variance, variance])
        self.weight, self.mean, self.variance = np.zeros(0), _no_rows(), _no_rows()

    def _current(self, labels: list[int]) -> tuple[np.ndarray, np.ndarray]:
        return self.mean.take(labels, axis=0), self.variance.take(labels, axis=0) + _VARIANCE_FLOOR

    def _to_old(self, mean: np.ndarray, variance: np.ndarray) -> Tensor:
        values = _kernels.similarity(mean, variance, self.old_mean, self.old_variance)
        return torch.from_numpy(values)
