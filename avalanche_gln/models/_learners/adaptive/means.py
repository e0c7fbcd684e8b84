"""The global neuron: linear discriminants from each class's mean and the shared metric."""

import numpy as np

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._kernels.mixing import discriminate, project_mean
from avalanche_gln.models._kernels.simd import LANES
from avalanche_gln.models._learners.adaptive.metric import Lifted, Metric


class ClassMeans:
    """Once the classes outgrow ``room`` bytes, it holds nothing and scores them all alike."""

    _projected: Array

    def __init__(self, metric: Metric, room: int, decay: float) -> None:
        self._metric, self._decay = metric, decay
        rank, width = metric.basis.shape
        self._row_bytes = 4 * (rank + width) + 8
        self._capacity = room // self._row_bytes
        self._hold(np.zeros((0, width), np.float32), np.zeros(0))

    def _hold(self, means: Array, counts: Array) -> None:
        kept = len(counts) if len(counts) <= self._capacity else 0
        self._means, self._counts = means[:kept].copy(), counts[:kept].copy()
        self.measure(self._metric)

    def add_classes(self, known: int, new: int) -> None:
        """Make room for ``new`` classes after those ``known``."""
        if len(self._counts) == known and known + new > self._capacity:
            self.give_up()
        elif len(self._counts) == known:
            self._means, self._projected = (
                np.pad(a, ((0, new), (0, 0))) for a in (self._means, self._projected)
            )
            self._counts = np.pad(self._counts, (0, new))

    def adopt(self, rows: Array, heads: Array, masses: Array, n_heads: int) -> None:
        """Start from ``rows`` that each stand for ``masses`` samples."""
        counts, sums = np.bincount(heads, masses, n_heads), np.zeros((n_heads, rows.shape[1]))
        np.add.at(sums, heads, masses[:, None] * rows)
        self._hold((sums / np.maximum(counts, 1)[:, None]).astype(np.float32), counts)

    def keep(self, stays: Array) -> None:
        """Keep the classes that ``stays`` ``[classes]`` marks."""
        if len(self._counts):
            self._hold(self._means[stays], self._counts[stays])

    def give_up(self) -> None:
        """Free the means, for good."""
        self._hold(self._means[:0], self._counts[:0])

    def measure(self, metric: Metric) -> None:
        """Use a new ``metric`` from now on."""
        self._metric, work = metric, np.empty_like(metric.centre)
        self._projected = np.zeros((len(self._means), len(metric.basis)), np.float32)
        for head in np.flatnonzero(self._counts):
            frame = (metric.centre, metric.scale, metric.basis)
            project_mean(self._means[head], *frame, self._projected[head], work)

    def score(self, rows: Array, lifted: Lifted, targets: Array, scores: Array) -> Array:
        """Fill ``scores`` ``[batch, classes]``, learning any ``targets`` on the way.

        Returns:
            Whether each target's class was established, and so is a fair test of the neurons.
        """
        before, metric = np.full((len(targets), 2), np.inf), self._metric
        if len(self._counts):
            samples = (rows, lifted.scaled, lifted.projections)
            shape = (
                (metric.centre, metric.scale, metric.basis, metric.full),
                (metric.left, metric.totals[1]),
            )
            classes = (self._means, self._projected, self._counts)
            arguments = (*samples, *shape, classes, targets, self._decay, scores, before)
            if len(targets):  # Learning goes in order.
                discriminate(0, len(rows), *arguments, *self._space())
            else:
                cost = len(rows) * self._means.size
                in_parallel(discriminate, len(rows), cost, *arguments, scratch=self._space)
        fewest, share = metric.design.established
        return before[:, 0] >= np.maximum(fewest, share * before[:, 1])

    def _space(self) -> tuple[Array]:
        return (np.empty(self._means.shape[1] + LANES, np.float32),)

    @property
    def nbytes(self) -> int:
        """The memory held."""
        return len(self._counts) * self._row_bytes

    def state(self) -> State:
        """A copy."""
        return {"means": self._means.copy(), "counts": self._counts.copy()}

    def restore(self, state: State, n_heads: int) -> None:
        """The inverse of `state`."""
        counts = take(state, "counts", np.float64, None)
        require(len(counts) in (0, n_heads) and (counts >= 0).all(), "a class has no mean")
        self._hold(take(state, "means", np.float32, len(counts), self._means.shape[1]), counts)
