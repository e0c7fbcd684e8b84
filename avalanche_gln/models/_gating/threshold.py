"""The automatic growth threshold (Munari 2022, equation 4.2)."""

from dataclasses import dataclass

import numpy as np

from avalanche_gln.models._data.arrays import Array, State, pad
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._kernels.growth import accumulate_distances

#: A fixed number of samples, so that the batch size makes no difference.
WINDOW = 512


@dataclass(frozen=True)
class MeanDistance:
    """The mean distance between the first `WINDOW` contexts, or between those seen until then."""

    samples: Array  #: Padded, and kept only until the window is full.
    count: int = 0
    total: float = 0.0

    @property
    def value(self) -> float:
        """The mean so far."""
        return self.total / max(self.count * (self.count - 1) // 2, 1)

    def advance(self, contexts: Array) -> tuple[Array, "MeanDistance"]:
        """Each context's threshold ``[batch]``, itself included, and the mean after the last."""
        if self.count == WINDOW:
            return np.full(len(contexts), self.value), self
        samples = np.concatenate([self.samples, contexts[: WINDOW - self.count]])
        totals = np.empty(len(samples) - self.count)
        accumulate_distances(samples, self.count, self.total, totals)
        counts = np.arange(self.count, len(samples)) + 1
        means = totals / np.maximum(counts * (counts - 1) // 2, 1)
        kept = samples if len(samples) < WINDOW else samples[:0].copy()
        after = MeanDistance(kept, len(samples), float(totals[-1]))
        return np.pad(means, (0, len(contexts) - len(means)), mode="edge"), after

    def state(self, width: int) -> State:
        """A copy, with the samples' padding removed."""
        return {
            "samples": self.samples[:, :width].copy(),
            "count": np.array(self.count, np.int64),
            "total": np.array(self.total),
        }

    @classmethod
    def restore(cls, state: State, width: int) -> "MeanDistance":
        """The inverse of `state`."""
        count = int(take(state, "count", np.int64))
        require(0 <= count <= WINDOW, "the threshold's count is out of range")
        samples = take(state, "samples", np.float32, count % WINDOW, width)
        return cls(pad(samples), count, float(take(state, "total", np.float64)))
