"""The router of `GrowingGating`: each neuron's list of prototypes, and how a batch extends it."""

import numpy as np

from avalanche_gln.models._data.arrays import Array, State, Table, compact_rows
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import nest, require, section, take
from avalanche_gln.models._gating.router import Layout, Plan, Router
from avalanche_gln.models._gating.threshold import MeanDistance
from avalanche_gln.models._kernels.growth import drop, grow, mark_far
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._search.base import Members, Routes
from avalanche_gln.models._search.pool import NO_MEMBER
from avalanche_gln.models._search.sketch import Query, Sketch, centre_of

_NOBODY = np.zeros(0, np.int64)


def _capacity_for(sizes: Array) -> int:
    """A power of two, so that tables are seldom widened, and alike however they got there."""
    return 1 << (int(sizes.max(initial=1)) - 1).bit_length()


class GrowingRouter(Router):
    """A prototype's id is the number of the sample that it was."""

    def __init__(self, layout: Layout, threshold: float | None, dropout: float) -> None:
        super().__init__(layout)
        self.dropout, self.capacity = dropout, 1
        self.pool, self.members = layout.pool(), Table(1, np.int32, NO_MEMBER)
        self.sizes = np.zeros(0, np.int32)
        self._classes: list[int] = []
        self._fixed, self._mean = threshold, MeanDistance(self.pool.rows.copy())

    @property
    def is_automatic(self) -> bool:
        """Whether the threshold comes from the data."""
        return self._fixed is None

    @property
    def threshold(self) -> float:
        """The threshold in force, in the user's units."""
        return (self._fixed or self._mean.value) / self.layout.unit

    def bytes_for_classes(self, count: int) -> int:
        lists = 4 * (count * self.per_class * (self.capacity_after_one() + 1))
        widening = 4 * len(self.sizes) * (self.capacity_after_one() - self.capacity)
        return lists + widening + 2 * self.pool.row_bytes

    def capacity_after_one(self) -> int:
        return _capacity_for(self.sizes + 1)

    def add_class(self, label: int) -> None:
        self._classes.append(label)
        self.members.append(self.per_class)
        self.sizes = np.pad(self.sizes, (0, self.per_class))

    def route(self, batch: Batch) -> Routes:
        return self.pool.route(batch, Members(self.members.values, self.sizes))

    def distance_to_data(self, batch: Batch) -> Array:
        return self.pool.distance(batch) / self.layout.unit

    def plan(self, batch: Batch) -> Plan:
        if self._fixed is None:
            thresholds, mean = self._mean.advance(batch.contexts)
        else:
            thresholds, mean = np.full(len(batch), self._fixed), self._mean
        regions, neurons, samples = self._grow(batch, thresholds)
        if len(samples) == 0 and mean is self._mean:
            return Plan(regions, self.capacity)
        founders, rows = np.unique(samples, return_inverse=True)
        sizes = self.sizes + np.bincount(neurons, minlength=len(self.sizes)).astype(np.int32)
        capacity = _capacity_for(sizes)

        def commit() -> None:
            self.members.widen(capacity)
            self.members.values[neurons, regions[neurons, samples]] = len(self.pool) + rows
            if len(founders):
                self.pool.append(batch.first_sample + founders, batch.contexts[founders])
            self.sizes, self.capacity, self._mean = sizes, capacity, mean

        extra = len(founders) * self.pool.row_bytes + 4 * len(sizes) * (capacity - self.capacity)
        extra += mean.samples.nbytes - self._mean.samples.nbytes
        return Plan(regions, capacity, extra, commit)

    def _grow(self, batch: Batch, thresholds: Array) -> tuple[Array, Array, Array]:
        """The regions, and the neuron and sample of every prototype that the batch adds."""
        regions = np.empty((len(self.sizes), len(batch)), np.int32)
        by_class = regions.reshape(-1, self.per_class, len(batch))
        classes = np.array(self._classes, np.int64)
        draws = (self.layout.seed, classes, batch.first_sample, self.dropout)
        in_parallel(drop, len(classes), 10 * regions.size, *draws, by_class)
        estimates, bounds = self.pool.nearest(
            batch, Members(self.members.values, self.sizes), regions
        )

        # Only a sample that is far from some neuron's old prototypes can become a new one.
        may_found, scratch = np.empty(len(batch), np.bool_), np.empty(len(batch), np.float32)
        if not mark_far(estimates, bounds, thresholds, scratch, may_found):
            return regions, _NOBODY, _NOBODY
        candidates = Sketch(centre_of(batch.contexts), distances=True)
        candidates.append(batch.contexts[may_found])
        query = Query(candidates, batch.contexts)

        founded = np.empty((len(regions), len(batch) + 1), np.int32)
        samples = (batch.contexts, thresholds, np.maximum(bounds, query.distance_bounds))
        old = (self.pool.rows, self.members.values, self.sizes, estimates)
        new = (np.cumsum(may_found) - 1, query.squared_distances())
        in_parallel(grow, len(regions), 100 * regions.size, *samples, *old, *new, regions, founded)
        counts = founded[:, 0]
        neurons, places = np.nonzero(np.arange(counts.max()) < counts[:, None])
        return regions, neurons, founded[neurons, places + 1].astype(np.int64)

    def keep(self, keep: Array) -> None:
        """Keep the regions marked in ``keep`` ``[neurons, capacity]``, and their prototypes."""
        keep = keep & (self.members.values != NO_MEMBER)
        self.sizes = keep.sum(axis=1, dtype=np.int32)
        self.capacity = _capacity_for(self.sizes)
        members = compact_rows(self.members.values, keep, self.capacity, NO_MEMBER)
        present = members != NO_MEMBER
        used, members[present] = np.unique(members[present], return_inverse=True)
        self.members.replace(members)
        self.pool.keep(used)

    def class_state(self, head: int) -> State:
        own = self.neurons_of(head)
        members = self.members.values[own, : self.sizes[own].max()]
        return {"members": np.where(members == NO_MEMBER, NO_MEMBER, self.pool.ids[members])}

    def shared_state(self) -> State:
        return self.pool.state() | nest("threshold", self._mean.state(self.width))

    def restore(self, shared: State, classes: dict[int, State]) -> None:
        lists = [take(own, "members", np.int64, self.per_class, None) for own in classes.values()]
        self._classes = list(classes)
        self.capacity = _capacity_for(np.array([ids.shape[1] for ids in lists]))
        member_ids = np.full((len(lists) * self.per_class, self.capacity), NO_MEMBER, np.int64)
        for head, ids in enumerate(lists):
            member_ids[self.neurons_of(head), : ids.shape[1]] = ids
        present = member_ids != NO_MEMBER
        require((present[:, 1:] <= present[:, :-1]).all(), "a list of prototypes has gaps")
        self.sizes = present.sum(axis=1, dtype=np.int32)
        self.members.replace(self.pool.restore(shared, member_ids))
        self._mean = MeanDistance.restore(section("threshold", shared), self.width)

    @property
    def nbytes(self) -> int:
        lists = self.members.values.nbytes + self.sizes.nbytes
        return len(self.pool) * self.pool.row_bytes + lists + self._mean.samples.nbytes

    @property
    def n_prototypes(self) -> int:
        return len(self.pool)
