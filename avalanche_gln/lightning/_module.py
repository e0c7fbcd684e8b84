"""A gated network as a LightningModule."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor
from torch.nn.functional import cross_entropy
from torchmetrics import Metric, MetricCollection

from avalanche_gln._common.logits import cover_labels
from avalanche_gln._reading.fields import unpack
from avalanche_gln.lightning._boundaries import ends_experience
from avalanche_gln.lightning._class_parallel import ClassParallelStrategy
from avalanche_gln.lightning._packages import NamesItsPackage
from avalanche_gln.lightning._scores import Scores
from avalanche_gln.models import GatedLinearNetwork, GrowingGating, OnlineClassifier

#: Hyperparameters that a state does not depend on, so that loading cannot notice a change.
_RULE = ("lr", "saturation", "threshold", "dropout", "half_life", "width", "shrinkage")
_SIZES = {"regions": "n_regions", "prototypes": "n_prototypes", "model_bytes": "nbytes"}


class GLNModule(NamesItsPackage, LightningModule):
    """Trains an `OnlineClassifier` to the very state that the Avalanche strategies reach.

    A batch is ``(x, y)``, with any further fields ignored, or a dict with ``"x"``, ``"y"``
    and optionally ``"context"``. The module logs ``train_acc`` and ``train_loss``, taken before
    each sample's update; ``val_acc``, ``val_loss``, ``test_acc`` and ``test_loss``; and
    ``model_bytes``, with a gated network's ``regions`` and ``prototypes``.
    ``predict`` returns logits.

    Args:
        network: the network. Checkpoints hold its ``config``, which is accepted in its place.
        prune: as in ``GrowPGLN``. With other data than a whole :class:`StreamDataModule`, an
            experience ends with the last of ``max_epochs``.
        metrics: further multiclass metrics for validation and testing. They are given
            ``[batch, classes]`` probabilities and ``[batch]`` labels.
    """

    def __init__(
        self,
        # Naming the gated network lets a LightningCLI configuration leave out its class_path.
        network: GatedLinearNetwork | OnlineClassifier,
        *,
        prune: bool = False,
        metrics: Metric | MetricCollection | None = None,
    ) -> None:
        super().__init__()
        if isinstance(network, Mapping):
            network = OnlineClassifier.from_config(network)
        if not isinstance(network, OnlineClassifier):
            raise TypeError(
                "network must be an OnlineClassifier such as a GatedLinearNetwork, "
                f"not {type(network).__name__}."
            )
        gating = getattr(network, "gating", network)
        if prune and not isinstance(gating, GrowingGating):
            raise ValueError(f"prune needs GrowingGating, not {type(gating).__name__}.")
        self.network: Any = network
        self.prune = bool(prune)
        self.automatic_optimization = False
        if metrics is not None and not isinstance(metrics, MetricCollection):
            metrics = MetricCollection(metrics)
        self._metrics = metrics
        self._scores = Scores(metrics)
        # The network's sample count at the start of the batch in progress, if there is one.
        self._batch_start: int | None = None
        self._already_learned = 0

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """``[batch, classes]`` logits."""
        return self.network(x, *self._side(context))

    def _side(self, context: Tensor | None) -> list[Tensor | None]:
        """The context as a further argument, which only a gated network is sure to take."""
        gated = isinstance(self.network, GatedLinearNetwork)
        return [context] if gated or context is not None else []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """An optimizer of nothing, whose steps advance ``global_step``."""
        return torch.optim.SGD([{"params": []}], lr=0.0)

    def setup(self, stage: str) -> None:
        """Refuse a trainer that would give a different network."""
        trainer = self.trainer
        if not isinstance(trainer.strategy, SingleDeviceStrategy | ClassParallelStrategy):
            raise ValueError(
                f"GLNModule cannot run under {type(trainer.strategy).__name__}: there are no "
                "gradients to average, so each process would learn a different network. Pass "
                "devices=1, or strategy=ClassParallelStrategy() to share out the classes."
            )
        if trainer.precision not in ("32-true", "bf16-mixed"):
            raise ValueError(
                f"GLNModule cannot run with precision={trainer.precision!r}: the network is "
                "float32 and has no loss to scale. Use '32-true' or 'bf16-mixed'."
            )
        self._batch_start, self._already_learned = None, 0

    def on_fit_start(self) -> None:
        """Say so if the trainer is used up, which Lightning passes over in silence."""
        if (
            self.trainer.ckpt_path is None
            and self.trainer.global_step
            and self.trainer.fit_loop.done
        ):
            warnings.warn(
                "This Trainer has already reached its max_epochs or max_steps, so fit() will "
                "learn nothing. Make a new Trainer, or use fit_stream.",
                stacklevel=2,
            )

    def training_step(self, batch: Any, batch_idx: int) -> None:
        """Learn the batch, one sample at a time."""
        x, y, _, context = unpack(batch)
        skip, self._already_learned = self._already_learned, 0
        self._batch_start = self.network.n_samples_seen - skip
        x, y, context = x[skip:], y[skip:], None if context is None else context[skip:]
        logits = self.network.learn(x, y, *self._side(context))
        if self.prune and ends_experience(self.trainer, batch_idx):
            self.network.prune()
        # Without a step, ModelCheckpoint would write nothing and max_steps would be ignored.
        self.optimizers().step()  # type: ignore[union-attr]
        if len(y) > 0:
            accuracy = (logits.argmax(1) == y).float().mean()
            self.log("train_acc", accuracy, prog_bar=True, batch_size=len(y))
            self.log("train_loss", cross_entropy(logits, y.long()), batch_size=len(y))

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Log the network's size."""
        self._batch_start = None
        names = [name for name, attribute in _SIZES.items() if hasattr(self.network, attribute)]
        sizes = torch.tensor([getattr(self.network, _SIZES[name]) for name in names])
        sizes = self.trainer.strategy.reduce(sizes.to(self.device), reduce_op="sum")
        self.log_dict(dict(zip(names, sizes.float(), strict=True)))

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        """Score the batch."""
        x, y, _, context = unpack(batch)
        logits = cover_labels(self(x, context), y, self.network.n_classes)
        self._scores.update(dataloader_idx, logits, y.long())

    test_step = validation_step

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """``[batch, classes]`` logits. The batch needs no labels."""
        x, _, _, context = unpack(batch, labelled=False)
        return self(x, context)

    def on_validation_epoch_start(self) -> None:
        """Start counting afresh."""
        self._scores = Scores(self._metrics)

    on_test_epoch_start = on_validation_epoch_start

    def on_validation_epoch_end(self) -> None:
        """Log the scores."""
        self.log_dict(self._scores.compute("val"), sync_dist=True, add_dataloader_idx=False)

    def on_test_epoch_end(self) -> None:
        """Log the scores."""
        self.log_dict(self._scores.compute("test"), sync_dist=True, add_dataloader_idx=False)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the configuration, and how much of an interrupted batch has been learned."""
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = {
            "network": self.network.config,
            "prune": self.prune,
        }
        progress: Any = self.trainer.fit_loop.epoch_loop.batch_progress.current
        learned = self._already_learned
        if self._batch_start is not None and progress.processed < progress.started:
            learned = self.network.n_samples_seen - self._batch_start
        checkpoint["gln_samples_into_batch"] = learned

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Lightning serves an interrupted batch again, so note what to leave out of it."""
        self._already_learned = checkpoint.get("gln_samples_into_batch", 0)
        ours = self.network.config
        saved = checkpoint.get(self.CHECKPOINT_HYPER_PARAMS_KEY, {}).get("network")
        if isinstance(saved, Mapping):
            ours, saved = ours | ours.get("gating", {}), {**saved, **saved.get("gating", {})}
            changed = [name for name in _RULE if ours.get(name) != saved.get(name)]
            if changed:
                changes = ", ".join(f"{n}={ours.get(n)!r}, not {saved.get(n)!r}" for n in changed)
                warnings.warn(f"Unlike the checkpoint, this network has {changes}.", stacklevel=2)
