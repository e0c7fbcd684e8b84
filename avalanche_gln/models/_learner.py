"""What the network asks of the part that learns, and what it gives that part."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch

from avalanche_gln.models._arrays import Array, State


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build a learner, once the first batch has shown the widths."""

    input_width: int
    context_width: int
    context_is_input: bool
    layers: tuple[int, ...]
    lr: float
    recover: bool
    seed: int
    max_memory: int | None
    #: Where the PyTorch path runs; ``None`` selects the compiled path.
    device: torch.device | None
    #: Whether contexts come raw, with the standardisation in `Batch.metric`.
    scaled_distances: bool
    #: Prepares raw samples ``[samples, width]`` as contexts are, at the start of learning.
    as_contexts: Callable[[Array], Array]
    #: Samples that the gating was given to draw prototypes from.
    examples: Array | None


@dataclass(frozen=True)
class Batch:
    """Standardised, padded samples ``[batch, width]``, and their place in the stream."""

    inputs: Array
    contexts: Array
    #: Each sample's scale for each feature of a distance, or no columns for none.
    metric: Array
    first_sample: int

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice) -> "Batch":
        arrays = (self.inputs[rows], self.contexts[rows], self.metric[rows])
        return Batch(*arrays, self.first_sample + rows.start)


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

    def complaint(self, n_samples: int) -> str | None:
        """A warning for the user, if the first ``n_samples`` show a setting to be far off."""
        return None
