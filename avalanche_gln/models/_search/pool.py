"""Prototypes, each kept once however many neurons use it, and the search for the nearest."""

from collections.abc import Callable

import numpy as np

from avalanche_gln.models._data.arrays import Array, State, Table, pad, padded_width
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._search.base import Members, Routes, Search

#: Pads the list of a neuron that has fewer prototypes than others.
NO_MEMBER = -1
_PIECE = 2048


class Pool:
    """Padded prototypes, each with an id that is the same in every process and every run."""

    def __init__(self, width: int, new_search: Callable[[Array], Search]) -> None:
        self._width, self._new_search = width, new_search
        self._rows, self._ids = Table(padded_width(width), np.float32), Table(1, np.int64)
        self._index(np.zeros((1, padded_width(width)), np.float32))
        self.row_bytes = 4 * padded_width(width) + 8 + self.search.row_bytes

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
            self.search.append(rows)

    def keep(self, indices: Array) -> None:
        """Drop all prototypes but these."""
        self._rows.replace(self.rows[indices])
        self._ids.replace(self._ids.values[indices])
        self._index(self.rows)

    def _index(self, typical: Array) -> None:
        """Make the copy that is searched, centred on the ``typical`` rows."""
        self._until_index = len(self)  # By then the data may have moved away from the centre.
        self.search = self._new_search(typical[:: 1 + len(typical) // _PIECE])
        self.search.append(self.rows)

    def nearest(self, batch: Batch, members: Members, regions: Array) -> tuple[Array, Array]:
        """As `Search.nearest`, also when there is no prototype yet."""
        if len(self):
            return self.search.nearest(batch, self.rows, members, regions)
        unknown = np.where(regions == NO_REGION, np.float32(-np.inf), np.float32(np.inf))
        return unknown, np.zeros((3, len(batch)))

    def route(self, batch: Batch, members: Members) -> Routes:
        """As `Search.route`. A neuron without prototypes gets region 0, which has no weights."""
        if len(self):
            return self.search.route(batch, self.rows, members)
        return np.zeros((len(members.rows), len(batch)), np.int32)

    def distance(self, batch: Batch) -> Array:
        """Each context's distance ``[batch]`` to the nearest prototype; infinite without any."""
        if len(self) == 0:
            return np.full(len(batch), np.inf)
        everyone = Members(
            np.arange(len(self), dtype=np.int32)[None], np.array([len(self)], np.int32)
        )
        nearest = np.zeros((1, len(batch)), np.int32)
        self.search.nearest(batch, self.rows, everyone, nearest)
        offsets = batch.contexts - self.rows[nearest[0]].astype(np.float64)
        return np.linalg.norm(offsets * batch.metric if batch.metric.size else offsets, axis=1)

    def state(self) -> State:
        """The prototypes in order of id."""
        order = np.argsort(self.ids)
        return {"prototype_ids": self.ids[order], "prototypes": self.rows[order, : self._width]}

    def restore(self, state: State, member_ids: Array) -> Array:
        """Take on the prototypes that ``member_ids`` name, and return their rows in its shape."""
        ids = take(state, "prototype_ids", np.int64, None)
        values = take(state, "prototypes", np.float32, len(ids), self._width)
        used = np.unique(member_ids[member_ids != NO_MEMBER])
        require((np.diff(ids) > 0).all() and np.isin(used, ids).all(), "prototypes are missing")
        if len(used):
            # In pieces, because a whole copy would raise the peak of memory by half.
            own, places = self._rows.append(len(used)), np.searchsorted(ids, used)
            for start in range(0, len(used), _PIECE):
                own[start : start + _PIECE] = pad(values[places[start : start + _PIECE]])
            self._ids.append(len(used))[:, 0] = used
            self._index(self.rows)
        rows = np.where(member_ids == NO_MEMBER, NO_MEMBER, np.searchsorted(used, member_ids))
        return rows.astype(np.int32)
