"""ISYANA's two controls: the same layers and the same scaling, but one factor for all neurons."""

from typing import Any

from avalanche_gln._common.checks import real_number
from avalanche_gln._neurons.hooks import OnePass
from avalanche_gln._neurons.layers import HiddenLayers, LayerList
from avalanche_gln._neurons.steps import StepScaler
from avalanche_gln.strategies._experiences import OrdinaryStepPlugin, starts_task


class _UniformRatePlugin(OrdinaryStepPlugin):
    def __init__(self, a: float = 1.0, *, layers: LayerList | None = None) -> None:
        super().__init__()
        self.a = real_number("a", a)
        self._layers = HiddenLayers(layers)
        self._scaler = StepScaler()
        self._hooks: OnePass | None = None
        self._task_number = 0

    @property
    def factor(self) -> float:
        """What the hidden weights' steps are multiplied by in the latest task."""
        return self.a

    def before_training_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self._layers.check(strategy.model)
        if starts_task(strategy.experience):
            self._task_number += 1
            self._layers.stale = True

    def before_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self._layers.stale:
            self._hooks = OnePass(strategy.model)
            self._layers.survey(strategy.model, self._hooks)

    def after_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self._hooks is not None:
            self._hooks.close()
            self._hooks = None
            self._layers.conclude(strategy.model)

    def before_update(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        layers = self._layers.modules(strategy.model)
        factors = {name: layer.weight.new_tensor(self.factor) for name, layer in layers.items()}
        self._scaler.before_step(layers, factors, strategy.optimizer)

    def after_update(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self._scaler.after_step()


class ConstantRatePlugin(_UniformRatePlugin):
    """Multiplies the step of every hidden layer's weights by ``a``.

    Args:
        a: the factor. To control for ISYANA, use the mean of its factors.
        layers: the hidden layers, as names or modules. None finds them.
    """


class FallingRatePlugin(_UniformRatePlugin):
    """Multiplies the step of every hidden layer's weights by ``a / task ** power``.

    Tasks are the experiences in the order of training, counted from 1.

    Args:
        a: the factor in the first task.
        power: how quickly the factor falls.
        layers: the hidden layers, as names or modules. None finds them.
    """

    def __init__(
        self, a: float = 1.0, power: float = 1.0, *, layers: LayerList | None = None
    ) -> None:
        super().__init__(a, layers=layers)
        self.power = real_number("power", power, zero=True)

    @property
    def factor(self) -> float:
        """What the hidden weights' steps are multiplied by in the latest task."""
        return self.a * max(self._task_number, 1) ** -self.power
