"""Streaming discriminant analysis on random Fourier features, after RanDumb (Prabhu et al.)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import real_number, seed_number, whole_number
from avalanche_gln._common.logits import UNSEEN
from avalanche_gln._common.sizes import format_bytes
from avalanche_gln.models._data.inputs import as_labels, as_rows
from avalanche_gln.models._learners import triangle
from avalanche_gln.models._online import OnlineClassifier
from avalanche_gln.models._runtime.budget import MemoryLimitError, available_bytes

#: The kernel is scaled on this many first samples, so that batch size makes no difference.
_CALIBRATION = 256
_CHUNK = 2048


class RandomFeatureClassifier(OnlineClassifier):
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

    frequencies: Tensor
    center: Tensor
    means: Tensor
    counts: Tensor
    scatter: Tensor
    held_x: Tensor
    held_y: Tensor
    stored_seed: Tensor

    def __init__(
        self,
        n_features: int = 2000,
        width: float = 0.7,
        shrinkage: float = 0.001,
        *,
        seed: int | None = None,
        features: nn.Module | None = None,
    ) -> None:
        super().__init__(features)
        self.n_features = whole_number("n_features", n_features, 2)
        if self.n_features % 2:
            raise ValueError(f"n_features must be even (sines and cosines), not {n_features}.")
        self.width = real_number("width", width, math.inf)
        self.shrinkage = real_number("shrinkage", shrinkage, 1)
        if (needed := 10 * self.n_features**2) > available_bytes(torch.device("cpu")):
            raise MemoryLimitError(
                f"n_features={n_features} needs {format_bytes(needed)}, more than is free."
            )
        seed = int(torch.randint(2**31, ())) if seed is None else seed
        self.register_buffer("stored_seed", torch.tensor(seed_number(seed)))
        for name in ("frequencies", "center", "scatter", "held_x"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.float32))
        for name in ("counts", "held_y"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int64))
        self.register_buffer("means", torch.zeros(0, self.n_features, dtype=torch.float64))
        self._weights: Tensor | None = None

    @property
    def seed(self) -> int:
        """The seed of the features."""
        return int(self.stored_seed)

    @property
    def n_samples_seen(self) -> int:
        """The number of samples learned."""
        return int(self.counts.sum())

    @property
    def nbytes(self) -> int:
        """The size of the state."""
        return sum(buffer.nbytes for buffer in self.buffers(recurse=False))

    @property
    def classes(self) -> list[int]:
        """The labels learned, in order."""
        return self.counts.nonzero().flatten().tolist()

    @property
    def config(self) -> dict[str, Any]:
        """The hyperparameters as plain data, for `from_config`."""
        names = ("n_features", "width", "shrinkage", "seed")
        return {"model": "RandomFeatureClassifier"} | {name: getattr(self, name) for name in names}

    def learn(self, x: Any, y: Any) -> Tensor:
        """Take in a batch, and return ``[batch, classes]`` scores from before it.

        The scores are those of the nearest mean alone, since a solve per batch would cost more
        than the learning.
        """
        x, y = self._rows(x), torch.from_numpy(as_labels(y, None)).to(self.counts.device)
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} samples but y has {len(y)} labels.")
        if len(x) == 0:
            return self(x)
        with torch.inference_mode(False), torch.autocast(x.device.type, enabled=False):
            self._weights = None
            extra = max(int(y.max()) + 1 - len(self.counts), 0)
            self.counts = nn.functional.pad(self.counts, (0, extra))
            self.means = nn.functional.pad(self.means, (0, 0, 0, extra))
            means, counts = self.means, self.counts
            if self.n_samples_seen < _CALIBRATION:
                scores = self._predict(x, means)
                for part in self._start_again(x, y):
                    self._absorb(self.embed(part[0]), part[1])
                return scores
            pieces = []
            for rows, labels in zip(x.split(_CHUNK), y.split(_CHUNK), strict=True):
                features = self.embed(rows)
                pieces.append(_scores(features, means, means, counts))
                self._absorb(features, labels)
            return torch.cat(pieces)

    def forward(self, x: Any) -> Tensor:
        """``[batch, classes]`` logits, with equal priors. Unseen classes get -1000 or less."""
        x = self._rows(x)
        with torch.autocast(x.device.type, enabled=False):
            if self._weights is None and len(x) and self.n_samples_seen:
                self._weights = self._solve()
            return self._predict(x, self.means if self._weights is None else self._weights)

    def embed(self, x: Tensor) -> Tensor:
        """The ``[batch, n_features]`` features of flat float32 rows, once there was a ``learn``."""
        angles = (x - self.center) @ self.frequencies
        return torch.cat([angles.cos(), angles.sin()], 1)

    def _rows(self, x: Any) -> Tensor:
        rows = torch.from_numpy(as_rows("x", x, self.features)).to(self.counts.device)
        if len(rows) and len(self.center) and rows.shape[1] != len(self.center):
            raise ValueError(f"x has width {rows.shape[1]}, but had {len(self.center)} before.")
        return rows

    def _predict(self, x: Tensor, weights: Tensor) -> Tensor:
        if len(x) == 0 or self.n_samples_seen == 0:
            return x.new_full((len(x), max(len(self.counts), 1)), UNSEEN)
        weights = weights.to(x.device)
        pieces = (self.embed(rows) for rows in x.split(_CHUNK))
        return torch.cat([_scores(piece, weights, self.means, self.counts) for piece in pieces])

    def _start_again(self, x: Tensor, y: Tensor) -> Any:
        """Rescale the kernel and empty the sums. Returns all samples so far, in chunks."""
        x, y = torch.cat([self.held_x, x]), torch.cat([self.held_y, y])
        first = x[:_CALIBRATION].double()
        distance = (2 * first.var(0, correction=0).sum()).sqrt().item() or 1.0
        generator = torch.Generator().manual_seed(self.seed)
        directions = torch.randn(x.shape[1], self.n_features // 2, generator=generator)
        self.frequencies = (directions / (self.width * distance)).to(x)
        self.center = first.mean(0).float()
        self.scatter = x.new_zeros(triangle.packed_length(self.n_features))
        self.means, self.counts = torch.zeros_like(self.means), torch.zeros_like(self.counts)
        done = len(x) >= _CALIBRATION
        self.held_x, self.held_y = (x.new_zeros(0), y.new_zeros(0)) if done else (x, y)
        return zip(x.split(_CHUNK), y.split(_CHUNK), strict=True)

    def _absorb(self, features: Tensor, y: Tensor) -> None:
        """Merge a batch's means and scatter into the totals (Chan, Golub and LeVeque)."""
        labels, index, added = y.unique(return_inverse=True, return_counts=True)
        sums = features.new_zeros(len(labels), self.n_features).index_add_(0, index, features)
        means, before = sums / added[:, None], self.counts[labels].double()
        shift = means - self.means[labels]
        share = (added / (before + added))[:, None]
        between = ((before[:, None] * share).sqrt() * shift).float()
        triangle.add_outer_products(self.scatter, torch.cat([features - means[index], between]))
        self.means = self.means.index_add(0, labels, share * shift)
        self.counts = self.counts.index_add(0, labels, added)

    def _solve(self) -> Tensor:
        """``[classes, n_features]``: the means times the inverse of the shrunk covariance."""
        for dtype in (torch.float32, torch.float64):
            covariance = triangle.unpack(self.scatter, self.n_features, dtype)
            covariance /= self.n_samples_seen
            # With one sample a class there is no scatter, and the nearest mean decides.
            variance = covariance.diagonal().mean().clamp(min=1e-6)
            covariance.mul_(1 - self.shrinkage).diagonal().add_(self.shrinkage * variance)
            factor, failed = torch.linalg.cholesky_ex(covariance)
            if not failed:
                return torch.cholesky_solve(self.means.T.to(dtype), factor).T.double()
        return torch.linalg.solve(covariance, self.means.T).T

    def __setstate__(self, state: dict[str, Any]) -> None:
        absent = {} if "features" in state["_modules"] else {"features": None}  # As in release 0.1.
        super().__setstate__(state | absent)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        if (means := state.get(f"{prefix}means")) is not None and means.shape[1] != self.n_features:
            raise ValueError(f"The state has {means.shape[1]} features, not {self.n_features}.")
        with torch.inference_mode(False):
            for name, buffer in self.named_buffers(recurse=False):
                setattr(self, name, buffer.new_zeros(state.get(prefix + name, buffer).shape))
        self._weights = None
        super()._load_from_state_dict(state, prefix, *args)


def _scores(features: Tensor, weights: Tensor, means: Tensor, counts: Tensor) -> Tensor:
    scores = features.double() @ weights.T - (weights * means).sum(1) / 2
    # Relative to the best class, because the part that all share can exceed float32's precision.
    scores = (scores - scores[:, counts > 0].amax(1, keepdim=True)).float()
    floor = scores[:, counts > 0].amin(1, keepdim=True).clamp(max=UNSEEN)
    return torch.where(counts > 0, scores, floor)
