"""The gated strategies (Veness et al., 2021; Munari, 2022), and this project's AdaptivePGLN."""

import difflib
import inspect
import warnings
from typing import Any, Literal

from avalanche.benchmarks.scenarios.online import OnlineCLExperience
from torch import Tensor

from avalanche_gln import models
from avalanche_gln.strategies._template import GLNStrategy


class GLN(GLNStrategy):
    """A Gated Linear Network whose neurons choose their weights by random hyperplanes.

    Args:
        n_hyperplanes: hyperplanes per neuron, which make ``2 ** n_hyperplanes`` regions.
        **options: those of :class:`GatedLinearNetwork` (``n_classes``, ``layers``, ``lr``,
            ``standardize``, ``statistics_from``, ``saturation``, ``features``, ``seed``,
            ``max_memory``, ``backend``) and of :class:`GLNStrategy` (``shuffle``,
            ``train_mb_size``, ``train_epochs``, ``eval_mb_size``, ``device``, ``plugins``,
            ``evaluator``, ``eval_every``, ``peval_mode``).

    Example:
        >>> from avalanche_gln.streams import split_digits
        >>> benchmark = split_digits()
        >>> strategy = GLN(lr=0.1, seed=0, evaluator=None)
        >>> _ = strategy.train(benchmark.train_stream)
        >>> strategy.model.n_samples_seen
        1347
    """

    def __init__(self, n_hyperplanes: int = 6, **options: Any) -> None:
        gating = models.HalfspaceGating(n_hyperplanes=n_hyperplanes)
        super().__init__(**_with_network(self, gating, options))


class ProtoGLN(GLNStrategy):
    """A Gated Linear Network whose neurons choose their weights by the nearest fixed prototype.

    Args:
        n_prototypes: prototypes, and so regions, per neuron.
        prototypes: samples ``[samples, ...]`` to draw them from; by default they are random.
            Samples of later experiences make the result an upper bound.
        **options: as for :class:`GLN`.
    """

    def __init__(
        self, n_prototypes: int = 64, prototypes: Tensor | None = None, **options: Any
    ) -> None:
        gating = models.PrototypeGating(n_prototypes=n_prototypes, prototypes=prototypes)
        super().__init__(**_with_network(self, gating, options))


class GrowPGLN(GLNStrategy):
    """A Gated Linear Network whose neurons keep each unfamiliar sample as a new prototype.

    Args:
        threshold: the distance from a neuron's nearest prototype at which a sample becomes one.
            ``"auto"`` is the mean distance between the first samples.
        dropout: the chance that a hidden neuron sits out a training sample.
        prune: after each experience, remove the regions that learned a single sample.
        **options: as for :class:`GLN`.
    """

    def __init__(
        self,
        threshold: float | Literal["auto"] = "auto",
        dropout: float = 0.5,
        prune: bool = False,
        **options: Any,
    ) -> None:
        if not isinstance(prune, bool):
            raise ValueError(f"prune must be True or False, not {prune!r}.")
        gating = models.GrowingGating(threshold=threshold, dropout=dropout)
        super().__init__(**_with_network(self, gating, options))
        self.prune = prune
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

    Args:
        max_memory: the most that the network's state may take, in bytes or as in ``"512MiB"``.
        **options: as for :class:`GLN`.
    """

    def __init__(self, max_memory: int | str = "1GiB", **options: Any) -> None:
        options["max_memory"] = max_memory
        super().__init__(**_with_network(self, models.AdaptiveGating(), options))


def _with_network(
    strategy: GLNStrategy, gating: models.Gating, options: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of ``GLNStrategy``, with the network's own options turned into ``model``."""
    network = set(inspect.signature(models.GatedLinearNetwork).parameters) - {"gating"}
    loop = set(inspect.signature(GLNStrategy).parameters) - {"model"}
    for name in sorted(options.keys() - network - loop):
        own = set(inspect.signature(type(strategy)).parameters) - {"options"}
        hint = "".join(
            f" Did you mean {match!r}?"
            for match in difflib.get_close_matches(name, network | loop | own, n=1)
        )
        if name in ("model", "optimizer", "criterion"):
            hint = " It builds its own network, which learns without an optimizer."
        raise TypeError(f"{type(strategy).__name__} has no argument {name!r}.{hint}")
    model = models.GatedLinearNetwork(gating, **{k: v for k, v in options.items() if k in network})
    return {"model": model} | {k: v for k, v in options.items() if k in loop}
