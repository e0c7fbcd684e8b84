"""The gated linear network, as users see it."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from avalanche_gln._common.checks import one_of, real_number, seed_number, whole_number
from avalanche_gln._common.turns import reads, writes
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.inputs import MOST_CLASSES, as_labels
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._gating.growing import GrowingGating
from avalanche_gln.models._inspection import InspectableModule
from avalanche_gln.models._learners.families import family_of
from avalanche_gln.models._runtime import file_format, settings
from avalanche_gln.models._runtime.engine import Engine
from avalanche_gln.models._runtime.interrupts import uninterrupted
from avalanche_gln.models._runtime.sharding import Sharded
from avalanche_gln.models._runtime.standardize import MODES


class GatedLinearNetwork(InspectableModule):
    """A classifier that learns one sample at a time, without backpropagation.

    Each neuron's gate maps the context to one region, whose weights give a logit ``a = w·u + b``
    from the layer's input ``u``. Every neuron learns the target itself: ``w += lr (y - σ(a)) u``.
    See Veness et al., *Gated Linear Networks* (2021), and Munari, *Extending Gated Linear Networks
    for Continual Learning* (2022).

    By default the model depends only on the seed and the order of the samples, bit for bit.

    Args:
        gating: How neurons choose their region.
        n_classes: The number of classes. By default a class is added with its first sample.
        layers: Neurons in each layer of each class's network; by default ``(100, 25, 1)``.
        lr: The learning rate; by default 0.01.
        standardize: ``"online"``, ``"offline"``, ``"global"`` or ``"none"``. By default online for
            fixed gates, and none for those that grow.
        statistics_from: Samples that ``"offline"`` and ``"global"`` take their statistics from: of
            ``x``, or a pair ``(x, context)``.
        scale: ``"auto"`` makes the result independent of the data's units. A number multiplies the
            data. By default it is taken as it comes, with a warning if it is far from MNIST's
            scale. The adaptive gating needs none.
        saturation: With fixed gates, a neuron beyond a probability of 0.99 is not updated
            (``"skip"``), or is if it is wrong (``"recover"``, for labels that drift).
        features: A module to run on ``x`` first. The network keeps a frozen copy.
        seed: Fixes gates and dropout. By default it is drawn from PyTorch's generator.
        max_memory: The most that the model may hold, in bytes or like ``"2GiB"``. By default half
            of the available memory.
        backend: ``"compiled"`` kernels on the CPU, which is what ``"auto"`` means on any device;
            or ``"torch"`` or ``"triton"``, on the network's device. ``features`` and the logits are
            on that device whichever it is.

    Example:
        >>> from sklearn.datasets import load_digits
        >>> x, y = load_digits(return_X_y=True)
        >>> net = GatedLinearNetwork(GrowingGating(threshold=2.0), n_classes=10, seed=0)
        >>> _ = net.learn(x[:1500] / 16, y[:1500])
        >>> predictions = net(x[1500:] / 16).argmax(dim=1).numpy()
        >>> bool((predictions == y[1500:]).mean() > 0.85)
        True
    """

    def __init__(
        self,
        gating: Gating,
        n_classes: int | None = None,
        *,
        layers: Sequence[int] | None = None,
        lr: float | None = None,
        standardize: str | None = None,
        statistics_from: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
        scale: float | str | None = None,
        saturation: str = "skip",
        features: nn.Module | None = None,
        seed: int | None = None,
        max_memory: int | str | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__(features)
        family = family_of(gating)
        if n_classes is not None:
            n_classes = whole_number("n_classes", n_classes, 1, MOST_CLASSES)
        mode = family.standardize if standardize is None else standardize
        self._settings = settings.Settings(
            gating=gating,
            n_classes=n_classes,
            layers=settings.checked_layers(gating, family.layers if layers is None else layers),
            lr=real_number("lr", family.lr if lr is None else lr, 1e6),
            standardize=one_of("standardize", mode, MODES),
            saturation=one_of("saturation", saturation, ("skip", "recover")),
            seed=seed_number(int(torch.randint(2**31, ())) if seed is None else seed),
            max_memory=settings.checked_limit(gating, max_memory),
            backend=settings.checked_backend(gating, backend),
            scale=settings.checked_scale(gating, scale),
            statistics=settings.measure(mode, statistics_from, self.features),
        )

    @writes
    def learn(self, x: ArrayLike, y: ArrayLike, context: ArrayLike | None = None) -> Tensor:
        """Make one update for each sample, in order.

        After Ctrl-C or a `MemoryLimitError` the model is the one that its first `n_samples_seen`
        samples give.

        Args:
            x: ``[batch, ...]``; flattened.
            y: ``[batch]``, labels from 0.
            context: ``[batch, ...]``, what the gates see; by default ``x``.

        Returns:
            The logits ``[batch, classes]`` from before each sample's update.
        """
        labels = as_labels(y, self.n_classes)
        samples = self._read(x, context)
        if len(labels) != len(samples[0]):
            raise ValueError(f"x has {len(samples[0])} samples, but y has {len(labels)} labels.")
        self._check_same(*samples, labels)
        if len(labels) == 0:
            return self._neutral_logits(0)

        widths = [part.shape[1] for part in samples]
        engine = self._engine or Engine(
            self._settings, widths, self.features, self._device, self._shards
        )
        before = engine.n_samples
        try:
            logits = engine.learn(samples, labels)
        finally:
            if engine.n_samples and not before:
                self._engine = engine
        for warning in engine.warnings(samples, labels):
            warnings.warn(warning, stacklevel=4)
        return torch.from_numpy(logits).to(self._device)

    @reads
    def forward(self, x: ArrayLike, context: ArrayLike | None = None) -> Tensor:
        """The logits ``[batch, classes]``. The model does not change.

        There is a column for each of ``n_classes``, or else for each label up to the largest so
        far. Labels in between that have not been seen get -1000 or less.
        """
        samples = self._read(x, context)
        self._check_same(*samples)
        if self._engine is None or len(samples[0]) == 0:
            return self._neutral_logits(len(samples[0]))
        return torch.from_numpy(self._engine.predict(samples)).to(self._device)

    def predict_proba(self, x: ArrayLike, context: ArrayLike | None = None) -> Tensor:
        """Probabilities ``[batch, classes]``, in the columns of the logits. Each row sums to 1."""
        return self(x, context).softmax(dim=1)

    @writes
    def forget(self, classes: int | Iterable[int]) -> None:
        """Remove classes and free their memory. A class returns, as new, with its next sample.

        For a moment this takes as much memory again as the model, or twice that for the adaptive
        gating. The manual says which traces of a class remain. Forgetting all leaves none.
        """
        if labels := self._known(classes):
            assert self._engine is not None
            stays = self._engine.without(labels) if len(labels) < len(self.classes) else {}
            self._restore(self._identity() | stays)

    @writes
    def prune(self, max_count: int = 1) -> int:
        """Free the regions that trained on at most ``max_count`` samples, and say how many.

        Every neuron keeps at least its most used region. This is for `GrowingGating` only.
        """
        max_count = whole_number("max_count", max_count, 0)
        if not isinstance(self.gating, GrowingGating):
            raise ValueError(f"Only GrowingGating can be pruned, not {type(self.gating).__name__}.")
        with uninterrupted():
            return self._engine.learner.prune(max_count) if self._engine else 0

    @property
    def gating(self) -> Gating:
        """The gating, as given."""
        return self._settings.gating

    @property
    def n_classes(self) -> int | None:
        """The number of classes, as given."""
        return self._settings.n_classes

    @property
    @reads
    def classes(self) -> list[int]:
        """The labels that the network can predict, in order."""
        return list(self._engine.classes) if self._engine else []

    @property
    def max_memory(self) -> int | None:
        """The limit on `nbytes`, or ``None`` for a share of what is available. It can be set."""
        return self._settings.max_memory

    @max_memory.setter
    @writes
    def max_memory(self, size: int | str | None) -> None:
        limit = settings.checked_limit(self.gating, size)
        changed = dataclasses.replace(self._settings, max_memory=limit)
        with uninterrupted():
            if self._engine:
                self._engine = self._engine.with_limit(changed, self.features)
            self._settings = changed

    @property
    def backend(self) -> str:
        """The backend, as given. Setting it moves all that was learned to another one."""
        return self._settings.backend

    @backend.setter
    @writes
    def backend(self, name: str) -> None:
        name = settings.checked_backend(self.gating, name)
        if name != self.backend:
            self._restore(self._state(), backend=name)

    @property
    def seed(self) -> int:
        """The seed in use."""
        return self._settings.seed

    @property
    @reads
    def n_samples_seen(self) -> int:
        """The samples learned so far."""
        return self._engine.n_samples if self._engine else 0

    @property
    @reads
    def n_regions(self) -> int:
        """The regions, over all neurons, that have trained on a sample."""
        return self._engine.learner.n_regions if self._engine else 0

    @property
    @reads
    def n_prototypes(self) -> int:
        """The distinct prototypes held."""
        return self._engine.learner.n_prototypes if self._engine else 0

    @property
    @reads
    def nbytes(self) -> int:
        """The memory of gates, weights and statistics, which ``max_memory`` limits."""
        return self._engine.nbytes if self._engine else 0

    @property
    def config(self) -> dict[str, Any]:
        """The hyperparameters as plain data, for `from_config`."""
        return self._settings.to_config()

    @property
    @reads
    def chosen(self) -> dict[str, Any]:
        """The ``threshold`` in force, if it is automatic."""
        return self._engine.learner.chosen if self._engine else {}

    @classmethod
    def from_config(
        cls,
        config: Mapping[str, Any],
        features: nn.Module | None = None,
        gating: Gating | None = None,
    ) -> Self:
        """An untrained network. Code is not in a `config`: pass ``features`` or a custom gating."""
        return cls._named_in(config)(**settings.arguments_from(config, gating), features=features)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write configuration and state to one file. A failure leaves the previous file whole."""
        state = self.gather_state_dict()
        if state is not None:
            file_format.write(path, self.config, state, self.features)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        features: nn.Module | None = None,
        gating: Gating | None = None,
        max_memory: int | str | None = None,
    ) -> Self:
        """Read what `save` wrote, onto the CPU.

        Args:
            features: If the network had any, a module of the same architecture. Its weights come
                from the file.
            gating: If the network had a custom gating, that gating.
            max_memory: A limit in place of the saved one.
        """
        config, state = file_format.read(path, features)
        if max_memory is not None:
            config["max_memory"] = max_memory
        network = cls.from_config(config, features, gating)
        network.load_state_dict(state)
        return network

    @writes
    def distribute(self, group: Any = None) -> Self:
        """Keep only this rank's share of the classes of a ``torch.distributed`` group.

        From then on every rank must make the same calls with the same batches, and gets the logits
        that one process would. Counts, ``max_memory`` and ``state_dict`` concern the rank's share.
        """
        if isinstance(self._shards, Sharded):
            return self
        if self._settings.family.shared:
            raise ValueError(
                f"{type(self.gating).__name__} cannot be distributed: its classes share gates."
            )
        shards = Sharded(group)
        state = self._state() | {"seed": np.array(shards.first_ranks(self.seed), np.int64)}
        ignored = {"seed": None, "max_memory": None, "backend": None}
        shards.check_same("settings", *settings.fingerprint(self.config | ignored))
        self._shards = shards
        self._restore(state)
        return self

    @reads
    def gather_state_dict(self) -> dict[str, Tensor] | None:
        """The whole model's ``state_dict`` on the first rank, and ``None`` on the others."""
        whole = self._shards.gather(self._state())
        if whole is None:
            return None
        state = {name: torch.from_numpy(value) for name, value in whole.items()}
        return state | (
            self.features.state_dict(prefix="features.") if self.features is not None else {}
        )

    def extra_repr(self) -> str:
        shown = ("n_classes", "layers", "lr", "standardize", "seed")
        return ", ".join(
            [repr(self.gating), *(f"{n}={getattr(self._settings, n)!r}" for n in shown)]
        )

    def _check_same(self, *arrays: Array) -> None:
        if not self._shards.is_alone:
            self._shards.check_same("batches", *arrays, np.array(self.n_samples_seen))

    def _neutral_logits(self, n_samples: int) -> Tensor:
        width = self.n_classes or (self._engine.classes[-1] + 1 if self._engine else 1)
        return torch.zeros(n_samples, width, dtype=torch.float32, device=self._device)
