"""ISYANA for Avalanche (Mao, Weng, Pratama and Yapp, 2021)."""

from collections.abc import Sequence
from typing import Any

import torch
from avalanche.core import SupervisedPlugin
from avalanche.training.plugins.evaluation import default_evaluator
from avalanche.training.templates import SupervisedTemplate
from torch import Tensor, nn

from avalanche_gln._common.checks import whole_number
from avalanche_gln._neurons.layers import LayerList
from avalanche_gln._neurons.targets import marked_classes
from avalanche_gln.isyana import RateController
from avalanche_gln.strategies._checked import CheckedTemplate
from avalanche_gln.strategies._experiences import (
    OrdinaryStepPlugin,
    batch_tasks,
    ends_task,
    own_values,
    starts_task,
)
from avalanche_gln.strategies._isyana_logging import log_capacity, log_factors, log_similarity
from avalanche_gln.strategies._template import Evaluator, arguments_for


class ISYANAPlugin(OrdinaryStepPlugin):
    """Gives neurons, or directions, their own learning rates, in any strategy with an optimizer.

    The arguments are those of :class:`avalanche_gln.isyana.RateController`, which is kept as
    ``controller``. With ``boundaries="none"`` the plugin reads neither the experience nor task
    labels. With a ``TensorboardLogger``, the factors, the capacity used and the task similarity
    are logged after each experience.

    Args:
        log_every: also log the factors every so many training iterations.
    """

    def __init__(
        self,
        rule: str = "published",
        *,
        a: float = 1.0,
        b: float | None = None,
        c: float = -0.1,
        similarity: bool | None = None,
        layers: LayerList | None = None,
        seed: int = 0,
        boundaries: str = "given",
        window: int = 1000,
        boost: float = 10.0,
        rank: int = 256,
        log_every: int | None = None,
    ) -> None:
        super().__init__()
        self.controller = RateController(**arguments_for(RateController, locals()))
        self.log_every = None if log_every is None else whole_number("log_every", log_every, 1)
        self._own: dict[str, list[int] | None] = {}

    def state_dict(self) -> dict[str, Any]:
        """The controller's state."""
        return self.controller.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the controller's state."""
        self.controller.load_state_dict(state)

    def before_training_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.controller.check(strategy.model)
        if self.controller.boundaries == "none":
            return
        if starts_task(strategy.experience):
            self._end_task(strategy)
        # Only a plugin such as Replay brings in samples that are not the experience's own.
        per_neuron = self.controller.config["rule"] != "directional"
        for attribute in ("targets", "targets_task_labels") if per_neuron else ():
            own = own_values(strategy.experience, attribute)
            if own is not None and not starts_task(strategy.experience):
                own = sorted({*own, *(self._own.get(attribute) or [])})
            self._own[attribute] = own

    def before_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.controller.watch(strategy.model)

    def after_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        controller, before = self.controller, self.controller.n_experiences
        tasks = batch_tasks(strategy) if controller.boundaries == "given" else None
        current = self._current(strategy.mb_y, tasks)
        controller.observe(
            strategy.mb_x, strategy.mb_y, strategy.mb_output, tasks=tasks, current=current
        )
        if controller.n_experiences > before:
            for log in (log_factors, log_similarity, log_capacity):
                log(strategy, controller)

    def before_update(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.controller.before_step(strategy.model, strategy.optimizer)

    def after_update(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.controller.after_step()
        if self.log_every and strategy.clock.train_iterations % self.log_every == 0:
            log_factors(strategy, self.controller)

    def after_training_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self.controller.boundaries == "given" and ends_task(strategy.experience):
            self._end_task(strategy)

    def _end_task(self, strategy: Any) -> None:
        controller, before = self.controller, self.controller.n_experiences
        # Per-neuron factors are logged as they were used, and those of directions as they will be.
        if per_neuron := bool(controller.relevance):
            log_factors(strategy, controller)
            log_similarity(strategy, controller)
        controller.end_experience()
        if controller.n_experiences > before:
            log_capacity(strategy, controller)
            if not per_neuron:
                log_factors(strategy, controller)

    def _current(self, y: Tensor, tasks: Tensor | None) -> Tensor | None:
        """Which samples have a label and a task of this experience; None if all do."""
        current = None
        for values, attribute in ((y, "targets"), (tasks, "targets_task_labels")):
            own = self._own.get(attribute)
            if own is None or not isinstance(values, Tensor):
                continue
            if values.shape[1:] in ((), (1,)):
                if {*values.flatten().tolist()} <= {*own}:
                    continue
                matches = torch.isin(values.flatten(), values.new_tensor(own))
            elif values.ndim == 2:
                columns = torch.arange(values.shape[1], device=values.device)
                foreign = ~torch.isin(columns, columns.new_tensor(own))
                matches = ~(marked_classes(values) & foreign).any(dim=1)
            else:
                continue
            current = matches if current is None else current & matches
        return current


class ISYANA(CheckedTemplate):
    """``Naive`` with an :class:`ISYANAPlugin`, in the shape of Avalanche's ``EWC``.

    It takes the plugin's arguments and Avalanche's usual ones: ``train_mb_size``,
    ``train_epochs``, ``eval_mb_size``, ``device``, ``evaluator``, ``eval_every`` and so on.
    """

    def __init__(
        self,
        *,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        criterion: Any = None,
        rule: str = "published",
        a: float = 1.0,
        b: float | None = None,
        c: float = -0.1,
        similarity: bool | None = None,
        layers: LayerList | None = None,
        seed: int = 0,
        boundaries: str = "given",
        window: int = 1000,
        boost: float = 10.0,
        rank: int = 256,
        log_every: int | None = None,
        plugins: Sequence[SupervisedPlugin] | None = None,
        train_mb_size: int = 1,
        train_epochs: int = 1,
        eval_mb_size: int | None = 1,
        device: str | torch.device = "cpu",
        evaluator: Evaluator = default_evaluator,
        eval_every: int = -1,
        peval_mode: str = "epoch",
        **base_kwargs: Any,
    ) -> None:
        if any(isinstance(plugin, ISYANAPlugin) for plugin in plugins or []):
            raise ValueError("ISYANA brings its own ISYANAPlugin; another would scale steps twice.")
        plugin = ISYANAPlugin(**arguments_for(ISYANAPlugin, locals()))
        plugin.controller.check(model)
        criterion = nn.CrossEntropyLoss() if criterion is None else criterion
        plugins = [*(plugins or []), plugin]
        super().__init__(**arguments_for(SupervisedTemplate, locals()), **base_kwargs)

    @property
    def controller(self) -> RateController:
        """The plugin's controller, with the factors and the task similarity."""
        return next(p.controller for p in self.plugins if isinstance(p, ISYANAPlugin))
