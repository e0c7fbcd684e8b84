"""The gated strategies (Veness et al., 2021; Munari, 2022), and this project's AdaptivePGLN."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import torch
from avalanche.benchmarks.scenarios.online import OnlineCLExperience
from avalanche.training.plugins.evaluation import default_evaluator
from numpy.typing import ArrayLike
from torch import Tensor, nn

from avalanche_gln import models
from avalanche_gln._common.checks import flag
from avalanche_gln.strategies._template import Evaluator, GLNStrategy, arguments_for


class GLN(GLNStrategy):
    """A Gated Linear Network whose neurons choose their weights by random hyperplanes.

    The keyword arguments are those of `GatedLinearNetwork` and of `GLNStrategy`.

    Args:
        n_hyperplanes: hyperplanes per neuron, which make ``2 ** n_hyperplanes`` regions.

    Example:
        >>> from avalanche_gln.streams import split_digits
        >>> benchmark = split_digits()
        >>> strategy = GLN(lr=0.1, seed=0, evaluator=None)
        >>> _ = strategy.train(benchmark.train_stream)
        >>> strategy.model.n_samples_seen
        1347
    """

    def __init__(
        self,
        n_hyperplanes: int = 6,
        *,
        n_classes: int | None = None,
        layers: Sequence[int] | None = None,
        lr: float | None = None,
        standardize: str | None = None,
        statistics_from: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
        scale: float | str | None = None,
        saturation: str = "skip",
        features: nn.Module | None = None,
        seed: int | None = None,
        max_memory: int | str | None = None,
        backend: str = "auto",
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
        gating = models.HalfspaceGating(n_hyperplanes=n_hyperplanes)
        super().__init__(**_with_network(gating, locals()))


class ProtoGLN(GLNStrategy):
    """A Gated Linear Network whose neurons choose their weights by the nearest fixed prototype.

    The keyword arguments are those of `GatedLinearNetwork` and of `GLNStrategy`.

    Args:
        n_prototypes: prototypes, and so regions, per neuron.
        prototypes: samples ``[samples, ...]`` to draw them from; by default they are random.
            Samples of later experiences make the result an upper bound.
    """

    def __init__(
        self,
        n_prototypes: int = 64,
        prototypes: Tensor | None = None,
        *,
        n_classes: int | None = None,
        layers: Sequence[int] | None = None,
        lr: float | None = None,
        standardize: str | None = None,
        statistics_from: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
        scale: float | str | None = None,
        saturation: str = "skip",
        features: nn.Module | None = None,
        seed: int | None = None,
        max_memory: int | str | None = None,
        backend: str = "auto",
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
        gating = models.PrototypeGating(n_prototypes=n_prototypes, prototypes=prototypes)
        super().__init__(**_with_network(gating, locals()))


class GrowPGLN(GLNStrategy):
    """A Gated Linear Network whose neurons keep each unfamiliar sample as a new prototype.

    The keyword arguments are those of `GatedLinearNetwork` and of `GLNStrategy`.

    Args:
        threshold: the distance from a neuron's nearest prototype at which a sample becomes one.
            ``"auto"`` is the mean distance between the first samples.
        dropout: the chance that a hidden neuron sits out a training sample.
        prune: after each experience, remove the regions that learned a single sample.
    """

    def __init__(
        self,
        threshold: float | Literal["auto"] = "auto",
        dropout: float = 0.5,
        prune: bool = False,
        *,
        n_classes: int | None = None,
        layers: Sequence[int] | None = None,
        lr: float | None = None,
        standardize: str | None = None,
        statistics_from: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
        scale: float | str | None = None,
        saturation: str = "skip",
        features: nn.Module | None = None,
        seed: int | None = None,
        max_memory: int | str | None = None,
        backend: str = "auto",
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
        gating = models.GrowingGating(threshold=threshold, dropout=dropout)
        super().__init__(**_with_network(gating, locals()))
        self.prune = flag("prune", prune)
        self._prune_due = False
        self._pieces_seen = 0

    def _before_training_exp(self, **kwargs: Any) -> None:
        self._prune_due = self.prune and self._ends_a_task(self.experience)
        super()._before_training_exp(**kwargs)

    def _after_training_epoch(self, **kwargs: Any) -> None:
        # Ahead of the hooks, so that the last periodic evaluation sees the pruned network.
        if self.clock.train_exp_epochs + 1 == self.train_epochs:
            self._prune_if_due()
        super()._after_training_epoch(**kwargs)

    def _after_training_exp(self, **kwargs: Any) -> None:
        self._prune_if_due()  # Early stopping skips the last epoch.
        super()._after_training_exp(**kwargs)

    def _prune_if_due(self) -> None:
        if self._prune_due:
            self.model.prune()
            self._prune_due = False

    def _ends_a_task(self, experience: Any) -> bool:
        if not isinstance(experience, OnlineCLExperience):
            return True
        if not experience.access_task_boundaries:
            warnings.warn(
                "prune=True has no effect on an online stream that hides its task boundaries: "
                "pruning every few samples would remove each region before it could learn. "
                "Pass access_task_boundaries=True, or call strategy.model.prune() yourself.",
                stacklevel=2,
            )
            return False
        # Avalanche's is_last_subexp is never true when the size divides the task's length.
        self._pieces_seen = 1 if experience.is_first_subexp else self._pieces_seen + 1
        return experience.is_last_subexp or self._pieces_seen == experience.sub_stream_length


class AdaptivePGLN(GLNStrategy):
    """A gated network for class-incremental learning in bounded memory, with nothing to tune.

    The keyword arguments are those of `GatedLinearNetwork` and of `GLNStrategy`.

    Args:
        max_memory: the most that the network's state may take, in bytes or as in ``"512MiB"``.
        half_life: for streams that drift, the samples after which an old one counts about half.
    """

    def __init__(
        self,
        max_memory: int | str = "1GiB",
        half_life: float | None = None,
        *,
        n_classes: int | None = None,
        layers: Sequence[int] | None = None,
        lr: float | None = None,
        standardize: str | None = None,
        statistics_from: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
        scale: float | str | None = None,
        saturation: str = "skip",
        features: nn.Module | None = None,
        seed: int | None = None,
        backend: str = "auto",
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
        super().__init__(**_with_network(models.AdaptiveGating(half_life), locals()))


def _with_network(gating: models.Gating, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `GLNStrategy`, with the network's own turned into ``model``."""
    own = arguments_for(models.GatedLinearNetwork, arguments | {"gating": gating})
    return arguments_for(GLNStrategy, arguments) | {"model": models.GatedLinearNetwork(**own)}
