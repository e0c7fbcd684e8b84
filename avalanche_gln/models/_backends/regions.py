"""The record of every region: its visits, and where its weights are."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from avalanche_gln.models._backends.weights import PIECE, WeightRows
from avalanche_gln.models._data.arrays import Array, State, Table, compact_rows, pad, padded_width
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._kernels.neurons import NO_ROW, count_new_rows

_BYTES_PER_ENTRY = 12


class Regions:
    """Tables ``[neurons, capacity]`` over all classes and layers, and each layer's rows.

    A region gets its row when it is first needed. With ``spares_first_rows``, one in the first
    layer makes do with a step until its second visit.
    """

    def __init__(
        self,
        input_width: int,
        layers: tuple[int, ...],
        weight_rows: Callable[[int], WeightRows],
        spares_first_rows: bool,
    ) -> None:
        self.spares_first_rows = spares_first_rows
        self.per_class = sum(layers)
        self.layers = [
            slice(end - n, end) for n, end in zip(layers, accumulate(layers), strict=True)
        ]
        self.widths = [input_width, *layers[:-1]]
        self.weights = [weight_rows(padded_width(width)) for width in self.widths]
        self._tables = Table(0, np.int32, NO_ROW), Table(0, np.int32), Table(0, np.float32)
        self._fills = NO_ROW, 0, 0
        self._row_bytes = np.repeat([4 * rows.width for rows in self.weights], layers)
        self._rowless_visits = np.zeros(self.per_class, np.int32)
        self._rowless_visits[self.layers[0]] = spares_first_rows

    @property
    def slots(self) -> Array:
        """Each region's row in its layer's weights, or ``NO_ROW``."""
        return self._tables[0].values

    @property
    def visits(self) -> Array:
        """The samples that each region has trained on."""
        return self._tables[1].values

    @property
    def steps(self) -> Array:
        """The first step of each region that had no row for it."""
        return self._tables[2].values

    @property
    def n_visited(self) -> int:
        """The regions that have trained on a sample."""
        return int(np.count_nonzero(self.visits))

    @property
    def nbytes(self) -> int:
        """The memory held."""
        rows = sum(4 * rows.width * rows.count for rows in self.weights)
        return rows + _BYTES_PER_ENTRY * self.steps.size

    def count_rows(self, routes: Any, capacity: int) -> Array:
        """The rows ``[classes, neurons]`` that learning on the backend's ``routes`` will need."""
        needed = np.empty(len(routes), np.int64)
        tables = (routes, self.slots, self.visits, self._rowless_visits, needed)
        in_parallel(
            count_new_rows,
            len(routes),
            30 * routes.size,
            *tables,
            scratch=lambda: (np.zeros(capacity, np.int32), np.empty(routes.shape[1], np.int32)),
        )
        return needed.reshape(-1, self.per_class)

    def bytes_for(self, needed: Array, capacity: int) -> int:
        """What growing to ``len(needed)`` classes, ``capacity`` and ``needed`` more rows adds."""
        entries = needed.size * capacity - self.steps.size
        rows = int(needed.sum(axis=0) @ self._row_bytes) if np.count_nonzero(needed) else 0
        return rows + _BYTES_PER_ENTRY * entries

    def extend(self, n_classes: int, capacity: int) -> None:
        """Make room in the tables."""
        if self.steps.shape == (n_classes * self.per_class, capacity):
            return
        for table in self._tables:
            table.widen(capacity)
            table.append(n_classes * self.per_class - len(table.values))

    def set_aside(self, layer: int, needed: Array) -> Array:
        """Add a layer's ``needed`` rows; return each neuron's first slot ``[classes, size]``."""
        counts, rows = needed[:, self.layers[layer]], self.weights[layer]
        first_slots = rows.count + counts.cumsum().reshape(counts.shape) - counts
        rows.resize(rows.count + int(counts.sum()))
        return first_slots

    def keep(self, keep: Array, capacity: int) -> None:
        """Keep the regions marked in ``keep``, in order, and free the rest."""
        for table, fill in zip(self._tables, self._fills, strict=True):
            table.replace(compact_rows(table.values, keep, capacity, fill))
        for layer, rows in zip(self.layers, self.weights, strict=True):
            slots = self.slots.reshape(-1, self.per_class, capacity)[:, layer]
            slots[slots != NO_ROW] = rows.keep(slots[slots != NO_ROW])

    def class_state(self, head: int) -> State:
        """One class's tables without unvisited columns at the end, and its rows in their order."""
        own = slice(head * self.per_class, (head + 1) * self.per_class)
        used = np.flatnonzero(self.visits[own].any(axis=0)).max(initial=-1) + 1
        slots = self.slots[own, :used]
        steps = np.where(slots == NO_ROW, self.steps[own, :used], np.float32(0))
        state = {"visits": self.visits[own, :used].copy(), "has_row": slots != NO_ROW}
        state["steps"] = steps[self.layers[0]]
        for index, (layer, rows) in enumerate(zip(self.layers, self.weights, strict=True)):
            wanted = slots[layer][slots[layer] != NO_ROW]
            weights = np.empty((len(wanted), self.widths[index] + 1), np.float32)
            for start in range(0, len(wanted), PIECE):
                piece = slice(start, start + PIECE)
                weights[piece] = rows.read(wanted[piece])[:, : weights.shape[1]]
            state[f"weights.{index}"] = weights
        return state

    def restore_class(self, head: int, state: State) -> None:
        """The inverse of `class_state`, into tables that have room."""
        own = slice(head * self.per_class, (head + 1) * self.per_class)
        visits = take(state, "visits", np.int32, self.per_class, None)
        has_row, used = take(state, "has_row", np.bool_, *visits.shape), visits.shape[1]
        require(used <= self.slots.shape[1], "its neurons have more regions")
        require((visits >= has_row).all(), "a region has weights but no visits")
        self.visits[own, :used] = visits
        first = self.layers[0]
        self.steps[own][first, :used] = take(state, "steps", np.float32, first.stop, used)
        for index, layer in enumerate(self.layers):
            shape = (int(has_row[layer].sum()), self.widths[index] + 1)
            weights = take(state, f"weights.{index}", np.float32, *shape)
            self.slots[own][layer, :used][has_row[layer]] = self.add_rows(index, weights)

    def add_rows(self, layer: int, weights: Array) -> Array:
        """Store ``weights`` ``[rows, width + 1]``, with the bias last, and return their slots."""
        rows = self.weights[layer]
        slots = rows.count + np.arange(len(weights))
        rows.resize(rows.count + len(weights))
        for start in range(0, len(weights), PIECE):
            piece = weights[start : start + PIECE]
            rows.write(slots[start : start + PIECE], pad(piece[:, :-1], bias=piece[:, -1]))
        return slots
