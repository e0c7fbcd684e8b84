"""``(value - mean) / (std + 1)``, with statistics that are given or kept as samples arrive."""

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
_PIECE = 4096


@kernel
def _welford(rows: Array, count: int, mean: Array, variance: Array, scales: Array) -> None:
    """Standardise each of ``rows`` in place, after adding it to the running statistics."""
    for sample in range(len(rows)):
        row, share = rows[sample], 1 / (count + sample + 1)
        for i in range(len(mean)):
            before = row[i] - mean[i]
            mean[i] += before * share
            after = row[i] - mean[i]
            variance[i] += (before * after - variance[i]) * share
            scale = 1 / (math.sqrt(variance[i]) + 1)
            row[i], scales[sample, i] = after * scale, scale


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

    @property
    def scale(self) -> Array:
        """What each feature is multiplied by."""
        return 1 / (np.sqrt(self.variance) + 1)

    def apply(self, values: Array) -> Array:
        """``values`` ``[batch, width]``, standardised and padded."""
        rows = pad(values)
        _shift_and_scale(rows, self.mean, self.scale)
        return rows

    def advance(self, values: Array, count: int) -> tuple[Array, Array, "Statistics"]:
        """Standardise online, as the samples that follow ``count`` earlier ones.

        Returns:
            The padded rows, the scales used for each, and the statistics after the last.
        """
        after = Statistics(self.mean.copy(), self.variance.copy())
        rows = pad(values)
        scales = np.zeros_like(rows)
        _welford(rows, count, after.mean, after.variance, scales)
        return rows, scales, after


class Standardizer:
    """Makes batches of the inputs, and of separate contexts if ``widths`` has a second entry.

    With ``scaled``, contexts stay raw, and their scales go into the batch's metric instead.
    """

    def __init__(
        self, mode: str, widths: list[int], given: tuple[Statistics, ...], scaled: bool
    ) -> None:
        if given and [len(statistics.mean) for statistics in given] != widths:
            raise ValueError(
                f"statistics_from has widths {[len(s.mean) for s in given]}, but the batch has "
                f"{widths}. With a separate context, pass a pair (x, context)."
            )
        self.statistics = list(given) or [Statistics.neutral(width) for width in widths]
        self._mode, self._scaled = mode, scaled

    @property
    def nbytes(self) -> int:
        """The memory held."""
        return sum(2 * statistics.mean.nbytes for statistics in self.statistics)

    def as_prototypes(self, contexts: Array) -> Array:
        """Samples of the context, in the space in which distances are taken."""
        return pad(contexts) if self._scaled else self.statistics[-1].apply(contexts)

    def apply(self, samples: list[Array], count: int) -> Batch:
        """The batch under the statistics as they stand."""
        pairs = zip(self.statistics, samples, strict=True)
        rows = [pad(part) if self._mode == "none" else own.apply(part) for own, part in pairs]
        scales = None
        if self._scaled:
            scales = pad(np.broadcast_to(self.statistics[-1].scale, samples[-1].shape), bias=0)
        return self._batch(samples, rows, scales, count)

    def advance(self, samples: list[Array], count: int) -> tuple[Batch, list[Statistics]]:
        """The batch for training, and the statistics to adopt once it has been learned."""
        if self._mode != "online":
            return self.apply(samples, count), self.statistics
        steps = [
            own.advance(part, count) for own, part in zip(self.statistics, samples, strict=True)
        ]
        rows, scales, after = zip(*steps, strict=True)
        return self._batch(samples, rows, scales[-1] if self._scaled else None, count), list(after)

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
