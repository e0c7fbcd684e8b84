"""A rival of the gated networks that also learns in one pass and without gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from avalanche.training.plugins.evaluation import default_evaluator
from torch import nn

from avalanche_gln.models import RandomFeatureClassifier
from avalanche_gln.strategies._template import Evaluator, GLNStrategy, arguments_for


class RandomFeatureLDA(GLNStrategy):
    """Streaming linear discriminant analysis on fixed random Fourier features, as in RanDumb.

    The arguments are those of `RandomFeatureClassifier` and of `GLNStrategy`.
    Each evaluation that follows training costs one linear solve.
    """

    def __init__(
        self,
        n_features: int = 2000,
        width: float = 0.7,
        shrinkage: float = 0.001,
        *,
        seed: int | None = None,
        features: nn.Module | None = None,
        shuffle: bool = True,
        train_mb_size: int = 1024,
        train_epochs: int = 1,
        eval_mb_size: int | None = 1024,
        device: str | torch.device = "cpu",
        plugins: Sequence[Any] | None = None,
        evaluator: Evaluator = default_evaluator,
        eval_every: int = -1,
        peval_mode: str = "epoch",
    ) -> None:
        model = RandomFeatureClassifier(n_features, width, shrinkage, seed=seed, features=features)
        super().__init__(**arguments_for(GLNStrategy, locals()))
