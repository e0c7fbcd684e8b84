"""The one interface through which gates consult their hyperplanes and prototypes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.batch import Batch

#: Each neuron's region for each sample, int32 ``[neurons, batch]``, wherever it was found.
Routes = Array | Tensor
#: Rows whose scores stay in cache until they are used.
BLOCK = 768


@dataclass(frozen=True)
class Members:
    """Which rows are each neuron's prototypes: ``rows[neuron, :sizes[neuron]]``."""

    rows: Array
    sizes: Array
    #: Whether the lists are all the stored rows in order, so that they can be searched in blocks.
    disjoint: bool = False

    @property
    def neurons_per_block(self) -> int:
        """The neurons to search at once."""
        return -(-BLOCK // self.rows.shape[1]) if self.disjoint else len(self.rows)

    def neurons_at(self, first_row: int) -> slice:
        """The neurons of the block that starts at a stored row."""
        first = first_row // self.rows.shape[1]
        return slice(first, first + self.neurons_per_block)

    def block(self, n_stored: int) -> int:
        """The stored rows to search at once."""
        return self.neurons_per_block * self.rows.shape[1] if self.disjoint else n_stored


class Search(ABC):
    """A copy of padded rows in a form that is quick to search. Its answers are those of float64.

    The caller keeps the rows themselves, and passes them as ``exact`` to settle near ties.
    """

    #: The memory that the copy of one row takes.
    row_bytes: int

    @abstractmethod
    def append(self, rows: Array) -> None:
        """Add ``rows`` ``[rows, padded width]``."""

    @abstractmethod
    def sides(self, contexts: Array, exact: Array, n_bits: int) -> Routes:
        """The regions ``[neurons, batch]``, when each neuron has ``n_bits`` rows as hyperplanes."""

    @abstractmethod
    def nearest(
        self, batch: Batch, exact: Array, members: Members, regions: Array
    ) -> tuple[Array, Array]:
        """Write each neuron's nearest member, the earliest of equals, except over ``NO_REGION``.

        Returns:
            The squared distances ``[neurons, batch]`` (-inf over ``NO_REGION``, inf for a neuron
            without members) and the `bounds` ``[3, batch]`` on their error. With a metric, they
            are of use for ranking only.
        """

    def route(self, batch: Batch, exact: Array, members: Members) -> Routes:
        """Each neuron's nearest member, for callers that need no distances."""
        regions = np.zeros((len(members.rows), len(batch)), np.int32)
        self.nearest(batch, exact, members, regions)
        return regions
