"""Warnings about streams on which the published networks do badly in silence."""

import math
from collections.abc import Iterator

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._runtime.settings import Settings
from avalanche_gln.models._runtime.standardize import MNIST_SPREAD

#: The stream is judged in runs of this many samples, so that the batch size makes no difference.
RUN = 100
#: The spreads that are far off, at the published learning rate.
_NARROW, _WIDE = 2.0, 100.0
_FEWEST_EARLIER = 20


class Adviser:
    """Watches a stream from its start, and gives each warning once. It is not saved."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._first_rows: list[Array] | None = [] if settings.scale is None else None
        self._first_seen: dict[int, int] | None = {}
        self._run: list[int] = []
        self._n_judged = 0

    def warnings(self, rows: Array, labels: Array) -> Iterator[str]:
        """Take in the next inputs and labels, and give the warnings that have become due."""
        if self._first_rows is not None:
            self._first_rows.append(rows[:RUN].copy())
            if sum(map(len, self._first_rows)) >= RUN:
                first, self._first_rows = np.concatenate(self._first_rows)[:RUN], None
                # By medians, which a few wild values leave alone.
                squares = np.square(first - np.median(first, axis=0), dtype=np.float64).sum(axis=1)
                yield from self._about_scale(math.sqrt(2 * np.median(squares)))
        if self._first_seen is not None:
            self._run += labels.tolist()
            whole = len(self._run) // RUN * RUN
            for start in range(0, whole, RUN):
                if self._has_left_its_classes(self._run[start : start + RUN], self._first_seen):
                    self._first_seen, whole = None, len(self._run)
                    yield (
                        "The stream looks class-incremental: new classes have replaced all the "
                        "earlier ones. GLN, ProtoGLN and GrowPGLN then unlearn the old classes. "
                        "Use AdaptivePGLN (AdaptiveGating), or shuffle the samples."
                    )
                    break
            del self._run[:whole]

    def _about_scale(self, spread: float) -> Iterator[str]:
        # A step moves a logit by the rate times the squared length of the input.
        felt = spread * math.sqrt(self._settings.lr / self._settings.family.lr)
        if 0 < felt < _NARROW:
            effect = "learn far too slowly"
        elif felt > _WIDE and self._settings.standardize == "none":
            effect = "take steps that are far too long"
        else:
            return
        yield (
            f"The scale of the inputs is far off: they lie about {spread:.3g} apart, where the "
            f"default rate suits {MNIST_SPREAD:.0f}, so the network will {effect}. Pass "
            "scale='auto', or scale=1 to keep them as they are."
        )

    def _has_left_its_classes(self, run: list[int], first_seen: dict[int, int]) -> bool:
        for place, label in enumerate(run, self._n_judged):
            first_seen.setdefault(label, place)
        self._n_judged += len(run)
        n_earlier = min(map(first_seen.__getitem__, run))
        # Among very many shuffled classes a run misses the first ones by chance, but then those
        # samples hardly repeat a class either.
        n_classes = sum(place < n_earlier for place in first_seen.values()) if n_earlier else 0
        return n_earlier >= max(_FEWEST_EARLIER, 2 * n_classes)
