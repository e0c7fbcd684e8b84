"""What all gatings have in common."""

from abc import ABC, abstractmethod

from torch import Tensor

from avalanche_gln.models._gating.router import Layout, Router


class Gating:
    """How a neuron maps a context to one of its regions.

    A gating holds settings only, so one object can serve many networks. To write your own,
    subclass `CustomGating`.
    """

    def _examples(self) -> Tensor | None:
        """Samples to be prepared as contexts and handed back in the layout."""
        return None

    def _keeps_samples(self) -> bool:
        """Whether its prototypes are samples of the data."""
        return self._examples() is not None


class NeuronGating(Gating, ABC):
    """A gating that gives every neuron of every class gates of its own."""

    @abstractmethod
    def _router(self, layout: Layout) -> Router:
        """Gates that have seen nothing and hold next to no memory."""
