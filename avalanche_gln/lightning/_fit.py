"""Training through a benchmark's experiences, and testing on all of them after each."""

import os
from collections.abc import Iterable
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from avalanche_gln._common.logits import widen
from avalanche_gln._reading.fields import fields, label_tensor
from avalanche_gln.lightning._checkpoint_io import AtomicCheckpointIO
from avalanche_gln.lightning._data import StreamDataModule
from avalanche_gln.lightning._packages import refuse_other_package
from avalanche_gln.metrics import AccuracyMatrix
from avalanche_gln.models import OnlineClassifier

_WOULD_CUT_THE_STREAM = ("max_epochs", "min_epochs", "limit_train_batches", "overfit_batches")


def fit_stream(
    module: LightningModule,
    data: StreamDataModule,
    *,
    ckpt_path: str | os.PathLike[str] | None = None,
    **trainer_options: Any,
) -> AccuracyMatrix:
    """Train through all the experiences in one ``fit``, and return the filled accuracy matrix.

    Before training and after each experience the module is tested on every test experience,
    through its ``predict_step(batch, batch_idx)`` if it defines one and ``module(x)``
    otherwise. Either may return logits or labels.

    Args:
        module: a :class:`GLNModule` or any other classifier.
        data: the benchmark.
        ckpt_path: a checkpoint of an earlier call to resume from. It holds the matrix so far.
        **trainer_options: for the ``Trainer``. Validation is off unless ``val_check_interval``
            is among them.
    """
    plugins = _listed(trainer_options.get("plugins"))
    refuse_other_package(module, trainer_options.get("strategy"), *plugins)
    if not isinstance(data, StreamDataModule):
        raise TypeError(f"data must be a StreamDataModule, not {type(data).__name__}.")
    if data._experience is not None:
        raise ValueError("fit_stream trains on every experience: leave out experience=.")
    for name in _WOULD_CUT_THE_STREAM:
        if name in trainer_options:
            raise ValueError(
                f"fit_stream takes no {name}, as the whole stream is one epoch. For several "
                "passes over each experience, use StreamDataModule(train_epochs=)."
            )
    recorder = _Recorder(data)
    callbacks = [*_listed(trainer_options.pop("callbacks", None)), recorder]
    options: dict[str, Any] = {"num_sanity_val_steps": 0, "log_every_n_steps": 1}
    if "val_check_interval" not in trainer_options:
        options["limit_val_batches"] = 0
    trainer = Trainer(max_epochs=1, callbacks=callbacks, **options | trainer_options)
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = AtomicCheckpointIO()
    trainer.fit(module, datamodule=data, ckpt_path=None if ckpt_path is None else str(ckpt_path))
    return recorder.matrix


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) else [] if given is None else [given]


class _Recorder(Callback):
    def __init__(self, data: StreamDataModule) -> None:
        self._data = data
        self._loaders = data.test_dataloader()
        n_experiences = len(data._datasets)
        if len(self._loaders) != n_experiences:
            raise ValueError(
                "An accuracy matrix needs one test experience for each training experience, but "
                f"there are {len(self._loaders)} and {n_experiences}."
            )
        # Every process tests on every sample, so there is nothing to add up between them.
        self.matrix: AccuracyMatrix = AccuracyMatrix(n_experiences, sync_on_compute=False)
        self.matrix.persistent(True)
        self._rows: int = 0

    @property
    def state_key(self) -> str:
        return "fit_stream"

    def state_dict(self) -> dict[str, Any]:
        return {"matrix": self.matrix.state_dict(), "rows": self._rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.matrix.load_state_dict(state_dict["matrix"])
        self._rows = state_dict["rows"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # The untrained row, or one that an interruption left unfinished.
        self._record(trainer, module)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self._record(trainer, module)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning skips training altogether on resuming after the last batch.
        if self._rows == len(self._loaders):
            self._record(trainer, module)

    def _record(self, trainer: Trainer, module: LightningModule) -> None:
        batches: Any = trainer.fit_loop.epoch_loop.batch_progress.total
        n_trained = self._data.experience_at(batches.processed)
        if n_trained < self._rows:
            return
        modes = {part: part.training for part in module.modules()}
        module.eval()
        try:
            with torch.no_grad(), trainer.precision_plugin.predict_step_context():
                for experience, loader in enumerate(self._loaders):
                    cell = {"n_trained": n_trained, "experience": experience}
                    self.matrix.discard(**cell)
                    for number, batch in enumerate(loader):
                        predictions, labels = _predict(trainer, module, batch, number)
                        self.matrix.update(predictions, labels, **cell)
        finally:
            for part, training in modes.items():
                part.training = training
        self._rows = n_trained + 1
        if n_trained > 0:
            self._log(trainer, n_trained)

    def _log(self, trainer: Trainer, n_trained: int) -> None:
        result = self.matrix.compute()
        values = {name: result[name] for name in ("acc", "a", "bwt", "fwt")}
        values |= {f"experience_{i}": v for i, v in enumerate(result["matrix"][n_trained - 1])}
        known = {f"stream/{name}": float(v) for name, v in values.items() if not v.isnan()}
        for logger in trainer.loggers:
            logger.log_metrics(known, step=trainer.global_step)


def _predict(
    trainer: Trainer, module: LightningModule, batch: Any, number: int
) -> tuple[Tensor, Tensor]:
    """The predictions and the labels, after all that Lightning does to a batch on its way in."""
    batch = module._on_before_batch_transfer(trainer.precision_plugin.convert_input(batch))
    batch = trainer.strategy.batch_to_device(batch, module.device)
    parts = fields(batch)
    labels = label_tensor(parts.y)
    own_step = is_overridden("predict_step", module)
    predictions = module.predict_step(batch, number) if own_step else module(parts.x)
    gated = any(isinstance(part, OnlineClassifier) for part in module.modules())
    if gated and predictions.ndim == 2:
        # Its one column before it has met a second class is no binary logit.
        predictions = widen(predictions, 2)
    return predictions, labels
