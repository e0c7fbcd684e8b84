"""Gating by fixed prototypes (Munari 2022, section 4.2)."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from avalanche_gln._common.checks import whole_number
from avalanche_gln.models._data.arrays import Array, State, Table, pad
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.inputs import as_rows, as_tensor
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._gating.base import NeuronGating
from avalanche_gln.models._gating.router import Layout, Router
from avalanche_gln.models._search.base import Members, Routes

_DEVIATION = 0.05


@dataclass(frozen=True, eq=False)
class PrototypeGating(NeuronGating):
    """A region is the nearest of a neuron's fixed prototypes.

    Args:
        n_prototypes: Prototypes in each neuron.
        prototypes: Samples ``[samples, ...]`` of the context, from which each neuron draws its
            own. They are standardised as contexts are. Samples of future tasks make the result an
            upper bound. By default prototypes are drawn from ``N(0, 0.05² I)``.
    """

    n_prototypes: int = 64
    prototypes: Tensor | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        checked = whole_number("n_prototypes", self.n_prototypes, 1, 2**30)
        object.__setattr__(self, "n_prototypes", checked)
        if self.prototypes is not None:
            samples = as_tensor("prototypes", self.prototypes)
            if samples.ndim < 2 or len(samples) < checked:
                raise ValueError(
                    f"prototypes must be [samples, ...] with at least n_prototypes={checked} "
                    f"samples, not shape {list(samples.shape)}."
                )
            as_rows("prototypes", samples)
            # A view would follow later changes, and carry all of its base into a saved file.
            object.__setattr__(self, "prototypes", samples.to("cpu", copy=True))

    def _examples(self) -> Tensor | None:
        return self.prototypes

    def _router(self, layout: Layout) -> Router:
        return _PrototypeRouter(layout, self.n_prototypes)


class _PrototypeRouter(Router):
    """A drawn prototype's id is its place in the user's samples; a random one's is serial."""

    def __init__(self, layout: Layout, n_prototypes: int) -> None:
        super().__init__(layout)
        self._examples = layout.examples
        self._pool, self._members = layout.pool(), Table(n_prototypes, np.int32)
        self.capacity = n_prototypes

    def bytes_for_classes(self, count: int) -> int:
        n_members = n_rows = count * self.per_class * self.capacity
        if self._examples is not None:
            n_rows = min(n_members, len(self._examples) - len(self._pool))
        return n_rows * self._pool.row_bytes + 4 * n_members

    def add_class(self, label: int) -> None:
        random, count = self.generator(label), self.per_class * self.capacity
        if self._examples is None:
            ids = label * count + np.arange(count)
            members = len(self._pool) + np.arange(count)
            values = random.standard_normal((count, self.width), np.float32)
            values *= _DEVIATION
            self._pool.append(ids, pad(values))
        else:
            shape = (len(self._examples), self.capacity)
            ids = np.stack([random.choice(*shape, replace=False) for _ in range(self.per_class)])
            new = np.setdiff1d(ids, self._pool.ids)
            self._pool.append(new, self.layout.as_contexts(self._examples[new]))
            order = np.argsort(self._pool.ids)
            members = order[np.searchsorted(self._pool.ids, ids, sorter=order)]
        self._members.append(self.per_class)[:] = members.reshape(self.per_class, -1)

    def route(self, batch: Batch) -> Routes:
        members = self._members.values
        sizes = np.full(len(members), self.capacity, np.int32)
        return self._pool.route(batch, Members(members, sizes, disjoint=self._examples is None))

    def distance_to_data(self, batch: Batch) -> Array | None:
        return None if self._examples is None else self._pool.distance(batch) / self.layout.unit

    def class_state(self, head: int) -> State:
        return {"members": self._pool.ids[self._members.values[self.neurons_of(head)]]}

    def shared_state(self) -> State:
        return self._pool.state()

    def restore(self, shared: State, classes: dict[int, State]) -> None:
        shape = (self.per_class, self.capacity)
        ids = np.array([take(own, "members", np.int64, *shape) for own in classes.values()])
        members = self._pool.restore(shared, ids.reshape(-1, self.capacity).astype(np.int64))
        in_order = np.array_equal(members.ravel(), np.arange(members.size))
        require(members.min(initial=0) >= 0, "prototypes are missing")
        require(in_order or self._examples is not None, "its prototypes were drawn from data")
        self._members.replace(members)

    @property
    def nbytes(self) -> int:
        return len(self._pool) * self._pool.row_bytes + self._members.values.nbytes

    @property
    def n_prototypes(self) -> int:
        return len(self._pool)
