"""What the classifiers share that keep only each class's mean and second moments."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import seed_number
from avalanche_gln._common.logits import UNSEEN, check_numbering
from avalanche_gln._common.sizes import format_bytes
from avalanche_gln._common.turns import reads, writes
from avalanche_gln.models._data.devices import for_float64, is_present
from avalanche_gln.models._data.inputs import as_labels, as_rows
from avalanche_gln.models._online import OnlineClassifier
from avalanche_gln.models._runtime.budget import MemoryLimitError, available_bytes

CHUNK = 2048
#: A solve takes several times a model's memory, so threads wait for the first one's.
_SOLVING = threading.Lock()


class ClosedFormClassifier(OnlineClassifier):
    """Adds each batch to running sums, and solves for its weights at the next prediction.

    Nothing is forgotten, and only rounding depends on the order or the size of the batches.
    The sums are float64, so on a device without that type they stay on the CPU.
    """

    #: The attributes that are arguments of the constructor, but for ``seed`` and ``features``.
    _HYPERPARAMETERS: ClassVar[tuple[str, ...]]
    #: The buffers that have a row for each class.
    _BY_CLASS: ClassVar[tuple[str, ...]] = ("counts", "means")

    means: Tensor
    counts: Tensor
    stored_seed: Tensor
    #: The model's device, if the sums could not follow it there.
    _elsewhere: torch.device | None = None

    def __init__(self, n_features: int, seed: int | None, features: nn.Module | None) -> None:
        super().__init__(features)
        seed = int(torch.randint(2**31, ())) if seed is None else seed
        self.register_buffer("stored_seed", torch.tensor(seed_number(seed)))
        self.register_buffer("counts", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("means", torch.zeros(0, n_features, dtype=torch.float64))
        self._weights: Tensor | None = None

    @property
    def seed(self) -> int:
        """The seed of any random features. Strategies shuffle by it too."""
        return int(self.stored_seed)

    @property
    @reads
    def n_samples_seen(self) -> int:
        """The number of samples learned."""
        return int(self.counts.sum())

    @property
    @reads
    def nbytes(self) -> int:
        """The size of the state."""
        return sum(buffer.nbytes for buffer in self.buffers(recurse=False))

    @property
    @reads
    def classes(self) -> list[int]:
        """The labels learned, in order."""
        return self.counts.nonzero().flatten().tolist()

    @property
    def config(self) -> dict[str, Any]:
        """The hyperparameters as plain data, for `from_config`."""
        # A user's subclass that adds no hyperparameter is saved as the model that it extends.
        model = next(kind for kind in type(self).__mro__ if "_HYPERPARAMETERS" in vars(kind))
        names = (*self._HYPERPARAMETERS, "seed")
        return {"model": model.__name__} | {name: getattr(self, name) for name in names}

    @writes
    def learn(self, x: Any, y: Any) -> Tensor:
        """Take in a batch, and return ``[batch, classes]`` scores from before it.

        The scores are those of the nearest mean alone, since a solve per batch would cost more
        than the learning.
        """
        x, y = self._rows(x), torch.from_numpy(as_labels(y, None)).to(self.counts.device)
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} samples but y has {len(y)} labels.")
        if len(x) == 0:
            return self(x)
        with torch.inference_mode(False), torch.autocast(x.device.type, enabled=False):
            width = max(int(y.max()) + 1, len(self.counts))
            row_bytes = 8 * max(self.means.shape[1], x.shape[1])
            check_numbering(width, len({*self.classes, *y.tolist()}), 8 * len(x) + row_bytes)
            self._make_room(x.shape[1], width)
            self._weights = None
            return self._learn(x, y).to(self._device)

    @reads
    def forward(self, x: Any) -> Tensor:
        """``[batch, classes]`` logits. Unseen classes get -1000 or less."""
        x = self._rows(x)
        if len(x) == 0 or self.n_samples_seen == 0:
            return self._no_scores(x).to(self._device)
        check_numbering(len(self.counts), int(self.counts.count_nonzero()), 8 * len(x))
        with torch.autocast(x.device.type, enabled=False):
            if self._weights is None:
                with _SOLVING:
                    self._weights = self._solve() if self._weights is None else self._weights
            weights = self._weights.to(x.device)
            pieces = [self._scores(self.embed(rows), weights) for rows in x.split(CHUNK)]
        return _logits(torch.cat(pieces), self.counts).to(self._device)

    @writes
    def forget(self, classes: int | Iterable[int]) -> None:
        """Remove classes. A scatter matrix that all classes share keeps their part of it."""
        if labels := sorted(self._known(classes)):
            with torch.inference_mode(False):
                self._remove(torch.tensor(labels, device=self.counts.device))
            self._weights = None

    def _remove(self, labels: Tensor) -> None:
        """Empty these classes' rows, and drop the empty ones at the end."""
        size = max(set(self.classes) - set(labels.tolist()), default=-1) + 1
        for name in self._BY_CLASS:
            setattr(self, name, getattr(self, name).index_fill(0, labels, 0)[:size].clone())
            if size == 0 and getattr(self, name).ndim == 2 and not hasattr(self, "n_features"):
                setattr(self, name, getattr(self, name).new_zeros(0, 0))  # Any width may follow.

    def embed(self, x: Tensor) -> Tensor:
        """The ``[batch, n_features]`` features of flat float32 rows, once there was a ``learn``."""
        return x

    @property
    def _device(self) -> torch.device:
        return self._elsewhere or self.counts.device

    @property
    def _input_width(self) -> int:
        """0 until a batch has fixed it."""
        return self.means.shape[1]

    @abstractmethod
    def _solve(self) -> Tensor:
        """The weights that `_scores` takes."""

    def _scores(self, features: Tensor, weights: Tensor) -> Tensor:
        """``[batch, classes]``, where the highest wins."""
        return features.double() @ weights.T

    def _add_scatter(self, within: Tensor, y: Tensor, between: Tensor, labels: Tensor) -> None:
        """Take in rows whose outer products are a batch's share of its classes' scatter.

        ``within`` has a row for each of ``y``, and ``between`` for each distinct one, ``labels``.
        """

    def _make_room(self, width: int, n_classes: int) -> None:
        extra = n_classes - len(self.counts)
        new_columns = 0 if self.means.shape[1] else width
        self.counts = nn.functional.pad(self.counts, (0, extra))
        self.means = nn.functional.pad(self.means, (0, new_columns, 0, extra))

    def _learn(self, x: Tensor, y: Tensor) -> Tensor:
        means, counts, pieces = self.means, self.counts, []
        for rows, labels in zip(x.split(CHUNK), y.split(CHUNK), strict=True):
            features = self.embed(rows)
            pieces.append(self._nearest_mean(features, means, counts))
            self._absorb(features, labels)
        return torch.cat(pieces)

    def _absorb(self, features: Tensor, y: Tensor) -> None:
        """Merge a batch's means and scatter into the totals (Chan, Golub and LeVeque)."""
        labels, index, added = y.unique(return_inverse=True, return_counts=True)
        sums = features.new_zeros(len(labels), features.shape[1]).index_add_(0, index, features)
        means, before = sums / added[:, None], self.counts[labels].double()
        shift = means - self.means[labels]
        share = (added / (before + added))[:, None]
        between = ((before[:, None] * share).sqrt() * shift).float()
        self._add_scatter(features - means[index], y, between, labels)
        self.means = self.means.index_add(0, labels, share * shift)
        self.counts = self.counts.index_add(0, labels, added)

    def _nearest_mean(self, features: Tensor, means: Tensor, counts: Tensor) -> Tensor:
        if not counts.any():
            return self._no_scores(features)
        return _logits(discriminants(features, means, means), counts)

    def _no_scores(self, x: Tensor) -> Tensor:
        return x.new_full((len(x), max(len(self.counts), 1)), UNSEEN)

    def _rows(self, x: Any) -> Tensor:
        rows = torch.from_numpy(as_rows("x", x, self.features)).to(self.counts.device)
        if len(rows) and self._input_width not in (0, rows.shape[1]):
            raise ValueError(f"x has width {rows.shape[1]}, but had {self._input_width} before.")
        return rows

    @writes
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        device = fn(torch.empty(0, dtype=torch.float32, device=self._device)).device
        home = for_float64(device)
        if home != self.counts.device:
            self._weights = None
        if home == device:
            super()._apply(fn, recurse)
        else:
            for child in self.children() if recurse else ():
                child._apply(fn)
            super()._apply(lambda tensor: tensor.to(home), recurse=False)
        self._elsewhere = None if home == device else device
        return self

    @reads
    def __getstate__(self) -> dict[str, Any]:
        # Copies, because pickling goes on after this call, when another thread may be learning.
        buffers = {name: buffer.clone() for name, buffer in self.named_buffers(recurse=False)}
        return super().__getstate__() | {"_buffers": buffers}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._elsewhere and not is_present(self._elsewhere):
            self._elsewhere = None

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        # Copies, because learning adds to the scatter in place and a snapshot must not follow.
        buffers = self.named_buffers(recurse=False)
        destination.update({prefix + name: buffer.clone() for name, buffer in buffers})

    @writes
    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        stored = state.get(f"{prefix}means", self.means).shape[1]
        if stored != getattr(self, "n_features", stored):
            raise ValueError(f"The state has {stored} features, not {self.n_features}.")
        with torch.inference_mode(False):
            for name, buffer in self.named_buffers(recurse=False):
                setattr(self, name, buffer.new_zeros(state.get(prefix + name, buffer).shape))
        self._weights = None
        super()._load_from_state_dict(state, prefix, *args)


def discriminants(features: Tensor, weights: Tensor, means: Tensor) -> Tensor:
    """``[batch, classes]`` scores, where ``weights`` is the means times an inverse covariance."""
    return features.double() @ weights.T - (weights * means).sum(1) / 2


def require_memory(what: str, needed: int, device: torch.device | str = "cpu") -> None:
    """Refuse ``what`` if ``needed`` bytes are not free."""
    if needed > available_bytes(torch.device(device)):
        raise MemoryLimitError(f"{what} needs {format_bytes(needed)}, more than is free.")


def _logits(scores: Tensor, counts: Tensor) -> Tensor:
    # Relative to the best class, because the part that all share can exceed float32's precision.
    scores = (scores - scores[:, counts > 0].amax(1, keepdim=True)).float()
    floor = scores[:, counts > 0].amin(1, keepdim=True).clamp(max=UNSEEN)
    return torch.where(counts > 0, scores, floor)
