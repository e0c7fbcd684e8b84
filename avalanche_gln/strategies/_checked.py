"""The base of our strategies: Avalanche's loop, with the arguments of its calls checked."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, ClassVar

from avalanche.benchmarks import CLExperience, CLStream
from avalanche.training.templates import SupervisedTemplate
from avalanche.training.templates.base_sgd import PeriodicEval
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from avalanche_gln._common.checks import whole_number
from avalanche_gln._reading.batches import MOST_WORKERS
from avalanche_gln._reading.fields import unpack
from avalanche_gln.strategies._keywords import check_keywords

_SWITCHES = ("shuffle", "drop_last", "pin_memory", "persistent_workers")
#: Periodic evaluation calls ``eval`` with the keywords of ``train``, which are checked already.
_training: ContextVar[Any] = ContextVar("training", default=None)


class CheckedTemplate(SupervisedTemplate):
    """A ``SupervisedTemplate`` that checks the arguments of ``train`` and ``eval``.

    It also reads a batch that is a dict, or that has fields which are no tensors.
    """

    mbatch: Any
    #: What ``train`` and ``eval`` both read, and what only ``train`` does.
    _KEYWORDS: ClassVar[tuple[str, ...]] = (*_SWITCHES, "num_workers", "ffcv_args")
    _TRAIN_KEYWORDS: ClassVar[tuple[str, ...]] = (
        "reset_optimizer_state",
        "remove_params",
        "verbose_optimizer",
    )

    def train(self, experiences: Any, eval_streams: Any = None, **kwargs: Any) -> dict[str, Any]:
        """Learn an experience, or an iterable of them, and return the latest metrics."""
        self._check("train", kwargs, ("eval_streams", *self._KEYWORDS, *self._TRAIN_KEYWORDS))
        experiences = _experiences("train", experiences)
        periodic = any(isinstance(p, PeriodicEval) and p.eval_every >= 0 for p in self.plugins)
        if eval_streams is not None:
            eval_streams = _eval_streams(eval_streams)
            if eval_streams and not periodic:
                warnings.warn(
                    "eval_streams is not evaluated, because the strategy has eval_every=-1. Make "
                    "it with eval_every=0 to evaluate after each experience, or call eval.",
                    stacklevel=2,
                )
        elif isinstance(experiences, Iterator):
            # Avalanche would use up the iterator on finding its default evaluation stream.
            experiences, eval_streams = (list(experiences), None) if periodic else (experiences, [])
        token = _training.set(self)
        try:
            return super().train(experiences, eval_streams, **kwargs)
        finally:
            _training.reset(token)

    def eval(self, exp_list: Any, **kwargs: Any) -> dict[str, Any]:
        """Evaluate an experience, or an iterable of them, and return the latest metrics."""
        if _training.get() is not self:
            self._check("eval", kwargs, self._KEYWORDS)
            if kwargs.get("drop_last"):
                warnings.warn("eval ignores drop_last, and tests every sample.", stacklevel=2)
        return super().eval(_experiences("eval", exp_list), **kwargs)

    def _check(self, call: str, kwargs: dict[str, Any], known: tuple[str, ...]) -> None:
        check_keywords(self, call, kwargs, known)
        for name in _SWITCHES:
            if kwargs.get(name) not in (None, True, False):
                raise ValueError(f"{name} must be True or False, not {kwargs[name]!r}.")
        if kwargs.get("num_workers") is not None:
            whole_number("num_workers", kwargs["num_workers"], 0, MOST_WORKERS)

    def _unpack_minibatch(self) -> None:
        batch = self.mbatch
        if isinstance(batch, Mapping):
            batch = [part for part in unpack(batch)[:3] if part is not None]
        # Avalanche fails on a field that is no tensor, such as the names of files.
        self.mbatch = [self._on_device(part) for part in batch]

    def _on_device(self, part: Any) -> Any:
        if isinstance(part, Tensor):
            return part.to(self.device, non_blocking=True)
        return part.to(self.device) if hasattr(part, "to") else part


def _is_experience(value: Any) -> bool:
    if isinstance(value, Dataset | DataLoader):
        return False
    return isinstance(value, CLExperience) or hasattr(value, "dataset")


def _experiences(taker: str, given: Any) -> Any:
    """``given``, once it is known to be one experience or an iterable of them."""
    if _is_experience(given) or isinstance(given, CLStream):
        return given
    if isinstance(given, Iterator):
        seen = list(islice(given, 1))
        given = chain(seen, given)
    elif isinstance(given, list | tuple):
        seen = list(given)
    elif isinstance(given, Iterable) and not isinstance(given, Dataset | DataLoader | Tensor | str):
        seen = list(islice(given, 1)) if isinstance(given, Sized) else []
    else:
        seen = [given]
    for wrong in (value for value in seen if not _is_experience(value)):
        found = type(wrong).__name__
        found = found if wrong is given else f"an iterable of {found}"
        raise TypeError(
            f"{taker} takes an experience or a stream of them, such as benchmark.test_stream, not "
            f"{found}. avalanche_gln.streams makes a benchmark of your own data."
        )
    return given


def _eval_streams(given: Any) -> list[Any]:
    """A new list, since Avalanche writes into it. One stream or experience may stand alone."""
    if _is_experience(given) and getattr(given.origin_stream, "name", None) == "train":
        raise TypeError(
            "The second argument of train is eval_streams. To learn several experiences, pass "
            "them in one list; to evaluate a training experience, write eval_streams=[experience]."
        )
    alone = isinstance(given, CLStream | Tensor | str) or not isinstance(given, Iterable)
    return [_experiences("eval_streams", stream) for stream in ([given] if alone else given)]
