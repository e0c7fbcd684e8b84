"""Prototypes, each kept once however many neurons use it, and the search for the nearest."""

import numpy as np

from avalanche_gln.models._arrays import Array, State, Table, pad, padded_width
from avalanche_gln.models._gating.on_device import DeviceRows
from avalanche_gln.models._gating.sketch import BLOCK, FLOAT32_ERROR, FLOAT64_ERROR, Query, Sketch
from avalanche_gln.models._kernels.gates import MEMO, NO_REGION, nearest_members
from avalanche_gln.models._kernels.simd import LANES
from avalanche_gln.models._learner import Batch, Blueprint
from avalanche_gln.models._state import require, take

#: Pads the list of a neuron that has fewer prototypes than others.
NO_MEMBER = -1
_PIECE = 8192


class Pool:
    """Padded prototypes, each with an id that is the same in every process and every run."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, width = blueprint, padded_width(blueprint.context_width)
        self._rows, self._ids = Table(width, np.float32), Table(1, np.int64)
        self._index(np.zeros((1, width), np.float32))
        self.row_bytes = 4 * width + 8 + self._copy.row_bytes

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows(self) -> Array:
        """``[prototypes, padded width]``."""
        return self._rows.values

    @property
    def ids(self) -> Array:
        """``[prototypes]``."""
        return self._ids.values[:, 0]

    def append(self, ids: Array, rows: Array) -> None:
        """Add prototypes after the others."""
        self._rows.append(len(rows))[:] = rows
        self._ids.append(len(rows))[:, 0] = ids
        self._until_index -= len(rows)
        if self._until_index < 0:
            self._index(self.rows)
        else:
            self._copy.append(self._lift(rows))

    def refresh(self, indices: Array) -> None:
        """Take note that these ``rows`` have been changed. For the compiled path only."""
        assert isinstance(self._copy, Sketch)
        self._copy.assign(indices, self.rows[indices])

    def remove(self, indices: Array) -> None:
        """Remove some prototypes, as `Table.remove` does. For the compiled path only."""
        assert isinstance(self._copy, Sketch)
        for table in (self._rows, self._ids, self._copy):
            table.remove(indices)

    def keep(self, indices: Array) -> None:
        """Drop all prototypes but these."""
        self._rows.replace(self.rows[indices])
        self._ids.replace(self._ids.values[indices])
        self._index(self.rows)

    def _index(self, typical: Array) -> None:
        """Make the copy that is searched, centred on the ``typical`` rows."""
        typical = typical[:: 1 + len(typical) // _PIECE]
        self.origin = typical.mean(axis=0, dtype=np.float64)
        self._until_index = len(self)  # By then the data may have moved away from the origin.
        self._copy: Sketch | DeviceRows
        if self._blueprint.device is not None:
            self._copy = DeviceRows(len(self.origin), self._blueprint.device)
        elif self._blueprint.scaled_distances:
            self._unit = typical.std(axis=0, dtype=np.float64) + 1
            self._copy = Sketch(np.zeros(2 * len(self.origin)), distances=False)
        else:
            self._copy = Sketch(self.origin, distances=True)
        self._copy.append(self._lift(self.rows))

    def _lift(self, rows: Array) -> Array:
        """With scales ``s``, ``|s (z - p)|²`` is linear in ``(p, p²)``: one product still does."""
        if isinstance(self._copy, DeviceRows) or self._copy.distances:
            return rows
        lifted = np.empty((len(rows), 2, rows.shape[1]), np.float32)
        for start in range(0, len(rows), _PIECE):
            centred = (rows[start : start + _PIECE] - self.origin) / self._unit
            lifted[start : start + _PIECE] = np.stack([centred, centred**2], axis=1)
        return lifted.reshape(len(rows), 2 * rows.shape[1])

    def query(self, contexts: Array, metric: Array | None = None) -> Query:
        """The contexts, ready to be scored against every prototype. For the compiled path only."""
        assert isinstance(self._copy, Sketch)
        if metric is None or self._copy.distances:
            return Query(self._copy, contexts)
        centred = (contexts - self.origin) / self._unit
        weights = np.square(metric * self._unit)
        query = Query(self._copy, np.hstack([-2 * weights * centred, weights], dtype=np.float32))
        query.errors += FLOAT64_ERROR * (weights * centred**2).sum(axis=1)
        return query

    def nearest(
        self, batch: Batch, members: Array, sizes: Array, regions: Array, *, disjoint: bool = False
    ) -> tuple[Array, Array]:
        """Write each neuron's nearest prototype in ``regions``, except over ``NO_REGION``.

        Args:
            members: ``[neurons, capacity]``, each neuron's rows of the pool.
            sizes: ``[neurons]``, how many it has.
            regions: ``[neurons, batch]``.
            disjoint: The members are the pool's rows in order, so it can be searched in blocks.

        Returns:
            The squared distances ``[neurons, batch]`` (-inf over ``NO_REGION``, inf for a neuron
            without prototypes) and a bound on their error ``[batch]``. With a metric, they are
            of use for ranking only.
        """
        capacity = members.shape[1]
        if len(self) == 0:
            unknown = np.where(regions == NO_REGION, np.float32(-np.inf), np.float32(np.inf))
            return unknown, np.zeros(len(batch))
        per_block = -(-BLOCK // capacity) if disjoint else len(members)
        block = per_block * capacity if disjoint else len(self)
        distances = np.full(regions.shape, -np.inf, np.float32)

        def neurons_at(first_row: int) -> slice:
            return slice(first_row // capacity, first_row // capacity + per_block)

        if isinstance(self._copy, DeviceRows):
            for first in range(0, len(self), block):
                some, rows = neurons_at(first), slice(first, first + block)
                found, least, errors = self._copy.nearest(
                    rows, members[some], batch.contexts, batch.metric
                )
                wanted = regions[some] != NO_REGION
                np.copyto(regions[some], found, where=wanted)
                np.copyto(distances[some], least, where=wanted)
            largest = distances.max(axis=0, initial=0, where=distances < np.inf)
            return distances, errors + FLOAT32_ERROR * largest + np.finfo(np.float32).tiny

        query = self.query(batch.contexts, batch.metric)

        def decide(samples: slice, first_row: int, scores: Array) -> None:
            some = neurons_at(first_row)
            estimates = (samples.start, samples.stop, first_row, scores, query.errors)
            lists = (self.rows, members[some], sizes[some])
            outputs = (regions[some], distances[some], np.empty((LANES, MEMO, 2)))
            nearest_members(*estimates, batch.contexts, batch.metric, *lists, *outputs)

        query.scan(decide, block)
        if not batch.metric.size:
            distances += query.squares.astype(np.float32)
        return distances, query.distance_errors

    def state(self) -> State:
        """The prototypes in order of id."""
        order = np.argsort(self.ids)
        width = self._blueprint.context_width
        return {"prototype_ids": self.ids[order], "prototypes": self.rows[order, :width]}

    def restore(self, state: State, member_ids: Array) -> Array:
        """Take on the prototypes that ``member_ids`` name, and return their rows in its shape."""
        ids = take(state, "prototype_ids", np.int64, None)
        values = take(state, "prototypes", np.float32, len(ids), self._blueprint.context_width)
        used = np.unique(member_ids[member_ids != NO_MEMBER])
        require((np.diff(ids) > 0).all() and np.isin(used, ids).all(), "prototypes are missing")
        if len(used):
            self.append(used, pad(values if len(used) == len(ids) else values[np.isin(ids, used)]))
        rows = np.where(member_ids == NO_MEMBER, NO_MEMBER, np.searchsorted(used, member_ids))
        return rows.astype(np.int32)
