"""A network that has met its data: it feeds the learner in steps that succeed or fail whole."""

from collections.abc import Collection, Iterator

import numpy as np
import torch
from torch import nn

from avalanche_gln._common.logits import UNSEEN, check_numbering
from avalanche_gln._common.sizes import format_bytes
from avalanche_gln.models._backends.choice import choose_backend
from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.inputs import MOST_CLASSES, as_rows
from avalanche_gln.models._data.state import numbered, require, take
from avalanche_gln.models._gating.growing import GrowingGating
from avalanche_gln.models._gating.router import Layout
from avalanche_gln.models._learners.base import Linear, Recalled, Training
from avalanche_gln.models._runtime.advice import RUN, Adviser
from avalanche_gln.models._runtime.budget import Allowance, MemoryLimitError
from avalanche_gln.models._runtime.interrupts import uninterrupted
from avalanche_gln.models._runtime.settings import Settings
from avalanche_gln.models._runtime.sharding import Unsharded
from avalanche_gln.models._runtime.standardize import GAIN, Standardizer

#: A step takes at most this many samples, to bound its temporaries.
_MOST_SAMPLES = 2048


class Engine:
    """The standardisation, the classes seen and the learner.

    Samples come as a list: the inputs ``[batch, width]``, then separate contexts if there are any.
    """

    def __init__(
        self,
        settings: Settings,
        widths: list[int],
        features: nn.Module | None,
        device: torch.device,
        shards: Unsharded,
    ) -> None:
        self.widths, self.n_samples = widths, 0
        self.classes: list[int] = []
        self._settings, self._device, self._shards = settings, device, shards
        self._backend = choose_backend(settings.backend, settings.home(device))
        self._allowance = Allowance(settings.max_memory, self._backend.device)

        examples = None
        if (given := settings.gating._examples()) is not None:
            examples = as_rows("prototypes", given, features if len(widths) == 1 else None)
            if examples.shape[1] != widths[-1]:
                raise ValueError(
                    f"prototypes has width {examples.shape[1]}, but the context has {widths[-1]}."
                )
        fixed_gates = not isinstance(settings.gating, GrowingGating)
        self._standardizer = Standardizer(
            settings.standardize, widths, settings.statistics, settings.scale, examples, fixed_gates
        )
        self._adviser = None if settings.family.shared else Adviser(settings)
        layout = Layout(
            input_width=widths[0],
            context_width=widths[-1],
            context_is_input=len(widths) == 1,
            layers=settings.layers,
            seed=settings.seed,
            backend=self._backend,
            scaled_distances=self._standardizer.scales_distances,
            as_contexts=self._standardizer.as_prototypes,
            examples=examples,
            unit=GAIN if settings.scale == "auto" else 1.0,
        )
        training = Training(settings.lr, settings.saturation == "recover", settings.max_memory)
        self.learner = settings.family.learner(settings.gating, layout, training)

    @property
    def nbytes(self) -> int:
        """The memory held between batches."""
        return self.learner.nbytes + self._standardizer.nbytes

    def with_limit(self, settings: Settings, features: nn.Module | None) -> "Engine":
        """This engine, or one like it, under ``settings`` that differ only in ``max_memory``."""
        if settings.family.budget is None:
            self._settings = settings
            self._allowance = Allowance(settings.max_memory, self._backend.device)
            return self
        # A learner that manages its own budget has to be fitted into the new one.
        engine = Engine(settings, self.widths, features, self._device, self._shards)
        engine.restore(self.state())
        return engine

    def predict(self, samples: list[Array]) -> Array:
        """The logits ``[batch, classes]``."""
        self._check_backend()
        logits = self._empty_logits(len(samples[0]), self.classes)
        for rows, batch in self._batches(samples):
            self._lay_out(self.learner.predict(batch), self.classes, logits[rows])
        return logits

    def novelty(self, samples: list[Array]) -> Array:
        """Each sample's distance ``[batch]`` from what was learned."""
        self._check_backend()
        return np.concatenate([self.learner.novelty(batch) for _, batch in self._batches(samples)])

    def explain(self, samples: list[Array], labels: Array) -> Linear | Recalled:
        """What the logit of each sample's label is made of, in the units of the raw inputs."""
        places = {label: head for head, label in enumerate(self.learner.classes)}
        heads = np.array([places[label] for label in labels.tolist()])
        parts = [self.learner.explain(batch, heads[rows]) for rows, batch in self._batches(samples)]
        whole = type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.before(*self._standardizer.frame(0, self.n_samples))

    def warnings(self, samples: list[Array], labels: Array) -> list[str]:
        """What the user should be told, now that these samples have been learned."""
        found = list(self._adviser.warnings(samples[0], labels)) if self._adviser else []
        if self.n_samples - len(labels) < RUN <= self.n_samples:
            found += filter(None, [self.learner.warning(self.n_samples)])
        return found

    def without(self, labels: set[int]) -> State:
        """The `state` but for these classes, which are not all that there are."""
        remaining = np.array([label for label in self.classes if label not in labels], np.int64)
        return self._own_state() | {"classes": remaining} | self.learner.state_without(labels)

    def learn(self, samples: list[Array], labels: Array) -> Array:
        """Learn the samples in order; return the logits from before each update."""
        self._check_backend()
        logits = self._empty_logits(len(labels), {*self.classes, *labels.tolist()})
        start, most = 0, _MOST_SAMPLES
        while start < len(labels):
            ahead = labels[start : start + min(most, self._step_size())]
            size, new_classes = self._next_step(ahead)
            rows = slice(start, start + size)
            try:
                with uninterrupted():
                    self._step([p[rows] for p in samples], labels[rows], new_classes, logits[rows])
            except MemoryLimitError:
                # Taking all that fits makes the place of the stop independent of the batch size.
                if size == 1:
                    raise
                most = size // 2
            else:
                start += size
        return logits

    def _batches(self, samples: list[Array]) -> Iterator[tuple[slice, Batch]]:
        step = self._step_size()
        for start in range(0, len(samples[0]), step):
            rows = slice(start, start + step)
            yield rows, self._standardizer.apply([part[rows] for part in samples], self.n_samples)

    def _check_backend(self) -> None:
        if self._backend.refusal:
            raise RuntimeError(self._backend.refusal)

    def _step_size(self) -> int:
        n_neurons = max(len(self.classes), 1) * sum(self._settings.layers)
        return min(max(self._backend.most_visits // n_neurons // 64 * 64, 64), _MOST_SAMPLES)

    def _next_step(self, labels: Array) -> tuple[int, list[int]]:
        """The next step's size and new classes. A sample that brings some has a step to itself."""
        if self._settings.n_classes is not None:
            if len(self.classes) == self._settings.n_classes:
                return len(labels), []
            if not self.classes:  # A class that was forgotten returns only with a sample.
                return 1, list(range(self._settings.n_classes))
        known, listed = set(self.classes), labels.tolist()
        size = next((i for i, label in enumerate(listed) if label not in known), len(listed))
        return (size, []) if size else (1, listed[:1])

    def _step(self, samples: list[Array], labels: Array, new: list[int], logits: Array) -> None:
        batch, statistics = self._standardizer.advance(samples, self.n_samples)
        own = [label for label in new if self._shards.owns(label)]
        outputs = self.learner.learn(batch, labels, own, self._reserve)
        before, self.classes = self.classes, sorted(self.classes + new)
        self._standardizer.statistics = statistics
        self.n_samples += len(labels)
        # A class that only this very label announced must not take part in predicting it.
        self._lay_out(
            outputs, self.classes if self._settings.n_classes and not before else before, logits
        )

    def _reserve(self, extra: int) -> None:
        fits = extra == 0 or self._allowance.permits(self.nbytes, extra)
        if self._shards.all_agree(fits):
            return
        origin = "max_memory" if self._settings.max_memory else "half of the available memory"
        cause = (
            "Another rank reached its memory limit"
            if fits
            else f"The model would need {format_bytes(self.nbytes + extra)}, but may take only "
            f"{format_bytes(self._allowance.limit)} ({origin})"
        )
        raise MemoryLimitError(
            f"{cause}. It stopped after {self.n_samples} samples and is still usable. To go on "
            f"from there, set the network's max_memory higher. Or {self._settings.family.advice}."
        )

    def _empty_logits(self, n_samples: int, labels: Collection[int]) -> Array:
        if (width := self._settings.n_classes) is None:
            check_numbering(width := max(labels) + 1, len(labels), 4 * n_samples)
        return np.empty((n_samples, width), np.float32)

    def _lay_out(self, outputs: Array, known: list[int], logits: Array) -> None:
        """Put the learner's ``outputs`` in the columns of their labels, and mask the others."""
        if self.learner.classes == known == [*range(logits.shape[1])] and self._shards.is_alone:
            logits[:] = outputs
            return
        logits[:] = 0
        logits[:, self.learner.classes] = outputs
        seen = self._shards.add_up(logits)[:, known]
        logits[:] = 2 * seen.min(axis=1, keepdims=True, initial=UNSEEN / 2)
        logits[:, known] = seen

    def state(self) -> State:
        """A copy of everything learned."""
        return self._own_state() | self.learner.state()

    def _own_state(self) -> State:
        own = {"widths": self.widths, "n_samples_seen": self.n_samples, "classes": self.classes}
        state = {name: np.array(value, np.int64) for name, value in own.items()}
        return state | self._standardizer.state()

    def restore(self, state: State) -> None:
        """Take on ``state``, less the classes of other ranks. The engine is new."""
        self.n_samples = int(take(state, "n_samples_seen", np.int64))
        self.classes = sorted(set(take(state, "classes", np.int64, None).tolist()))
        require(self.classes and self.classes[0] >= 0 and self.n_samples > 0, "it is damaged")
        n_classes = self._settings.n_classes or MOST_CLASSES
        require(self.classes[-1] < n_classes, f"it has labels beyond n_classes={n_classes}")
        self._standardizer.restore(state)
        self._adviser = None
        others = tuple(
            f"class.{label}." for label in numbered("class", state) if not self._shards.owns(label)
        )
        self.learner.restore({k: v for k, v in state.items() if not k.startswith(others)})
        own = [label for label in self.classes if self._shards.owns(label)]
        require(sorted(self.learner.classes) == own, "it lacks classes, as one rank's share does")
