"""This project's own gated network. ``docs/adaptive.md`` explains it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from avalanche_gln.models._backends.compiled import CompiledBackend
from avalanche_gln.models._data.arrays import Array, State, aligned
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._gating.router import Layout
from avalanche_gln.models._kernels import local_fit
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._kernels.neighbours import NO_NEIGHBOUR
from avalanche_gln.models._learners.base import Learner, Training
from avalanche_gln.models._learners.labelled_pool import LabelledPool


@dataclass(frozen=True)
class Design:
    """The constants of the method, chosen on validation data. The ablation varies them."""

    neighbours: int = local_fit.MOST_NEIGHBOURS  #: Prototypes in a region.
    ridges: tuple[float, float] = (0.03, 3.0)  #: Those of the first and the last neuron.
    margin: float = 0.6  #: A sample that its class won by less than this stays a prototype,
    floor: int = 1500  #: as does one whose class has fewer prototypes than this.
    first_weight: float = 6.0  #: The output neuron starts by trusting only the first neuron.
    round_size: int = 256  #: Samples between two rounds of merging.


class AdaptiveLearner(Learner):
    """Every sample is a prototype until the end of its round, when the easy ones are merged.

    Rounds are counted in samples, so the batch size makes no difference; and within a round no
    prototype moves, so its samples can be routed and fitted in parallel.
    """

    def __init__(self, gating: Gating, layout: Layout, training: Training) -> None:
        layout = dataclasses.replace(layout, backend=CompiledBackend())
        design: Design = getattr(gating, "_design", Design())
        self._lr = training.lr
        self.classes = []
        self._layout, self._design, self._pool = layout, design, LabelledPool(layout)
        self._budget = training.max_memory or 0
        self._ridges = np.geomspace(*design.ridges, layout.layers[0])
        self._mixing = np.zeros((2, layout.layers[0]))
        self._mixing[:, 0] = design.first_weight
        #: For each sample of this round, the prototype that it may be merged into.
        self._partners = np.zeros(0, np.int64)
        self._round_size = min(max(self._room(0) // 8, 1), design.round_size)

    def _overhead(self, n_classes: int) -> int:
        """The most that is held beside the prototypes, the network's statistics included."""
        statistics = 16 * (self._layout.input_width + self._layout.context_width)
        # Each sample of a round has a partner, and may bring a class.
        return statistics + self._mixing.nbytes + 8 * (n_classes + 2 * self._design.round_size)

    def _room(self, n_classes: int) -> int:
        """The prototypes that the budget has room for."""
        return (self._budget - self._overhead(n_classes)) // self._pool.row_bytes

    def learn(
        self, batch: Batch, labels: Array, new_classes: list[int], reserve: Callable[[int], None]
    ) -> Array:
        n_classes = len(self.classes) + len(new_classes)
        # Merging keeps the model within its budget, provided that two rounds fit in it.
        lacking = (2 * self._round_size - self._room(n_classes)) * self._pool.row_bytes
        reserve(self._budget + lacking - self.nbytes if lacking > 0 else 0)
        self.classes += new_classes
        order = np.argsort(self.classes)
        heads = order[np.searchsorted(self.classes, labels, sorter=order)]

        logits, start = np.empty((len(batch), n_classes), np.float32), 0
        while start < len(batch):
            rows = slice(start, start + self._round_size - len(self._partners))
            logits[rows] = self._learn_within_round(batch[rows], heads[rows])
            if len(self._partners) == self._round_size:
                self._end_round()
            start = rows.stop
        return logits

    def _learn_within_round(self, batch: Batch, heads: Array) -> Array:
        neighbours, partners = self._pool.admit(batch, heads, self._design.neighbours)
        votes = self._votes(batch, neighbours)
        logits = self._mix(votes, heads)

        first, every = votes[:, 0], np.arange(len(batch))
        own = first[every, heads]
        first[every, heads] = 0
        easy = own - first.max(axis=1) >= self._design.margin
        self._partners = np.append(self._partners, np.where(easy, partners, NO_NEIGHBOUR))
        return logits

    def _end_round(self) -> None:
        pool, first = self._pool, len(self._pool) - len(self._partners)
        sizes = np.bincount(pool.heads[:first], minlength=len(self.classes))
        mergeable = (self._partners != NO_NEIGHBOUR) & (
            sizes[pool.heads[first:]] >= self._design.floor
        )
        targets: dict[int, int] = {}
        for index in np.flatnonzero(mergeable).tolist():
            partner = self._partners[index]
            targets[first + index] = targets.get(partner, partner)  # It may have merged just now.
        pool.merge(*np.array([list(targets), list(targets.values())], np.int64))
        self._partners = self._partners[:0]
        pool.shrink(max(self._room(len(self.classes)) - self._round_size, 1))

    def predict(self, batch: Batch) -> Array:
        neighbours = self._pool.nearest(batch.contexts, self._design.neighbours)
        return self._mix(self._votes(batch, neighbours), np.zeros(0, np.int64))

    def _votes(self, batch: Batch, neighbours: Array) -> Array:
        """The first layer's outputs ``[batch, neurons, classes]``."""
        pool, k = self._pool, local_fit.MOST_NEIGHBOURS
        weights = np.empty((len(batch), len(self._ridges), k), np.float32)

        def space() -> tuple[Array, ...]:
            offsets = aligned((k, batch.inputs.shape[1]))
            offsets[:] = 0
            return offsets, aligned((2, k, k)), np.empty(k, np.float32)

        fit = (batch.inputs, neighbours, pool.inputs, pool.masses, self._ridges, weights)
        cost = k * k * batch.inputs.size
        in_parallel(local_fit.fit_regions, len(batch), cost, *fit, scratch=space)
        votes = np.zeros((*weights.shape[:2], len(self.classes)), np.float32)
        local_fit.tally(weights, neighbours, pool.heads, votes)
        return votes

    def _mix(self, votes: Array, targets: Array) -> Array:
        # The output neuron's gate is whether its inputs disagree: only then does it have a choice.
        choices = votes.argmax(axis=2)
        regions = (choices != choices[:, :1]).any(axis=1).astype(np.int64)
        logits = np.empty((len(votes), votes.shape[2]), np.float32)
        local_fit.mix(votes, regions, targets, self._lr, self._mixing, logits)
        return logits

    def state(self) -> State:
        own = {"head_labels": self.classes, "partners": self._partners}
        state = {name: np.array(value, np.int64) for name, value in own.items()}
        return state | {"mixing": self._mixing.copy()} | self._pool.state()

    def restore(self, state: State) -> None:
        self.classes = take(state, "head_labels", np.int64, None).tolist()
        self._mixing = take(state, "mixing", np.float64, *self._mixing.shape).copy()
        self._pool.restore(state, len(self.classes))
        self._partners = take(state, "partners", np.int64, None).copy()
        own_rows = np.arange(len(self._pool) - len(self._partners), len(self._pool))
        require(
            ((self._partners >= NO_NEIGHBOUR) & (self._partners < own_rows)).all(), "it is damaged"
        )
        # A state from a larger budget is merged down to this one.
        require(self._room(len(self.classes)) >= 2 * self._round_size, "max_memory is too small")
        to_come = self._round_size - len(self._partners)
        room = self._room(len(self.classes) - len(self._partners))
        if to_come <= 0 or len(self._pool) + to_come > room:
            self._end_round()

    @property
    def nbytes(self) -> int:
        own = self._mixing.nbytes + self._partners.nbytes + 8 * len(self.classes)
        return own + len(self._pool) * self._pool.row_bytes

    @property
    def n_regions(self) -> int:
        return len(self._pool)

    @property
    def n_prototypes(self) -> int:
        return len(self._pool)
