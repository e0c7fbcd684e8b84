"""A rival of the gated networks that also learns in one pass and without gradients."""

from typing import Any

from avalanche_gln.models import RandomFeatureClassifier
from avalanche_gln.strategies._template import GLNStrategy


class RandomFeatureLDA(GLNStrategy):
    """Streaming linear discriminant analysis on fixed random Fourier features, as in RanDumb.

    ``n_features``, ``width``, ``shrinkage`` and ``seed`` are those of
    :class:`~avalanche_gln.models.RandomFeatureClassifier`; ``options`` are those of
    :class:`GLNStrategy`. Each evaluation that follows training costs one linear solve.
    """

    def __init__(
        self,
        n_features: int = 2000,
        width: float = 0.7,
        shrinkage: float = 0.001,
        *,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        model: Any = RandomFeatureClassifier(n_features, width, shrinkage, seed=seed)
        super().__init__(model=model, **options)
