"""Gate, neurons and store together, and the schedule that keeps them up to date."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import nest, require, section, take
from avalanche_gln.models._gating.adaptive import AdaptiveGating
from avalanche_gln.models._gating.router import Layout
from avalanche_gln.models._kernels import local_fit, mixing, recall
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._kernels.simd import LANES
from avalanche_gln.models._learners.adaptive.design import Design
from avalanche_gln.models._learners.adaptive.means import ClassMeans
from avalanche_gln.models._learners.adaptive.metric import Lifted, Metric
from avalanche_gln.models._learners.adaptive.released import Prototypes
from avalanche_gln.models._learners.adaptive.shrinking import shrink
from avalanche_gln.models._learners.adaptive.store import Store
from avalanche_gln.models._learners.base import Learner, Recalled, Training

_NO_TARGETS, _NO_DETAILS = np.zeros(0, np.int64), np.zeros((0, 0, 0), np.float32)
#: What a saved state adds to the memory held: its structure, counts and seed.
_BOOKKEEPING = 256
_SMALL = 1024
_pools = cache(ThreadpoolController)


def _one_thread() -> AbstractContextManager[object]:
    """Matrix products and eigenvectors round differently on another number of threads."""
    return _pools().limit(limits=1, user_api="blas")


class AdaptiveLearner(Learner):
    """Between two changes to its metric or blocks, samples are gated and fitted in parallel.

    A stored row holds the context, and then the input if that is something else.
    """

    def __init__(self, gating: AdaptiveGating, layout: Layout, training: Training) -> None:
        design: Design = getattr(gating, "_design", Design())
        self.classes, self._design, self._layout, self._lr = [], design, layout, training.lr
        self._arguments = gating, layout, training
        self._budget, self._half_life = training.max_memory or 0, gating.half_life or 0.0
        self._horizon = int(design.half_lives * self._half_life) if self._half_life else 2**32
        self._columns = [slice(0, layout.context_width)]
        if not layout.context_is_input:
            self._columns.append(
                slice(layout.context_width, layout.context_width + layout.input_width)
            )
        width = -(-self._columns[-1].stop // LANES) * LANES

        # Coarse samples lack their weaker directions, so a small budget measures only a few.
        room = self._budget // (256 * width * len(self._columns))
        ranks = [min(design.directions, own.stop - own.start, room) for own in self._columns]
        metrics = [Metric.blank(design, width, rank) for rank in ranks]
        self._store = Store(design, self._budget, self._columns[-1].stop, metrics)
        self._decay = 0.5 ** (1 / self._half_life) if self._half_life else 1.0
        self._means = ClassMeans(metrics[-1], self._budget // 4, self._decay)
        self._extremes = np.zeros((2, width), np.float32)
        n_local, (local, overall) = layout.layers[0], design.first_weights
        self._ridges = design.ridge * 10.0 ** (np.linspace(-1, 1, n_local) * (n_local > 1))
        #: The output neuron's weights, and the sums of their squared slopes.
        self._output = np.zeros((2, n_local + 1))
        self._output[0, :-1], self._output[0, -1] = local / n_local, overall
        self._now = self._due = 0
        self._released: Prototypes | None = None

    def learn(
        self, batch: Batch, labels: Array, new_classes: list[int], reserve: Callable[[int], None]
    ) -> Array:
        # Shrinking keeps the model within its budget, provided that the open page fits in it.
        lacking = self._store.open_bytes + 16 * len(new_classes) - self._room(with_means=False)
        reserve(self._budget + lacking - self.nbytes if lacking > 0 else 0)
        if self._released is not None:
            self._adopt(self._released, batch.first_sample)
        if new_classes:
            self._means.add_classes(len(self.classes), len(new_classes))
            self.classes += new_classes
            self._fit_budget()
        order = np.argsort(self.classes)
        heads = order[np.searchsorted(self.classes, labels, sorter=order)]

        rows = self._rows(batch.contexts, batch.inputs)
        logits, start = np.empty((len(rows), len(self.classes)), np.float32), 0
        while start < len(rows):
            size, surprise = self._next_run(rows[start:])
            run = slice(start, start + size)
            logits[run] = self._respond(rows[run], heads[run])
            self._after(rows[run], surprise)
            start = run.stop
        return logits

    def predict(self, batch: Batch) -> Array:
        if self._released is not None:
            return self._released.predict(batch.contexts, batch.inputs)
        return self._respond(self._rows(batch.contexts, batch.inputs), _NO_TARGETS)

    def novelty(self, batch: Batch) -> Array:
        own = self._converted()
        return own._inspect(batch)[2][:, -1].min(axis=1) / own._store.metrics[-1].within_class

    def explain(self, batch: Batch, heads: Array) -> Recalled:
        if self._released is not None:
            raise ValueError(
                "This network is as release 0.1 saved it, with means in place of samples. It can "
                "explain its answers once it has learned another sample."
            )
        seen, regions, details = self._inspect(batch)
        overall = np.zeros((len(batch), len(self.classes)), np.float32)
        self._means.score(self._rows(batch.contexts, batch.inputs), seen, _NO_TARGETS, overall)
        weights = np.einsum("n,bnk->bk", self._output[0, :-1], details[:, :-1])
        order = np.argsort(np.where(regions == recall.NOBODY, np.inf, -weights), 1, kind="stable")
        regions, weights = (np.take_along_axis(part, order, 1) for part in (regions, weights))
        rows, own_heads, ids = self._store.look_up(regions)
        ages = (self._now - 1 - ids) % 2**32
        missing = regions == recall.NOBODY
        return Recalled(
            np.where(missing, -1, self._now - 1 - ages),
            np.where(missing, -1, np.array(self.classes)[own_heads]),
            weights,
            rows[..., self._columns[-1]],
            self._output[0, -1] * overall[range(len(batch)), heads],
        )

    def _inspect(self, batch: Batch) -> tuple[Lifted, Array, Array]:
        """The samples as the neurons see them, their regions, and the details of their fits."""
        rows, metrics = self._rows(batch.contexts, batch.inputs), self._store.metrics
        seen = metrics[-1].lift(rows, projections=True)
        regions = self.regions(metrics[0].lift(rows), self._store.n_open)
        details = np.zeros((len(rows), len(self._ridges) + 1, regions.shape[1]), np.float32)
        details[:, -1] = np.inf
        self._votes(seen, regions, 0, details)
        return seen, regions, details

    def _copy(self) -> "AdaptiveLearner":
        """An independent learner, which holds a released model's prototypes as its samples."""
        twin = AdaptiveLearner(*self._arguments)
        twin.restore(self.state() | {"n_samples_seen": np.array(self._now, np.int64)})
        if twin._released is not None:
            twin._adopt(twin._released, self._now)
        return twin

    def _converted(self) -> "AdaptiveLearner":
        return self if self._released is None else self._copy()

    def state_without(self, labels: set[int]) -> State:
        twin, stays = self._copy(), np.array([label not in labels for label in self.classes])
        twin.classes = [label for label in self.classes if label not in labels]
        twin._means.keep(stays)
        with _one_thread():
            twin._store.keep_classes(stays)
        if len(twin._store):
            twin._measure()
        else:  # The directions may have come from the forgotten samples alone.
            for metric in twin._store.metrics:
                metric.basis[:], metric.variances[:] = 0, 0
        return twin.state()

    def _rows(self, *parts: Array) -> Array:
        rows = np.zeros((len(parts[0]), self._store.width), np.float32)
        for columns, part in zip(self._columns, parts, strict=False):
            rows[:, columns] = part[:, : columns.stop - columns.start]
        return rows

    def _next_run(self, rows: Array) -> tuple[int, bool]:
        """The samples up to the next change, and whether the last is out of the metric's reach."""
        store = self._store
        rows = rows[: min(len(store.rows) - store.n_open, max(self._due - self._now, 1))]
        with np.errstate(over="ignore"):
            reach = [abs((rows - m.centre) * m.scale).max(axis=1) for m in store.metrics]
        far = np.max(reach, axis=0) > recall.FARTHEST
        return (int(far.argmax()) + 1, True) if far.any() else (len(rows), False)

    def _respond(self, rows: Array, targets: Array) -> Array:
        """The logits. With ``targets``, each sample is learned before the next is predicted."""
        store, pace = self._store, int(len(targets) > 0)
        seen = store.metrics[-1].lift(rows, projections=True)
        gated = seen if len(store.metrics) == 1 else store.metrics[0].lift(rows)
        visible, times = store.n_open, self._now + np.arange(len(targets))
        if pace:
            store.append(rows, targets, times, gated.norms)
        votes = self._votes(seen, self.regions(gated, visible, pace), pace)
        overall = np.zeros((len(rows), len(self.classes)), np.float32)
        fair = self._means.score(rows, seen, targets, overall)

        experts, logits = np.concatenate([votes, overall[:, None]], axis=1), np.empty_like(overall)
        mixing.mix(experts, targets, self._lr * fair, self._decay, self._output, logits)
        return logits

    def regions(self, lifted: Lifted, visible: int, pace: int = 0) -> Array:
        """Each sample's nearest stored samples, as `recall.find_regions` gives them."""
        store, n_samples = self._store, len(lifted.pulls)
        k = self._design.neighbours + self._design.bonus * store.has_all_bytes
        k = min(k + 2 * len(self.classes), local_fit.MOST_NEIGHBOURS)
        regions = np.empty((n_samples, k), np.int64)
        clock = (visible, self._now, pace, self._horizon)
        search = (lifted.pulls, store.metrics[0].centre, store.directory, clock, regions)
        n_candidates = k * self._design.shortlist if store.has_both else k
        space = partial(recall.search_space, k, n_candidates, len(store.directory), store.width)
        cost = n_samples * len(store) * min(store.width, recall.AXES)
        in_parallel(recall.find_regions, n_samples, cost, *search, scratch=space)
        return regions

    def _votes(
        self, lifted: Lifted, regions: Array, pace: int, details: Array = _NO_DETAILS
    ) -> Array:
        """The local neurons' outputs ``[batch, neurons, classes]``."""
        metric = self._store.metrics[-1]
        votes = np.zeros((len(regions), len(self._ridges), len(self.classes)), np.float32)
        samples = (lifted.scaled, regions, self._store.directory)
        shape = (metric.centre, metric.scale, metric.basis, metric.mild)
        fading = (self._now, pace, self._half_life, self._design.fade)
        space = partial(local_fit.fitting_space, self._store.width, len(metric.mild))
        cost = regions.size * regions.shape[1] * (self._store.width + 100)
        fit = (*samples, shape, self._ridges, fading, votes, details)
        in_parallel(local_fit.fit_regions, len(regions), cost, *fit, scratch=space)
        return votes

    def _after(self, rows: Array, surprise: bool) -> None:
        """Note that ``rows`` were stored, and make the changes that have fallen due."""
        low, high = self._extremes if self._now else (rows[0], rows[0])
        self._extremes[:] = np.minimum(low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
        self._now += len(rows)
        if surprise or self._now >= self._due:
            self._measure()
        self._close_full_page()

    def _measure(self) -> None:
        """Drop what has faded away, and learn the metric from what is stored."""
        store, design = self._store, self._design
        with _one_thread():
            if self._half_life:
                store.keep(lambda b: (self._now - b.ids.astype(np.int64)) % 2**32 <= self._horizon)
            self._learn_metrics(*store.sample(design.sample))
        # A small store is quick to measure and changes much, but even that takes a millisecond.
        gap = len(store) // design.staleness * min(len(store), _SMALL) // _SMALL
        self._due = self._now + max(gap, min(self._now // 32, 32), 1)

    def _learn_metrics(self, rows: Array, heads: Array) -> None:
        """Measure the metrics on labelled ``rows``, and have the store and the means use them."""
        pairs = zip(self._store.metrics, self._columns, strict=True)
        self._store.measure([old.measured(own, self._extremes, rows, heads) for old, own in pairs])
        self._means.measure(self._store.metrics[-1])

    def _close_full_page(self) -> None:
        if self._store.n_open == len(self._store.rows):
            with _one_thread():
                self._store.close_page()
            self._fit_budget()

    def _room(self, with_means: bool = True) -> int:
        """The bytes that the store may take."""
        statistics = 16 * self._columns[-1].stop  # The network's own, for standardising.
        return self._budget - statistics - _BOOKKEEPING - self._beside_store(with_means)

    def _beside_store(self, with_means: bool = True) -> int:
        arrays = self._extremes.nbytes + self._output.nbytes + 16 * len(self.classes)
        metrics = sum(metric.nbytes for metric in self._store.metrics)
        return arrays + metrics + with_means * self._means.nbytes

    def _fit_budget(self) -> None:
        if self._room() < self._store.open_bytes:
            self._means.give_up()
        if self._store.nbytes > self._room():
            with _one_thread():
                shrink(self._store, self._room(), self._now)

    def _put(self, rows: Array, heads: Array, ids: Array) -> None:
        """Store samples that have been learned before."""
        store, start = self._store, 0
        while start < len(rows):
            run = slice(start, start + len(store.rows) - store.n_open)
            store.append(rows[run], heads[run], ids[run], store.metrics[0].lift(rows[run]).norms)
            self._close_full_page()
            start = run.stop

    def _adopt(self, released: Prototypes, now: int) -> None:
        """Go on from a released model's prototypes, as if they had been the samples."""
        order = np.argsort(released.ids)
        rows, heads = self._rows(released.contexts, released.inputs)[order], released.heads[order]
        self._released, self._now = None, now
        # Its answers should not jump, so the new global neuron has to earn its weight.
        self._output[0, :-1], self._output[0, -1] = released.weight / len(self._ridges), 0.03
        self._extremes[:] = rows.min(axis=0), rows.max(axis=0)
        some = slice(None, None, 1 + len(rows) // self._design.sample)
        with _one_thread():
            self._learn_metrics(rows[some], heads[some])
        self._means.adopt(rows, heads, released.masses[order], len(self.classes))
        self._fit_budget()
        self._put(rows, heads, released.ids[order])

    def state(self) -> State:
        if self._released is not None:
            return {name: value.copy() for name, value in self._released.state.items()}
        state: State = {
            "head_labels": np.array(self.classes, np.int64),
            "due": np.array(self._due, np.int64),
        }
        state |= {"extremes": self._extremes.copy(), "output": self._output.copy()}
        for number, metric in enumerate(self._store.metrics):
            state |= nest(f"metric.{number}", metric.state())
        return state | self._means.state() | self._store.state()

    def restore(self, state: State) -> None:
        self.classes = take(state, "head_labels", np.int64, None).tolist()
        store, n_heads = self._store, len(self.classes)
        require(self._room() >= store.open_bytes, "max_memory is too small")
        self._now = int(take(state, "n_samples_seen", np.int64))
        if "prototypes" in state:
            self._released = Prototypes(state, self._layout, n_heads)
            if self.nbytes + 16 * self._columns[-1].stop > self._budget:
                self._adopt(self._released, self._now)
            return
        self._due = int(take(state, "due", np.int64))
        self._extremes = take(state, "extremes", np.float32, 2, store.width).copy()
        self._output = take(state, "output", np.float64, *self._output.shape).copy()
        require((self._output >= 0).all(), "its output neuron is damaged")
        page = store.restore(state, n_heads)
        with _one_thread():
            store.measure(
                [m.restored(section(f"metric.{i}", state)) for i, m in enumerate(store.metrics)]
            )
            store.seal_if_due()
        self._means.measure(store.metrics[-1])
        self._means.restore(state, n_heads)
        self._fit_budget()  # The state may come from a larger one.
        self._put(*page)

    @property
    def nbytes(self) -> int:
        return (
            self._released.nbytes if self._released else self._store.nbytes + self._beside_store()
        )

    @property
    def n_regions(self) -> int:
        return self.n_prototypes

    @property
    def n_prototypes(self) -> int:
        return len(self._released.ids if self._released else self._store)
