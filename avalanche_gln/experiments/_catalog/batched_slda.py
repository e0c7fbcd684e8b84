"""Avalanche's streaming LDA, with a batch's covariance updates in one matrix product."""

from typing import Any

import torch
from avalanche.training import StreamingLDA
from torch import Tensor


class BatchedLDA(StreamingLDA):
    """Equal to its parent up to rounding, which rewrites the whole covariance for every sample."""

    def _before_update(self, **kwargs: Any) -> None:
        super()._before_update(**kwargs)
        self._residuals: list[Tensor] = []

    def fit(self, x: Tensor, y: Tensor) -> None:
        """Update the mean of class ``y`` ``[1]`` with ``x`` ``[1, width]``."""
        label, seen = int(y), self.num_updates
        residual = x[0] - self.muK[label]
        self._residuals.append(residual * (seen / (seen + 1)) ** 0.5)
        self.cK[label] += 1
        self.muK[label] += residual / self.cK[label]
        self.num_updates += 1

    def _after_update(self, **kwargs: Any) -> None:
        rows, seen = torch.stack(self._residuals), self.num_updates
        self.Sigma.addmm_(rows.T, rows, beta=1 - len(rows) / seen, alpha=1 / seen)
        self._residuals = []
        super()._after_update(**kwargs)
