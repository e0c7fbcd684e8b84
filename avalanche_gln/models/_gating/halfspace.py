"""Halfspace gating (Veness et al. 2021)."""

from dataclasses import dataclass

import numpy as np

from avalanche_gln._common.checks import whole_number
from avalanche_gln.models._arrays import Array, State, Table, pad, padded_width
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._gating.on_device import DeviceRows
from avalanche_gln.models._gating.sketch import BLOCK, Query, Sketch
from avalanche_gln.models._kernels.gates import sides_of_hyperplanes
from avalanche_gln.models._learner import Batch, Blueprint, Learner
from avalanche_gln.models._one_against_all import OneAgainstAll
from avalanche_gln.models._router import Router
from avalanche_gln.models._state import take

_OFFSET_DEVIATION = 0.05


@dataclass(frozen=True)
class HalfspaceGating(Gating):
    """A region is the bits ``a · z > b`` of a neuron's random hyperplanes.

    The normals are ``a ~ N(0, I)`` and the offsets ``b ~ N(0, 0.05²)``.

    Args:
        n_hyperplanes: Hyperplanes in each neuron, which has ``2 ** n_hyperplanes`` regions.
    """

    n_hyperplanes: int = 6

    _advice = "use fewer hyperplanes (each one doubles the regions) or smaller layers"

    def __post_init__(self) -> None:
        checked = whole_number("n_hyperplanes", self.n_hyperplanes, 1, 30)
        object.__setattr__(self, "n_hyperplanes", checked)

    def _build(self, blueprint: Blueprint) -> Learner:
        return OneAgainstAll(blueprint, _HalfspaceRouter(blueprint, self.n_hyperplanes))


class _HalfspaceRouter(Router):
    """A hyperplane is the row ``(a, -b)``, so its product with a padded context is the margin."""

    def __init__(self, blueprint: Blueprint, n_bits: int) -> None:
        super().__init__(blueprint)
        width = padded_width(self.width)
        self._n_bits = n_bits
        self._hyperplanes = Table(width, np.float32)
        self._copy = (
            Sketch(np.zeros(width), distances=False)
            if blueprint.device is None
            else DeviceRows(width, blueprint.device)
        )
        self._row_bytes = 4 * width + self._copy.row_bytes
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
        self._copy.append(rows)

    def route(self, batch: Batch) -> Array:
        if isinstance(self._copy, DeviceRows):
            return self._copy.sides(batch.contexts, self._n_bits)

        hyperplanes, query = self._hyperplanes.values, Query(self._copy, batch.contexts)
        regions = np.empty((len(hyperplanes) // self._n_bits, len(batch)), np.int32)

        def decide(samples: slice, first_row: int, scores: Array) -> None:
            estimates = (samples.start, samples.stop, first_row, scores, query.errors)
            sides_of_hyperplanes(*estimates, batch.contexts, hyperplanes, regions)

        query.scan(decide, BLOCK - BLOCK % self._n_bits)
        return regions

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
