"""Closed forms over many random features, with one scatter matrix for all classes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from avalanche_gln.models._closed_form import ClosedFormClassifier, require_memory
from avalanche_gln.models._learners import triangle


class SharedScatterClassifier(ClosedFormClassifier):
    """Keeps half of the scatter of the features about their class means, in float32."""

    scatter: Tensor

    def __init__(self, n_features: int, seed: int | None, features: nn.Module | None) -> None:
        require_memory(f"n_features={n_features}", 10 * n_features**2)
        super().__init__(n_features, seed, features)
        self.n_features = n_features
        self.register_buffer("scatter", torch.zeros(0, dtype=torch.float32))

    def _directions(self, width: int, count: int) -> Tensor:
        """``[width, count]`` standard normal numbers, fixed by the seed."""
        return torch.randn(width, count, generator=torch.Generator().manual_seed(self.seed))

    def _add_scatter(self, within: Tensor, y: Tensor, between: Tensor, labels: Tensor) -> None:
        if len(self.scatter) == 0:
            self.scatter = within.new_zeros(triangle.packed_length(self.n_features))
        triangle.add_outer_products(self.scatter, torch.cat([within, between]))

    def _remove(self, labels: Tensor) -> None:
        before = self.n_samples_seen
        super()._remove(labels)
        # Their own part cannot be taken out, so the whole shrinks to the samples that remain.
        share = self.n_samples_seen / before
        self.scatter = self.scatter * share if share else self.scatter.new_zeros(0)

    def _divide_means(self, regularize: Callable[[Tensor], Any]) -> Tensor:
        """``[classes, n_features]``: the means over the scatter, once that is changed in place."""
        for dtype in (torch.float32, torch.float64):
            matrix = triangle.unpack(self.scatter, self.n_features, dtype)
            regularize(matrix)
            factor, failed = torch.linalg.cholesky_ex(matrix)
            if not failed:
                return torch.cholesky_solve(self.means.T.to(dtype), factor).T.double()
        return torch.linalg.solve(matrix, self.means.T).T
