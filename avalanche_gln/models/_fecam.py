"""FeCAM (Goswami et al., 2023): a Mahalanobis distance of its own for each class."""

import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import flag, real_number
from avalanche_gln.models._closed_form import ClosedFormClassifier, require_memory
from avalanche_gln.models._learners import triangle


class FeCAMClassifier(ClosedFormClassifier):
    """Keeps each class's covariance, and measures by its shrunk correlation matrix.

    The state takes about ``2 * width ** 2`` bytes a class, and predicting twice that again.

    Args:
        shrinkage: the multiple of the mean variance that is added to each variance, and of the
            mean covariance to each covariance. Avalanche adds 1 twice over, which makes 3.
        power: Tukey's transform of the inputs, which keeps their signs. The paper takes 0.5 for
            features that follow a ReLU.
        normalize: scale samples and means to unit length before they are compared.
        seed: only strategies use it, to shuffle.
        features: a module to run on ``x`` first. The model keeps a frozen copy.
    """

    _HYPERPARAMETERS = ("shrinkage", "power", "normalize")
    _BY_CLASS = (*ClosedFormClassifier._BY_CLASS, "scatters")

    scatters: Tensor

    def __init__(
        self,
        shrinkage: float = 3.0,
        power: float = 1.0,
        normalize: bool = True,
        *,
        seed: int | None = None,
        features: nn.Module | None = None,
    ) -> None:
        super().__init__(0, seed, features)
        self.shrinkage = real_number("shrinkage", shrinkage)
        self.power = real_number("power", power)
        self.normalize = flag("normalize", normalize)
        self.register_buffer("scatters", torch.zeros(0, 0, dtype=torch.float32))

    def embed(self, x: Tensor) -> Tensor:
        """Tukey's transform of ``[batch, width]`` rows."""
        return x.sign() * x.abs() ** self.power

    @property
    def _sharpness(self) -> float:
        return 30.0 if self.normalize else 0.5

    def _make_room(self, width: int, n_classes: int) -> None:
        if extra := n_classes - len(self.scatters):
            what = f"A covariance of {width} inputs for each of {n_classes} classes"
            require_memory(what, 8 * n_classes * width**2, self.scatters.device)
            new_columns = triangle.packed_length(width) - self.scatters.shape[1]
            self.scatters = nn.functional.pad(self.scatters, (0, new_columns, 0, extra))
        super()._make_room(width, n_classes)

    def _add_scatter(self, within: Tensor, y: Tensor, between: Tensor, labels: Tensor) -> None:
        for label, shift in zip(labels.tolist(), between.split(1), strict=True):
            rows = torch.cat([within[y == label], shift])
            triangle.add_outer_products(self.scatters[label], rows)

    def _solve(self) -> Tensor:
        """``[classes learned, width, width]``: the Cholesky factor of each correlation matrix."""
        width = self._input_width
        factors = self.scatters.new_empty(len(self.classes), width, width)
        for factor, label in zip(factors, self.classes, strict=True):
            # The scatter will do for the covariance, since a correlation has no scale.
            matrix = triangle.unpack(self.scatters[label], width, torch.float64)
            variance = float(matrix.trace()) / width
            covariance = float(matrix.sum() - matrix.trace()) / max(width * (width - 1), 1)
            matrix += self.shrinkage * covariance
            # The last term keeps a class of one or two samples invertible.
            matrix.diagonal().add_(self.shrinkage * (variance - covariance) + (variance or 1) / 1e6)
            scale = matrix.diagonal().rsqrt()
            factor.copy_(torch.linalg.cholesky(matrix.mul_(scale).mul_(scale[:, None])))
        return factors

    def _scores(self, features: Tensor, weights: Tensor) -> Tensor:
        means = self.means.float()
        if self.normalize:
            features, means = map(nn.functional.normalize, (features, means))
        scores = features.new_zeros(len(features), len(means))
        for factor, label in zip(weights, self.classes, strict=True):
            white = torch.linalg.solve_triangular(factor, (features - means[label]).T, upper=False)
            scores[:, label] = -white.square_().sum(0)
        return scores
