"""Halfspace gating (Veness et al. 2021)."""

from dataclasses import dataclass

import numpy as np

from avalanche_gln._common.checks import whole_number
from avalanche_gln.models._data.arrays import Array, State, Table, pad, padded_width
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import take
from avalanche_gln.models._gating.base import NeuronGating
from avalanche_gln.models._gating.router import Layout, Router
from avalanche_gln.models._search.base import Routes

_OFFSET_DEVIATION = 0.05


@dataclass(frozen=True)
class HalfspaceGating(NeuronGating):
    """A region is the bits ``a · z > b`` of a neuron's random hyperplanes.

    The normals are ``a ~ N(0, I)`` and the offsets ``b ~ N(0, 0.05²)``.

    Args:
        n_hyperplanes: Hyperplanes in each neuron, which has ``2 ** n_hyperplanes`` regions.
    """

    n_hyperplanes: int = 6

    def __post_init__(self) -> None:
        checked = whole_number("n_hyperplanes", self.n_hyperplanes, 1, 30)
        object.__setattr__(self, "n_hyperplanes", checked)

    def _router(self, layout: Layout) -> Router:
        return _HalfspaceRouter(layout, self.n_hyperplanes)


class _HalfspaceRouter(Router):
    """A hyperplane is the row ``(a, -b)``, so its product with a padded context is the margin."""

    def __init__(self, layout: Layout, n_bits: int) -> None:
        super().__init__(layout)
        width = padded_width(self.width)
        self._n_bits = n_bits
        self._hyperplanes = Table(width, np.float32)
        self._search = layout.backend.hyperplane_search(width)
        self._row_bytes = 4 * width + self._search.row_bytes
        self.capacity = 2**n_bits

    def bytes_for_classes(self, count: int) -> int:
        return count * self.per_class * self._n_bits * self._row_bytes

    def add_class(self, label: int) -> None:
        random, shape = self.generator(label), (self.per_class, self._n_bits)
        normals = random.standard_normal((*shape, self.width), np.float32)
        self._append(normals, _OFFSET_DEVIATION * random.standard_normal(shape, np.float32))

    def _append(self, normals: Array, offsets: Array) -> None:
        rows = pad(normals.reshape(-1, self.width), bias=-offsets.ravel())
        self._hyperplanes.append(len(rows))[:] = rows
        self._search.append(rows)

    def route(self, batch: Batch) -> Routes:
        return self._search.sides(batch.contexts, self._hyperplanes.values, self._n_bits)

    def class_state(self, head: int) -> State:
        rows = self._hyperplanes.values
        own = rows.reshape(-1, self._n_bits, rows.shape[1])[self.neurons_of(head)]
        return {"normals": own[..., : self.width].copy(), "offsets": -own[..., self.width]}

    def restore(self, shared: State, classes: dict[int, State]) -> None:
        shape = (self.per_class, self._n_bits)
        for state in classes.values():
            normals = take(state, "normals", np.float32, *shape, self.width)
            self._append(normals, take(state, "offsets", np.float32, *shape))

    @property
    def nbytes(self) -> int:
        return len(self._hyperplanes.values) * self._row_bytes
