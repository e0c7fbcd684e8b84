"""The adaptive network's prototypes: means of samples of one class, which merge to stay few."""

from collections.abc import Callable
from typing import cast

import numpy as np

from avalanche_gln.models._data.arrays import Array, State, Table, aligned, pad, padded_width
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._gating.router import Layout
from avalanche_gln.models._kernels import neighbours
from avalanche_gln.models._kernels.local_fit import merge_rows
from avalanche_gln.models._kernels.neighbours import NO_NEIGHBOUR
from avalanche_gln.models._kernels.simd import LANES
from avalanche_gln.models._search.sketch import Query, Sketch
from avalanche_gln.models._search.sketched import SketchSearch

#: Of each prototype: its class's column, the samples in it, and the last known cost of merging it.
_FACTS = np.dtype([("head", np.int64), ("mass", np.float64), ("cost", np.float64)])
#: Prototypes whose cost of merging is worked out at once.
_REVIEWED = 128
#: A prototype's cheapest partner is sought among this many nearest of its class.
_CLASSMATES = 16


class LabelledPool:
    """Prototypes of contexts, each with its mean input if that is something else."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._pool, self._facts = layout, layout.pool(), Table(1, _FACTS)
        width = 0 if layout.context_is_input else padded_width(layout.input_width)
        self._inputs = Table(width, np.float32)
        self.row_bytes = self._pool.row_bytes + _FACTS.itemsize + 4 * width

    def __len__(self) -> int:
        return len(self._pool)

    @property
    def inputs(self) -> Array:
        """``[prototypes, padded width]``."""
        return self._pool.rows if self._layout.context_is_input else self._inputs.values

    @property
    def heads(self) -> Array:
        """The column of each prototype's class."""
        return self._facts.values["head"][:, 0]

    @property
    def masses(self) -> Array:
        """The number of samples that each prototype is the mean of."""
        return self._facts.values["mass"][:, 0]

    @property
    def _costs(self) -> Array:
        return self._facts.values["cost"][:, 0]

    @property
    def _sketch(self) -> Sketch:
        return cast(SketchSearch, self._pool.search).sketch

    def append(self, ids: Array, contexts: Array, inputs: Array, heads: Array) -> None:
        """Add a prototype for each sample."""
        self._pool.append(ids, contexts)
        added = self._inputs.append(len(ids))
        added[:] = inputs[:, : added.shape[1]]
        facts = self._facts.append(len(ids))
        facts["head"], facts["mass"] = heads[:, None], 1

    def nearest(self, contexts: Array, k: int) -> Array:
        """The rows ``[batch, k]`` of the nearest prototypes, nearest first."""
        return self._search(contexts, k)[0]

    def admit(self, batch: Batch, heads: Array, k: int) -> tuple[Array, Array]:
        """Add the samples, and search for each among the prototypes that came before it.

        Returns:
            The ``k`` nearest ``[batch, k]``, and the nearest of those that has its class.
        """
        first, every = len(self), np.arange(len(batch))
        self.append(batch.first_sample + every, batch.contexts, batch.inputs, heads)
        rows, distances = self._search(batch.contexts, k, neighbours.hide_later_rows, first)
        alike = (rows != NO_NEIGHBOUR) & (self.heads[rows] == heads[:, None])
        costs = self._merging_costs(first + every, rows, distances)
        known = alike.any(axis=1)
        self._costs[first:] = np.where(known, costs.min(axis=1, where=alike, initial=np.inf), 0)
        return rows, np.where(known, rows[every, alike.argmax(axis=1)], NO_NEIGHBOUR)

    def _search(
        self, contexts: Array, k: int, hide: Callable[..., None] | None = None, *what: object
    ) -> tuple[Array, Array]:
        query = Query(self._sketch, contexts)
        rows, distances = np.empty((len(contexts), k), np.int64), np.empty((len(contexts), k))

        def decide(samples: slice, _: int, scores: Array) -> None:
            tile = (samples.start, samples.stop, scores)
            if hide is not None:
                hide(*tile, *what)
            points, scratch = (contexts, self._pool.rows), aligned((neighbours.GROUPS + k, LANES))
            neighbours.nearest_rows(*tile, query.errors, *points, scratch, rows, distances)

        query.scan(decide)
        return rows, distances

    def _merging_costs(self, rows: Array, partners: Array, squared_distances: Array) -> Array:
        """Ward's criterion: what merging with each of ``partners`` adds to the squared error."""
        a, b = self.masses[rows, None], self.masses[partners]
        return squared_distances * a * b / (a + b)

    def merge(self, sources: Array, targets: Array) -> None:
        """Merge each source into its target, in order. No target may be a source."""
        if not self._layout.context_is_input:
            merge_rows(sources, targets, self.masses.copy(), self._inputs.values)
        merge_rows(sources, targets, self.masses, self._pool.rows)
        self._sketch.assign(moved := np.unique(targets), self._pool.rows[moved])
        self._remove(sources)

    def _remove(self, rows: Array) -> None:
        for table in (self._pool, self._sketch, self._facts, self._inputs):
            table.remove(rows)

    def shrink(self, size: int) -> None:
        """Merge the cheapest pairs of a class until ``size`` prototypes are left.

        When every class is down to one prototype, the oldest go.
        """
        while (excess := len(self) - size) > 0:
            if np.isinf(self._costs).all():
                self._remove(np.argsort(self._pool.ids)[:excess])
            else:
                self._merge_cheapest(excess)

    def _merge_cheapest(self, most: int) -> None:
        # Merging the cheapest pair never makes another merge cheaper, so a remembered cost is a
        # lower bound, and only the lowest need to be worked out again.
        count = min(_REVIEWED, len(self))
        bound = np.partition(self._costs, count - 1)[count - 1]
        rows = np.flatnonzero(self._costs <= bound)
        rows = rows[np.argsort(self._costs[rows], kind="stable")[:count]]
        hide = (neighbours.hide_other_classes, rows, self.heads.copy())
        classmates, distances = self._search(self._pool.rows[rows], _CLASSMATES, *hide)
        options = self._merging_costs(rows, classmates, distances)
        partners = classmates[np.arange(count), options.argmin(axis=1)]
        costs = self._costs[rows] = options.min(axis=1)

        pairs: dict[int, int] = {}
        taken = {NO_NEIGHBOUR}
        for index in np.argsort(costs, kind="stable")[: min(most, count // 2 + 1)]:
            source, target = int(rows[index]), int(partners[index])
            # A merge moves its target and so spoils other costs, unless the two are duplicates.
            target_is_still = target not in (pairs if costs[index] == 0 else taken)
            if costs[index] <= bound and source not in taken and target_is_still:
                pairs[source] = target
                taken.update((source, target))
        sources, targets = np.array([list(pairs), list(pairs.values())], np.int64)
        self._costs[targets] = self._costs[sources]
        self.merge(sources, targets)

    def state(self) -> State:
        """A copy, in the pool's own order."""
        state = {
            "prototype_ids": self._pool.ids.copy(),
            "prototypes": self._pool.rows[:, : self._layout.context_width].copy(),
            "heads": self.heads.copy(),
            "masses": self.masses.copy(),
            "costs": np.where(np.isinf(self._costs), -1, self._costs),
        }
        if not self._layout.context_is_input:
            state["inputs"] = self.inputs[:, : self._layout.input_width].copy()
        return state

    def restore(self, state: State, n_heads: int) -> None:
        """The inverse of `state`."""
        ids = take(state, "prototype_ids", np.int64, None)
        count, plan = len(ids), self._layout
        inputs = contexts = pad(take(state, "prototypes", np.float32, count, plan.context_width))
        if not plan.context_is_input:
            inputs = pad(take(state, "inputs", np.float32, count, plan.input_width))
        heads = take(state, "heads", np.int64, count)
        masses, costs = (take(state, name, np.float64, count) for name in ("masses", "costs"))
        require(count and 0 <= heads.min() <= heads.max() < n_heads, "a prototype has no class")
        require(masses.min() >= 1, "a prototype has no samples")
        self.append(ids, contexts, inputs, heads)
        self.masses[:], self._costs[:] = masses, np.where(costs < 0, np.inf, costs)
