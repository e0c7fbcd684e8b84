"""The learned distance: features divided by their ranges, and variance within classes damped."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._kernels.recall import lift
from avalanche_gln.models._learners.adaptive.design import Design

_ROUNDS, _EXTRA = 3, 16


def spread(ids: Array) -> Array:
    """Fibonacci hashing, which spreads every run of ids evenly over 32 bits."""
    return ids.view(np.uint32) * np.uint32(2654435769)


def principal_axes(rows: Array, rank: int) -> tuple[Array, Array]:
    """The leading orthonormal axes ``[rank, width]`` of ``rows``, and the sum of squares on each.

    Beyond the rank of ``rows`` both are 0. Wide rows go through subspace iteration.
    """
    (n, width), size = rows.shape, rank + _EXTRA
    scatter = rows.T @ rows if width <= n else None

    def spread(span: Array) -> Array:
        return rows.T @ (rows @ span) if scatter is None else scatter @ span

    if width <= 2 * size:
        span = np.eye(width, dtype=np.float32)
    elif n <= size:
        span = np.linalg.qr(rows.T)[0]
    else:
        span = rows[np.arange(size) * n // size].T
        for _ in range(_ROUNDS):
            span = np.linalg.qr(spread(span))[0]
    values, vectors = np.linalg.eigh((span.T @ spread(span)).astype(np.float64))
    found = min(rank, int((values > 1e-7 * max(values[-1], 1e-20)).sum()))
    axes, squares = np.zeros((rank, width), np.float32), np.zeros(rank, np.float32)
    axes[:found] = vectors[:, ::-1][:, :found].T.astype(np.float32) @ span.T
    squares[:found] = values[::-1][:found]
    return axes, squares


class Lifted(NamedTuple):
    """Samples as the kernels take them; `recall.lift` defines the parts."""

    scaled: Array
    projections: Array
    pulls: Array
    norms: Array


@dataclass(eq=False)
class Metric:
    """It ignores the features whose ``scale`` is 0.

    Attributes:
        rank: The directions that the budget has room for. A metric that was measured in a smaller
            budget has fewer.
        basis, variances: The leading directions of variance within classes, after scaling.
        totals: That variance over all directions, their number, and the samples it rests on.
        mildness: The one of `Design.mildness` that gates and local neurons use.
        draws_lots: Whether rows recur, so that `handicaps` have to choose among their copies.
    """

    design: Design
    rank: int
    centre: Array
    scale: Array
    basis: Array
    variances: Array
    totals: Array
    mildness: float = math.inf
    draws_lots: bool = False

    def __post_init__(self) -> None:
        # The fewer samples there are for each direction, the less their variances mean.
        doubt = self.totals[1] / self.totals[2]
        n_damped = self.design.damped if self.mildness < math.inf else 0
        self.mild, _ = self._damping(n_damped, min(self.mildness, 1e9) + doubt)
        self.full, self.left = self._damping(len(self.basis), self.design.shrinkage + doubt**2 / 8)

    @classmethod
    def blank(cls, design: Design, width: int, rank: int) -> "Metric":
        """The metric before any sample, in which all are alike."""
        centre, scale, basis, variances = (
            np.zeros(shape, np.float32) for shape in (width, width, (rank, width), rank)
        )
        return cls(design, rank, centre, scale, basis, variances, np.ones(3))

    def measured(self, columns: slice, extremes: Array, rows: Array, heads: Array) -> "Metric":
        """A new metric over ``columns``, from their ``extremes`` and labelled ``rows``."""
        low, high = extremes[:, columns]
        ranges = high - low
        varies = ranges > np.maximum(5e-7 * np.maximum(abs(low), abs(high)), 1e-25)
        # A feature that has been constant may yet set a new class apart.
        typical = np.median(ranges[varies]) if varies.any() else max(abs(high).max(), 1e-25)
        # One that is huge may differ by more than that through rounding alone.
        units = np.where(varies, ranges, np.maximum(ranges, typical))
        centre, scale = np.zeros_like(self.centre), np.zeros_like(self.scale)
        centre[columns] = (low + high) / 2
        scale[columns] = 1 / np.where(self.design.ranges, units, typical)

        order = heads.argsort(kind="stable")
        scaled = (rows[order, columns] - centre[columns]) * scale[columns]
        ends, residuals = np.flatnonzero(np.diff(heads[order])) + 1, scaled.copy()
        for members in np.split(residuals, ends):
            members -= members.mean(axis=0)
        freedom = max(len(rows) - len(ends) - 1, 1)
        basis = np.zeros((self.rank, len(centre)), np.float32)
        basis[:, columns], squares = principal_axes(residuals, self.rank)
        variance = float(np.einsum("ij,ij->i", residuals, residuals).sum()) / freedom
        totals = np.array([max(variance, 1e-8), max(varies.sum(), 1), freedom], np.float64)
        parts = (centre, scale, basis, squares / np.float32(freedom), totals)
        candidates = [
            Metric(self.design, self.rank, *parts, m, self.draws_lots) for m in self.design.mildness
        ]
        scores = _retrieval(scaled, heads[order], basis[: self.design.damped, columns], candidates)
        return candidates[int(np.argmax(np.array(scores) >= max(scores) - self.design.margin))]

    def _damping(self, count: int, added: float) -> tuple[Array, float]:
        """The share to take off each leading direction, so that all have the variance returned."""
        leading, (total, dimensions, _) = self.variances[:count].astype(np.float64), self.totals
        n_others = dimensions - len(leading)
        rest = max(total - leading.sum(), 0) / n_others if n_others > 0 else 0
        floor = added * total / dimensions
        shares = 1 - (rest + floor) / (np.maximum(leading, rest) + floor)
        return shares.astype(np.float32), rest + floor

    def lift(self, rows: Array, *, projections: bool = False) -> Lifted:
        """Prepare raw ``rows``. Only the global neuron needs all the ``projections``."""
        n_axes = len(self.full if projections else self.mild)
        shapes = (rows.shape, (len(rows), n_axes), rows.shape, len(rows))
        lifted = Lifted(*(np.empty(shape, np.float32) for shape in shapes))
        metric = (self.centre, self.scale, self.basis, self.mild)
        in_parallel(lift, len(rows), 2 * rows.size * n_axes, rows, *metric, *lifted)
        return lifted

    def handicaps(self, ids: Array) -> Array | float:
        """What a search adds to the squared distances of the stored samples with these ``ids``."""
        if not self.draws_lots:
            return 0.0
        return self.design.handicap * self.within_class**2 * (spread(ids) / 2**32)

    def whiten(self, scaled: Array, power: float = 1) -> Array:
        """Scaled rows in the space where the mild metric is Euclidean; ``power=-1`` goes back."""
        basis = self.basis[: len(self.mild)]
        return scaled + (scaled @ basis.T * ((1 - self.mild) ** (power / 2) - 1)) @ basis

    @property
    def within_class(self) -> float:
        """The root-mean-square distance between two samples of a class, in the mild metric."""
        variance = self.totals[0] - float(self.mild @ self.variances[: len(self.mild)])
        # Until a class has two samples, that of features spread evenly over their ranges.
        return math.sqrt(2 * (variance if variance > 1e-7 else self.totals[1] / 12))

    @property
    def nbytes(self) -> int:
        """The memory held once it has all its directions."""
        return (2 + self.rank) * self.centre.nbytes + 12 * self.rank + 32

    def state(self) -> State:
        """A copy."""
        names = ("centre", "scale", "basis", "variances", "totals")
        state = {name: getattr(self, name).copy() for name in names}
        if self.draws_lots:
            state["draws_lots"] = np.array(True)
        return state | {"mildness": np.array(0.0 if self.mildness == math.inf else self.mildness)}

    def restored(self, state: State) -> "Metric":
        """The inverse of `state`, less any directions that this metric has no room for."""
        rank, width = self.rank, len(self.centre)
        centre, scale = (take(state, n, np.float32, width).copy() for n in ("centre", "scale"))
        basis = take(state, "basis", np.float32, None, width)
        variances = take(state, "variances", np.float32, len(basis))
        totals = take(state, "totals", np.float64, 3).copy()
        mildness = float(take(state, "mildness", np.float64))
        require(totals.min() > 0 and scale.min() >= 0 and mildness >= 0, "its metric is damaged")
        parts = (centre, scale, basis[:rank].copy(), variances[:rank].copy(), totals)
        draws_lots = "draws_lots" in state and bool(take(state, "draws_lots", np.bool_))
        return Metric(self.design, rank, *parts, mildness or math.inf, draws_lots)


def _retrieval(scaled: Array, heads: Array, basis: Array, metrics: list[Metric]) -> list[float]:
    """For each metric, the mean reciprocal rank of a sample's nearest classmate."""
    count = min(len(scaled), metrics[0].design.trials)
    tried = np.arange(count) * len(scaled) // count
    squares, along = np.einsum("ij,ij->i", scaled, scaled), scaled @ basis.T
    plain = -2 * scaled[tried] @ scaled.T
    plain[np.arange(count), tried] = np.inf
    alike, scores = heads[tried, None] == heads, []
    for metric in metrics:
        damped = along[:, : len(metric.mild)] * np.sqrt(metric.mild)
        distances = 2 * damped[tried] @ damped.T
        distances += plain
        distances += squares - np.einsum("ij,ij->i", damped, damped)
        nearest = distances.min(axis=1, where=alike, initial=np.inf, keepdims=True)
        scores.append(float((1 / (1 + np.count_nonzero(distances < nearest, axis=1))).mean()))
    return scores
