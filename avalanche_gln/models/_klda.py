"""Kernel linear discriminant analysis (Momeni, Mazumder and Liu, 2025)."""

from torch import Tensor, nn

from avalanche_gln._common.checks import real_number
from avalanche_gln.models._random_features import RandomFeatureClassifier


class KLDAClassifier(RandomFeatureClassifier):
    """A `RandomFeatureClassifier` with KLDA's size and wide kernel, for pretrained embeddings.

    The published method regularises by a pseudo-inverse. This one shrinks the covariance instead,
    which needs a Cholesky factorisation and no eigendecomposition.

    Args:
        gamma: fixes the kernel at ``exp(-gamma * distance ** 2)``, as the paper does for each
            encoder. None scales it to the data by ``width``.

    The other arguments are those of `RandomFeatureClassifier`.
    """

    _HYPERPARAMETERS = (*RandomFeatureClassifier._HYPERPARAMETERS, "gamma")

    def __init__(
        self,
        n_features: int = 5000,
        width: float = 1.0,
        shrinkage: float = 0.03,
        *,
        gamma: float | None = None,
        seed: int | None = None,
        features: nn.Module | None = None,
    ) -> None:
        super().__init__(n_features, width, shrinkage, seed=seed, features=features)
        self.gamma = None if gamma is None else real_number("gamma", gamma)

    def _deviation(self, first: Tensor) -> float:
        return super()._deviation(first) if self.gamma is None else (2 * self.gamma) ** -0.5
