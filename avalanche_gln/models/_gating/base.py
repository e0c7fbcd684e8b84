"""What all gatings have in common."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from avalanche_gln.models._learner import Blueprint, Learner


class Gating(ABC):
    """How a neuron maps a context to one of its regions.

    A gating holds settings only, so one object can serve many networks. To write your own,
    subclass `CustomGating`.
    """

    _layers: ClassVar[tuple[int, ...]] = (100, 25, 1)
    _lr: ClassVar[float] = 0.01
    _standardize: ClassVar[str] = "online"
    _max_memory: ClassVar[int | None] = None
    _splits_by_class: ClassVar[bool] = True
    #: What to change when the model does not fit in memory.
    _advice: ClassVar[str] = "use fewer regions or smaller layers"

    @abstractmethod
    def _build(self, blueprint: Blueprint) -> Learner:
        """A learner that has seen nothing and holds next to no memory."""

    def _examples(self) -> Tensor | None:
        """Samples to be prepared as contexts and handed back in the blueprint."""
        return None

    def _check_layers(self, layers: tuple[int, ...]) -> None:
        if layers[-1] != 1:
            raise ValueError(f"layers must end in 1, each class's output neuron, not {layers}.")
