"""Ridge regression on random ReLU features: RanPAC's classifier (McDonnell et al., 2023)."""

import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import real_number, whole_number
from avalanche_gln.models._shared_scatter import SharedScatterClassifier

#: The ridge is chosen on this many features, where an eigendecomposition is cheap.
_PILOT = 1024


class RanPACClassifier(SharedScatterClassifier):
    """Regresses one-hot labels on ``relu(x @ projection)``, for a fixed Gaussian projection.

    The published method picks its ridge on a held-out fifth of each task, by 17 solves. This one
    knows no tasks and holds no samples, so it uses generalised cross-validation, which estimates
    the same held-out squared error from the sums alone.

    Args:
        n_features: the width of the projection. The state takes about ``2 * n_features ** 2``
            bytes, and the first prediction after learning briefly takes four times that.
        ridge: the penalty, as a share of the mean squared length of a sample's features, so that
            the scale of the input does not matter. None chooses it anew for each solve.
        seed: fixes the projection. None draws one from torch's global generator.
        features: a module to run on ``x`` first. The model keeps a frozen copy.

    Example:
        >>> x = torch.tensor([[1.0, 1], [-1, -1], [-1, 1], [1, -1]])
        >>> classifier = RanPACClassifier(64, seed=0)
        >>> _ = classifier.learn(x, [0, 0, 1, 1])
        >>> classifier(x).argmax(1).tolist()
        [0, 0, 1, 1]
    """

    _HYPERPARAMETERS = ("n_features", "ridge")

    projection: Tensor

    def __init__(
        self,
        n_features: int = 10_000,
        ridge: float | None = None,
        *,
        seed: int | None = None,
        features: nn.Module | None = None,
    ) -> None:
        super().__init__(whole_number("n_features", n_features, 1), seed, features)
        self.ridge = None if ridge is None else real_number("ridge", ridge)
        self.register_buffer("projection", torch.zeros(0, dtype=torch.float32))
        self._chosen: dict[str, float] = {}

    def embed(self, x: Tensor) -> Tensor:
        """The ``[batch, n_features]`` features of flat float32 rows, once there was a ``learn``."""
        return (x @ self.projection).relu_()

    @property
    def chosen(self) -> dict[str, float]:
        """The ``ridge`` of the latest solve, if it was chosen."""
        return dict(self._chosen)

    @property
    def _input_width(self) -> int:
        return len(self.projection)

    @property
    def _sharpness(self) -> float:
        return 15.0

    def _learn(self, x: Tensor, y: Tensor) -> Tensor:
        if len(self.projection) == 0:
            self.projection = self._directions(x.shape[1], self.n_features).to(x)
        return super()._learn(x, y)

    def _remove(self, labels: Tensor) -> None:
        super()._remove(labels)
        if len(self.counts) == 0:
            self.projection = self.projection.new_zeros(0)

    def _solve(self) -> Tensor:
        # The Gram matrix is the scatter plus a term of low rank from the means. Woodbury's identity
        # adds that term afterwards, which keeps the largest eigenvalues out of the float32 solve.
        divided = self._divide_means(self._add_ridge)
        inverse_counts = torch.diag(1 / self.counts.clamp(min=1).double())
        return torch.linalg.solve(inverse_counts + divided @ self.means.T, divided)

    def _add_ridge(self, scatter: Tensor) -> None:
        total = scatter.diagonal().sum() + self.counts.double() @ self.means.square().sum(1)
        length = float(total) / self.n_samples_seen or 1.0
        if self.ridge is None:
            self._chosen = {"ridge": self._cross_validate(scatter)}
        scatter.diagonal().add_(length * (self.ridge or self._chosen["ridge"]))

    def _cross_validate(self, scatter: Tensor) -> float:
        """The ridge with the least estimated held-out error, on the first features alone."""
        n, means = self.n_samples_seen, self.means[:, :_PILOT]
        sums = self.counts[:, None] * means
        values, vectors = torch.linalg.eigh(scatter[:_PILOT, :_PILOT] + means.T @ sums)
        values, energy = values.clamp(min=0), (sums @ vectors).square().sum(0)
        ridges = torch.logspace(-4, 2, 25).to(values)
        penalties = ridges[:, None] * (float(values.sum()) / n or 1.0)
        residual = n - (energy * (values + 2 * penalties) / (values + penalties) ** 2).sum(1)
        freedom = n - (values / (values + penalties)).sum(1)
        # After `forget` the scatter may have a higher rank than the samples that are left.
        usable = (freedom > 0) & (residual > 0) | (ridges == ridges[-1])
        return float(ridges[(residual / freedom**2).where(usable, torch.inf).argmin()])
