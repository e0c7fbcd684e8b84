"""The training loop of a network that learns without an optimizer."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from avalanche.distributed import DistributedHelper
from avalanche.training.plugins.evaluation import EvaluationPlugin, default_evaluator
from torch import Tensor

from avalanche_gln._common.checks import flag, one_of, whole_number
from avalanche_gln._common.logits import cover_labels
from avalanche_gln._reading.batches import Batches
from avalanche_gln._reading.fields import unpack
from avalanche_gln.models import OnlineClassifier
from avalanche_gln.strategies._checked import CheckedTemplate
from avalanche_gln.strategies._compatibility import refuse_gradient_plugins
from avalanche_gln.strategies._replay import replay_in_proportion, warn_of_dropped_options

_LOADER_OPTIONS = (
    "num_workers",
    "pin_memory",
    "persistent_workers",
    "multiprocessing_context",
    "prefetch_factor",
    "worker_init_fn",
    "timeout",
)
Evaluator: TypeAlias = EvaluationPlugin | Callable[[], EvaluationPlugin] | None


def arguments_for(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a constructor's ``locals()`` that ``function`` takes too."""
    return {k: v for k, v in arguments.items() if k in inspect.signature(function).parameters}


class GLNStrategy(CheckedTemplate):
    """Trains any :class:`OnlineClassifier`: a network that was loaded, say, or a model of your own.

    A gated network learns one sample at a time, so the batch size changes the speed and not the
    result. Task labels are ignored. In training, ``mb_output`` holds each sample's logits from
    before its own update, and ``loss`` is their cross-entropy, which serves only as a report.

    Args:
        model: the network.
        shuffle: visit each experience in an order fixed by ``model.seed``. Avalanche's classic
            benchmarks are sorted by class, so turn it off only for data in a meaningful order.

    The other arguments are those of Avalanche's own strategies.
    """

    _KEYWORDS = ("shuffle", "drop_last", *_LOADER_OPTIONS)
    _TRAIN_KEYWORDS = ()
    #: The current batch's context, if it has one, as a further argument of the model.
    _side: tuple[Tensor, ...] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Avalanche wraps constructors in a shim that drops surplus positional arguments.
        cls.__init__ = cls.__init__.__wrapped__  # type: ignore[attr-defined, method-assign]

    def __init__(
        self,
        *,
        model: OnlineClassifier,
        shuffle: bool = True,
        train_mb_size: int = 1024,
        train_epochs: int = 1,
        eval_mb_size: int | None = 1024,
        device: str | torch.device = "cpu",
        plugins: Sequence[Any] | None = None,
        evaluator: Evaluator = default_evaluator,
        eval_every: int = -1,
        peval_mode: str = "epoch",
    ) -> None:
        if not hasattr(model, "learn"):
            raise TypeError(
                f"model must be an OnlineClassifier such as a GatedLinearNetwork, "
                f"not {type(model).__name__}."
            )
        if eval_mb_size is not None:
            eval_mb_size = whole_number("eval_mb_size", eval_mb_size, 1)
        if evaluator is None:
            # Avalanche would warn that nothing is logged, which is just what None asks for.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                evaluator = EvaluationPlugin()
        super().__init__(
            model=model,
            optimizer=None,
            train_mb_size=whole_number("train_mb_size", train_mb_size, 1),
            train_epochs=whole_number("train_epochs", train_epochs, 1),
            eval_mb_size=eval_mb_size,
            device=device,
            plugins=plugins,
            evaluator=evaluator,
            eval_every=whole_number("eval_every", eval_every, -1),
            peval_mode=one_of("peval_mode", peval_mode, ("experience", "epoch", "iteration")),
        )
        refuse_gradient_plugins(self.plugins, type(self).__name__)
        self.shuffle = flag("shuffle", shuffle)
        self.model.to(self.device)

    def train(self, experiences: Any, eval_streams: Any = None, **kwargs: Any) -> dict[str, Any]:
        """Learn an experience, or an iterable of them, and return the latest metrics."""
        refuse_gradient_plugins(self.plugins, type(self).__name__)
        if DistributedHelper.is_distributed:
            raise NotImplementedError(
                f"{type(self).__name__} has no gradients for Avalanche's data-parallel training "
                "to average. Use avalanche_gln.lightning.ClassParallelStrategy."
            )
        if not self.shuffle:
            # Passed on, so that the loaders of plugins such as Replay keep the order too.
            kwargs.setdefault("shuffle", False)
        return super().train(experiences, eval_streams, **kwargs)

    def training_epoch(self, **kwargs: Any) -> None:
        """One pass over ``self.dataloader``, with Avalanche's hooks but for the backward ones."""
        if isinstance(self.dataloader, Batches):
            self.dataloader.epoch = self.clock.train_exp_epochs
        for batch in self.dataloader:
            if self._stop_training:
                break
            self.mbatch = batch
            self._unpack_minibatch()
            self._before_training_iteration(**kwargs)
            self._before_forward(**kwargs)
            # Predicting and updating alternate sample by sample, so they are one call.
            self.mb_output = self.model.learn(self.mb_x, self.mb_y, *self._side)
            self._after_forward(**kwargs)
            self.loss = self.criterion()
            self._before_update(**kwargs)
            self._after_update(**kwargs)
            self._after_training_iteration(**kwargs)

    def forward(self) -> Tensor:
        """The logits of the current batch, with a column for every label in it."""
        return cover_labels(self.model(self.mb_x, *self._side), self.mb_y, self.model.n_classes)

    def criterion(self) -> Tensor:
        """The cross-entropy of the current batch."""
        return self._criterion(self.mb_output, self.mb_y.long())

    def make_train_dataloader(
        self, shuffle: bool = True, drop_last: bool = False, **kwargs: Any
    ) -> None:
        """Serve each sample once; Avalanche's loader repeats those of small tasks."""
        self.dataloader = Batches(
            self.adapted_dataset,
            self.train_mb_size,
            seed=self.model.seed if shuffle else None,
            experience=self.clock.train_exp_counter,
            drop_last=drop_last,
            **self._loader_options(kwargs),
        )

    def make_eval_dataloader(self, shuffle: bool = False, **kwargs: Any) -> None:
        """Serve every sample, in order unless asked."""
        seed, options = self.model.seed if shuffle else None, self._loader_options(kwargs)
        self.dataloader = Batches(self.adapted_dataset, self.eval_mb_size, seed, **options)

    def model_adaptation(self, model: OnlineClassifier | None = None) -> OnlineClassifier:
        """Nothing to adapt: the network adds a class when it first learns one."""
        return self.model if model is None else model

    def make_optimizer(self, **kwargs: Any) -> None:
        """There is none."""

    def _before_training_exp(self, **kwargs: Any) -> None:
        with replay_in_proportion(self):
            super()._before_training_exp(**kwargs)
        warn_of_dropped_options(self.dataloader, {k: kwargs.get(k) for k in _LOADER_OPTIONS})

    def _unpack_minibatch(self) -> None:
        batch = self.mbatch
        x, y, task, context = unpack(batch)
        rest = batch[2:] if not isinstance(batch, Mapping) else [] if task is None else [task]
        self.mbatch = [self._on_device(part) for part in (x, y, *rest)]
        self._side = () if context is None else (self._on_device(context),)

    def _train_cleanup(self) -> None:
        super()._train_cleanup()
        self._side = ()

    def _eval_cleanup(self) -> None:
        super()._eval_cleanup()
        self._side = ()

    def _loader_options(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        given = {name: kwargs[name] for name in _LOADER_OPTIONS if kwargs.get(name) is not None}
        return {"pin_memory": self.device.type == "cuda"} | given
