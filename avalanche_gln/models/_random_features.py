"""Streaming discriminant analysis on random Fourier features, after RanDumb (Prabhu et al.)."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import real_number, whole_number
from avalanche_gln.models._closed_form import CHUNK, discriminants
from avalanche_gln.models._shared_scatter import SharedScatterClassifier

#: The kernel is scaled on this many first samples, so that batch size makes no difference.
_CALIBRATION = 256


class RandomFeatureClassifier(SharedScatterClassifier):
    """Gives a sample to the nearest class mean, in the Mahalanobis distance of random features.

    It keeps each class's mean and one scatter matrix, so nothing is forgotten. Only rounding
    depends on the batch size. The first 256 samples are held until they have set the kernel's
    scale; after that it keeps none.

    Args:
        n_features: an even number of features. The state takes about ``2 * n_features ** 2``
            bytes, and the first prediction after learning briefly takes four times that.
        width: the Gaussian kernel's deviation, as a share of the root-mean-square distance
            between the first samples.
        shrinkage: how far the covariance is moved towards a multiple of the identity.
        seed: fixes the features. None draws one from torch's global generator.
        features: a module to run on ``x`` first. The model keeps a frozen copy.

    Example:
        >>> x = torch.tensor([[0.0, 0], [1, 1], [0, 1], [1, 0]])
        >>> classifier = RandomFeatureClassifier(64, seed=0)
        >>> _ = classifier.learn(x, [0, 0, 1, 1])
        >>> classifier(x).argmax(1).tolist()
        [0, 0, 1, 1]
    """

    _HYPERPARAMETERS: ClassVar[tuple[str, ...]] = ("n_features", "width", "shrinkage")

    frequencies: Tensor
    center: Tensor
    held_x: Tensor
    held_y: Tensor

    def __init__(
        self,
        n_features: int = 2000,
        width: float = 0.7,
        shrinkage: float = 0.001,
        *,
        seed: int | None = None,
        features: nn.Module | None = None,
    ) -> None:
        if whole_number("n_features", n_features, 2) % 2:
            raise ValueError(f"n_features must be even (sines and cosines), not {n_features}.")
        super().__init__(int(n_features), seed, features)
        self.width = real_number("width", width, math.inf)
        self.shrinkage = real_number("shrinkage", shrinkage, 1)
        for name in ("frequencies", "center", "held_x"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.float32))
        self.register_buffer("held_y", torch.zeros(0, dtype=torch.int64))

    def embed(self, x: Tensor) -> Tensor:
        """The ``[batch, n_features]`` features of flat float32 rows, once there was a ``learn``."""
        angles = (x - self.center) @ self.frequencies
        return torch.cat([angles.cos(), angles.sin()], 1)

    @property
    def _input_width(self) -> int:
        return len(self.center)

    @property
    def _sharpness(self) -> float:
        return 0.12

    def _learn(self, x: Tensor, y: Tensor) -> Tensor:
        if self.n_samples_seen and len(self.held_x) == 0:
            return super()._learn(x, y)
        scores = self._no_scores(x)
        if self.n_samples_seen:
            pieces = map(self.embed, x.split(CHUNK))
            scores = torch.cat([self._nearest_mean(one, self.means, self.counts) for one in pieces])
        for rows, labels in self._start_again(x, y):
            self._absorb(self.embed(rows), labels)
        return scores

    def _remove(self, labels: Tensor) -> None:
        super()._remove(labels)
        stays = ~torch.isin(self.held_y, labels)
        x, y = self.held_x[stays], self.held_y[stays]
        self.held_x, self.held_y = x.new_zeros(0), y.new_zeros(0)
        for rows, own in self._start_again(x, y) if len(x) else ():
            self._absorb(self.embed(rows), own)
        if len(self.counts) == 0:
            self.center, self.frequencies = x.new_zeros(0), x.new_zeros(0)

    def _start_again(self, x: Tensor, y: Tensor) -> Any:
        """Rescale the kernel and empty the sums. Returns all samples so far, in chunks."""
        x, y = torch.cat([self.held_x, x]), torch.cat([self.held_y, y])
        first = x[:_CALIBRATION].double()
        directions = self._directions(x.shape[1], self.n_features // 2)
        self.frequencies = (directions / self._deviation(first)).to(x)
        self.center = first.mean(0).float()
        self.scatter = x.new_zeros(0)
        self.means, self.counts = torch.zeros_like(self.means), torch.zeros_like(self.counts)
        done = len(x) >= _CALIBRATION
        self.held_x, self.held_y = (x.new_zeros(0), y.new_zeros(0)) if done else (x, y)
        return zip(x.split(CHUNK), y.split(CHUNK), strict=True)

    def _deviation(self, first: Tensor) -> float:
        """That of the Gaussian kernel, given the ``[samples, width]`` first samples."""
        return self.width * ((2 * first.var(0, correction=0).sum()).sqrt().item() or 1.0)

    def _solve(self) -> Tensor:
        return self._divide_means(self._shrink)

    def _shrink(self, scatter: Tensor) -> None:
        covariance = scatter.div_(self.n_samples_seen)
        # With one sample a class there is no scatter, and the nearest mean decides.
        variance = covariance.diagonal().mean().clamp(min=1e-6)
        covariance.mul_(1 - self.shrinkage).diagonal().add_(self.shrinkage * variance)

    def _scores(self, features: Tensor, weights: Tensor) -> Tensor:
        return discriminants(features, weights, self.means)

    def __setstate__(self, state: dict[str, Any]) -> None:
        absent = {} if "features" in state["_modules"] else {"features": None}  # As in release 0.1.
        super().__setstate__(state | absent)
