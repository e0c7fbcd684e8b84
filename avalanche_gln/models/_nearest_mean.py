"""The nearest class mean, which on frozen features is also known as SimpleCIL."""

import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import one_of
from avalanche_gln.models._closed_form import ClosedFormClassifier, discriminants


class NearestMeanClassifier(ClosedFormClassifier):
    """Gives a sample to the class whose mean is nearest.

    Args:
        distance: ``"cosine"`` or ``"euclidean"``.
        seed: only strategies use it, to shuffle.
        features: a module to run on ``x`` first. The model keeps a frozen copy.

    Example:
        >>> classifier = NearestMeanClassifier()
        >>> _ = classifier.learn(torch.eye(2), [0, 1])
        >>> classifier(torch.tensor([[1.0, 3]])).argmax(1).tolist()
        [1]
    """

    _HYPERPARAMETERS = ("distance",)

    def __init__(
        self,
        distance: str = "cosine",
        *,
        seed: int | None = None,
        features: nn.Module | None = None,
    ) -> None:
        super().__init__(0, seed, features)
        self.distance = one_of("distance", distance, ("cosine", "euclidean"))

    @property
    def _sharpness(self) -> float:
        return 30.0 if self.distance == "cosine" else 1.0

    def _solve(self) -> Tensor:
        return nn.functional.normalize(self.means) if self.distance == "cosine" else self.means

    def _scores(self, features: Tensor, weights: Tensor) -> Tensor:
        if self.distance == "cosine":
            return nn.functional.normalize(features.to(torch.float64)) @ weights.T
        return discriminants(features, weights, weights)
