"""``(value - mean) / (std + unit)``, with statistics that are given or kept as samples arrive.

The published unit is 1. Without standardisation a value is only divided by it. An automatic unit
is a fixed share of the data's spread, the root-mean-square distance between samples.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from avalanche_gln.models._data.arrays import Array, State, pad
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import nest, section, take
from avalanche_gln.models._kernels.launch import kernel

MODES = ("online", "offline", "global", "none")
_PARTS = ("input", "context")
#: The spread of MNIST's pixels in 0..1, for which the published settings were chosen.
MNIST_SPREAD = 10.25
#: An automatic scale gives the data that spread, standardises it, and multiplies it by this, which
#: learns faster. Ahead of the standardisation a gain would magnify the drift of its statistics.
GAIN = 2.5
#: Fixed gates reuse their regions, so in a long stream learning faster also means forgetting more.
#: Under online statistics their gain falls to 1, and is halfway there after this many samples.
_HALFWAY = 20_000.0
#: Without online statistics, an automatic scale is settled by this many samples.
_WINDOW = 512
#: For an automatic scale, no sample counts as further from the mean than this many spreads.
_WILD = 5.0
_FOREVER, _AUTOMATIC, _PIECE = 2**62, 0.0, 4096


@kernel
def _frame(
    mean: Array,
    variance: Array,
    unit: float,
    per_feature: bool,
    age: float,
    centre: Array,
    scale: Array,
) -> None:
    """Write what is subtracted from each feature, and what it is then multiplied by.

    ``age`` is the samples so far, in units of those after which an automatic gain is halfway down.
    """
    removed, gain = 0.0, 1.0
    if unit == _AUTOMATIC:
        squares = offset = 0.0
        for i in range(len(mean)):
            squares, offset = squares + 2 * variance[i], offset + mean[i] ** 2
        unit = math.sqrt(squares) / MNIST_SPREAD if squares > 0 else 1.0
        gain = 1 + (GAIN - 1) / (1 + age**4)
        # A small offset helps to learn. One beyond the spread would drown the differences.
        removed = 1 - math.sqrt(squares / offset) if offset > squares else 0.0
    for i in range(len(mean)):
        centre[i] = mean[i] if per_feature else removed * mean[i]
        scale[i] = gain / (math.sqrt(variance[i]) + unit if per_feature else unit)


@kernel
def _share_taken(row: Array, mean: Array, variance: Array) -> float:
    """How much of its way from the mean a sample counts for, so that a wild one does no harm."""
    squares = own = 0.0
    for i in range(len(mean)):
        squares, own = squares + 2 * variance[i], own + (row[i] - mean[i]) ** 2
    return _WILD * math.sqrt(squares / own) if own > _WILD**2 * squares > 0 else 1.0


@kernel
def _welford(
    rows: Array,
    count: int,
    window: int,
    moments: Array,
    unit: float,
    per_feature: bool,
    halfway: float,
    scales: Array,
) -> None:
    """Standardise each of ``rows`` in place, after adding it to the running statistics.

    Args:
        count: The samples before these. Only the first ``window`` of all are added.
        moments: ``[4, width]``: the mean and the variance, then scratch.
    """
    mean, variance, centre, scale = moments[0], moments[1], moments[2], moments[3]
    for sample in range(len(rows)):
        row, share = rows[sample], 1 / (count + sample + 1)
        if count + sample < window:
            taken = _share_taken(row, mean, variance) if unit == _AUTOMATIC else 1.0
            for i in range(len(mean)):
                value = row[i] if taken == 1 else mean[i] + taken * (row[i] - mean[i])
                before = value - mean[i]
                mean[i] += before * share
                variance[i] += (before * (value - mean[i]) - variance[i]) * share
        if count + sample < window or sample == 0:
            _frame(mean, variance, unit, per_feature, (count + sample + 1) / halfway, centre, scale)
        for i in range(len(mean)):
            row[i] = (row[i] - centre[i]) * scale[i]
        for i in range(len(mean) if len(scales) else 0):
            scales[sample, i] = scale[i]


@kernel
def _shift_and_scale(rows: Array, mean: Array, scale: Array) -> None:
    for row in rows:
        for i in range(len(mean)):
            row[i] = (row[i] - mean[i]) * scale[i]


@dataclass(frozen=True)
class Statistics:
    """The mean and variance ``[width]`` of each feature. It is replaced, never changed."""

    mean: Array
    variance: Array

    @classmethod
    def neutral(cls, width: int) -> "Statistics":
        """Statistics that leave values as they are."""
        return cls(np.zeros(width), np.zeros(width))

    @classmethod
    def of(cls, values: Array, *, per_feature: bool) -> "Statistics":
        """Measure ``values`` ``[samples, width]``, without a float64 copy of them all."""
        mean = values.mean(axis=0, dtype=np.float64)
        if not per_feature:
            mean[:] = mean.mean()
        variance = np.zeros_like(mean)
        for start in range(0, len(values), _PIECE):
            variance += np.square(values[start : start + _PIECE] - mean).sum(axis=0) / len(values)
        if not per_feature:
            variance[:] = variance.mean()
        return cls(mean, variance)


class Standardizer:
    """Makes batches of the inputs, and of separate contexts if ``widths`` has a second entry.

    Args:
        given: The statistics of the offline modes.
        scale: What the data is multiplied by first, or ``"auto"``.
        examples: The contexts that prototypes are drawn from. They have to follow online
            statistics, so then contexts stay raw, and their scales go into the batch's metric.
    """

    def __init__(
        self,
        mode: str,
        widths: list[int],
        given: tuple[Statistics, ...],
        scale: float | str | None,
        examples: Array | None,
        fixed_gates: bool,
    ) -> None:
        if given and [len(statistics.mean) for statistics in given] != widths:
            raise ValueError(
                f"statistics_from has widths {[len(s.mean) for s in given]}, but the batch has "
                f"{widths}. With a separate context, pass a pair (x, context)."
            )
        self.statistics = list(given) or [Statistics.neutral(width) for width in widths]
        self.scales_distances = examples is not None and mode == "online"
        self._unit = _AUTOMATIC if scale == "auto" else 1 / float(scale or 1)
        self._per_feature, self._is_identity = mode != "none", mode == "none" and scale is None
        self._halfway = _HALFWAY if fixed_gates and mode == "online" else math.inf
        measures = mode == "none" and scale == "auto"
        self._windows = [_FOREVER if mode == "online" else _WINDOW * measures] * len(widths)
        if measures and examples is not None:
            # Prototypes that are drawn later need the same scale.
            self.statistics[-1], self._windows[-1] = Statistics.of(examples, per_feature=True), 0

    @property
    def nbytes(self) -> int:
        """The memory held."""
        return sum(2 * statistics.mean.nbytes for statistics in self.statistics)

    def frame(self, part: int, count: int) -> tuple[Array, Array]:
        """The ``centre`` and ``scale`` that make inputs (0) or contexts (-1) standard now."""
        own = self.statistics[part]
        centre, scale = np.empty_like(own.mean), np.empty_like(own.mean)
        age = count / self._halfway
        _frame(own.mean, own.variance, self._unit, self._per_feature, age, centre, scale)
        return centre, scale

    def as_prototypes(self, contexts: Array) -> Array:
        """Samples of the context, in the space in which distances are taken."""
        return pad(contexts) if self.scales_distances else self._rows(-1, contexts, 0)

    def apply(self, samples: list[Array], count: int) -> Batch:
        """The batch under the statistics as they stand."""
        rows, scales = [self._rows(*part, count) for part in enumerate(samples)], None
        if self.scales_distances:
            scales = pad(np.broadcast_to(self.frame(-1, count)[1], samples[-1].shape), bias=0)
        return self._batch(samples, rows, scales, count)

    def advance(self, samples: list[Array], count: int) -> tuple[Batch, list[Statistics]]:
        """The batch for training, and the statistics to adopt once it has been learned."""
        if count >= self._windows[0]:
            return self.apply(samples, count), self.statistics
        parts, after = [], []
        for own, window, values in zip(self.statistics, self._windows, samples, strict=True):
            parts.append(rows := pad(values))
            moments = np.empty((4, len(own.mean)))
            moments[0], moments[1] = own.mean, own.variance
            scales = np.zeros((len(rows) * self.scales_distances, rows.shape[1]), np.float32)
            rule = (self._unit, self._per_feature, self._halfway)
            _welford(rows, count, window, moments, *rule, scales)
            after.append(Statistics(moments[0].copy(), moments[1].copy()))
        return self._batch(samples, parts, scales if self.scales_distances else None, count), after

    def _rows(self, part: int, values: Array, count: int) -> Array:
        rows = pad(values)
        if not self._is_identity:
            _shift_and_scale(rows, *self.frame(part, count))
        return rows

    @staticmethod
    def _batch(
        samples: list[Array], rows: Sequence[Array], scales: Array | None, count: int
    ) -> Batch:
        if scales is None:
            return Batch(rows[0], rows[-1], np.empty((len(rows[0]), 0), np.float32), count)
        return Batch(rows[0], pad(samples[-1]), scales, count)

    def state(self) -> State:
        """A copy of the statistics."""
        state: State = {}
        for name, statistics in zip(_PARTS, self.statistics, strict=False):
            state |= nest(name, asdict(statistics))
        return state

    def restore(self, state: State) -> None:
        """The inverse of `state`."""
        for index, old in enumerate(self.statistics):
            own, width = section(_PARTS[index], state), len(old.mean)
            arrays = (take(own, name, np.float64, width).copy() for name in ("mean", "variance"))
            self.statistics[index] = Statistics(*arrays)
