"""What the network asks of the part that learns, and what it gives that part."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.batch import Batch


@dataclass(frozen=True)
class Training:
    """The settings that concern learning and not the gates."""

    lr: float
    recover: bool
    max_memory: int | None


class Linear(NamedTuple):
    """A logit as ``weights · input + bias``: ``[batch, width]`` and ``[batch]``."""

    weights: Array
    bias: Array

    def before(self, centre: Array, scale: Array) -> "Linear":
        """The same function of ``x``, where the input is ``(x - centre) * scale``."""
        weights = self.weights * scale
        return Linear(weights, self.bias - weights @ centre)


class Recalled(NamedTuple):
    """The fields of a `SampleExplanation` that the learner knows."""

    positions: Array
    labels: Array
    weights: Array
    samples: Array
    rest: Array

    def before(self, centre: Array, scale: Array) -> "Recalled":
        """With samples of ``x``, where the input is ``(x - centre) * scale``."""
        return self._replace(samples=(self.samples / scale + centre).astype(self.samples.dtype))


class Learner(ABC):
    """Gates and weights. Logits are ``[batch, len(classes)]``, in the order of ``classes``."""

    classes: list[int]

    @abstractmethod
    def learn(
        self, batch: Batch, labels: Array, new_classes: list[int], reserve: Callable[[int], None]
    ) -> Array:
        """Update on each sample in order, and return the logits from before each update.

        ``new_classes`` come only with a batch of one. Before it changes anything, the learner calls
        ``reserve`` exactly once with the bytes it will add; that call may raise.
        """

    @abstractmethod
    def predict(self, batch: Batch) -> Array:
        """The logits, changing nothing."""

    @abstractmethod
    def state(self) -> State:
        """A copy of all that was learned, in a form that does not depend on batching."""

    @abstractmethod
    def state_without(self, labels: set[int]) -> State:
        """The `state` but for these classes. It changes nothing."""

    @abstractmethod
    def novelty(self, batch: Batch) -> Array:
        """Each context's distance ``[batch]`` from the stored samples, if the gating has any."""

    @abstractmethod
    def explain(self, batch: Batch, heads: Array) -> Linear | Recalled:
        """What each sample's logit in the column ``heads`` ``[batch]`` is made of."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take on a copy of ``state``. The learner is new."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory held between batches."""

    @property
    @abstractmethod
    def n_regions(self) -> int:
        """Regions that have learned from a sample."""

    @property
    @abstractmethod
    def n_prototypes(self) -> int:
        """Distinct prototypes held."""

    def prune(self, max_count: int) -> int:
        """Remove the regions that learned from at most ``max_count`` samples; say how many."""
        raise NotImplementedError

    @property
    def chosen(self) -> dict[str, float]:
        """The values of the settings that were left to the data."""
        return {}

    def warning(self, n_samples: int) -> str | None:
        """A warning for the user, if the first ``n_samples`` show a setting to be far off."""
        return None
