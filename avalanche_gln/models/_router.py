"""The learned side of a gating: from contexts to each neuron's region."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from avalanche_gln.models._arrays import Array, State
from avalanche_gln.models._learner import Batch, Blueprint


@dataclass(frozen=True)
class Plan:
    """How a batch will be routed in training. Nothing changes until ``commit`` is called."""

    regions: Array  #: int32 ``[neurons, batch]``.
    capacity: int  #: No neuron will have more regions than this.
    extra_bytes: int = 0
    commit: Callable[[], None] = lambda: None


class Router(ABC):
    """The gates of all neurons, class after class in the order in which these were added."""

    #: Regions that the tables must have room for in each neuron.
    capacity: int
    dropout = 0.0

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.width = blueprint.context_width
        self.per_class = sum(blueprint.layers)

    def generator(self, label: int) -> np.random.Generator:
        """Random numbers for a class's gates: the same whenever and wherever the class appears."""
        return np.random.default_rng([self.blueprint.seed, label])

    def neurons_of(self, head: int) -> slice:
        """The neurons of the ``head``-th class that was added."""
        return slice(head * self.per_class, (head + 1) * self.per_class)

    @abstractmethod
    def bytes_for_classes(self, count: int) -> int:
        """The most that adding ``count`` classes and routing one sample adds to `nbytes`."""

    def capacity_after_one(self) -> int:
        """The largest that `capacity` can be after one more sample."""
        return self.capacity

    def rehearse(self, batch: Batch, new_classes: list[int]) -> None:
        """Raise now, while nothing has changed, whatever routing with these classes would."""
        return None

    @abstractmethod
    def add_class(self, label: int) -> None:
        """Give a new class its gates."""

    @abstractmethod
    def route(self, batch: Batch) -> Array:
        """The regions in evaluation: int32 ``[neurons, batch]``."""

    def plan(self, batch: Batch) -> Plan:
        """The regions in training."""
        return Plan(self.route(batch), self.capacity)

    @abstractmethod
    def class_state(self, head: int) -> State:
        """A copy of one class's gates."""

    def shared_state(self) -> State:
        """A copy of what the classes share."""
        return {}

    @abstractmethod
    def restore(self, shared: State, classes: dict[int, State]) -> None:
        """Take on what `shared_state` and `class_state` gave. The router is new."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory held."""

    @property
    def n_prototypes(self) -> int:
        """Distinct prototypes held."""
        return 0
