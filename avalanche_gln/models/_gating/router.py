"""The learned side of a gating: from contexts to each neuron's region."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from avalanche_gln.models._backends.base import Backend
from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._search.base import Routes
from avalanche_gln.models._search.pool import Pool


@dataclass(frozen=True)
class Layout:
    """The shape of a network, once the first batch has shown the widths."""

    input_width: int
    context_width: int
    context_is_input: bool
    layers: tuple[int, ...]
    seed: int
    backend: Backend
    #: Whether contexts come raw, with the standardisation in `Batch.metric`.
    scaled_distances: bool
    #: Prepares raw samples ``[samples, width]`` as contexts are, at the start of learning.
    as_contexts: Callable[[Array], Array]
    #: Samples that the gating was given to draw prototypes from.
    examples: Array | None
    #: What a distance of 1, as the user means it, measures between contexts.
    unit: float = 1.0

    def pool(self) -> Pool:
        """An empty pool of prototypes, searched by this network's backend."""
        search = partial(self.backend.prototype_search, scaled=self.scaled_distances)
        return Pool(self.context_width, search)


@dataclass(frozen=True)
class Plan:
    """How a batch will be routed in training. Nothing changes until ``commit`` is called."""

    regions: Routes
    capacity: int  #: No neuron will have more regions than this.
    extra_bytes: int = 0
    commit: Callable[[], None] = lambda: None


class Router(ABC):
    """The gates of all neurons, class after class in the order in which these were added."""

    #: Regions that the tables must have room for in each neuron.
    capacity: int
    dropout = 0.0

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.width = layout.context_width
        self.per_class = sum(layout.layers)

    def generator(self, label: int) -> np.random.Generator:
        """Random numbers for a class's gates: the same whenever and wherever the class appears."""
        return np.random.default_rng([self.layout.seed, label])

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
    def route(self, batch: Batch) -> Routes:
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

    def distance_to_data(self, batch: Batch) -> Array | None:
        """Each context's distance to the nearest prototype, if those are samples of the data."""
        return None

    @property
    def n_prototypes(self) -> int:
        """Distinct prototypes held."""
        return 0
