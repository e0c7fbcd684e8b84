"""ISYANA's learning rates for any LightningModule."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from avalanche_gln._reading.fields import Batch, unpack
from avalanche_gln.isyana import RateController
from avalanche_gln.lightning._boundaries import experience_at, serves_whole_stream


class ISYANACallback(Callback):
    """Gives neurons, or directions, the rates that ``ISYANAPlugin`` gives them.

    A batch is ``(x, y)``, ``(x, y, task)`` or a dict, and the logits are the output of the last
    ``Linear`` layer to run. Experiences are those of a :class:`StreamDataModule`; with other data
    each ``fit`` that does not resume begins a new one. ``boundaries="none"`` ignores both.

    The other arguments are those of :class:`~avalanche_gln.isyana.RateController`. Layers are named
    as in the LightningModule's ``named_modules()``.

    Args:
        keys: where a dict holds the input, the labels and optionally the task labels, such as
            ``["pixel_values", "labels"]``.

    Attributes:
        controller: the ``RateController``, with the factors and all that was learned.
    """

    _keys: list[str] | None = None

    def __init__(
        self,
        rule: str = "published",
        *,
        a: float = 1.0,
        b: float | None = None,
        c: float = -0.1,
        similarity: bool | None = None,
        layers: list[str] | None = None,
        seed: int = 0,
        boundaries: str = "given",
        window: int = 1000,
        boost: float = 10.0,
        rank: int = 256,
        keys: list[str] | None = None,
    ) -> None:
        self.controller = RateController(
            rule,
            a=a,
            b=b,
            c=c,
            similarity=similarity,
            layers=layers,
            seed=seed,
            boundaries=boundaries,
            window=window,
            boost=boost,
            rank=rank,
        )
        if keys is not None and (isinstance(keys, str) or len(keys) not in (2, 3)):
            raise ValueError(f"keys must name the input, the labels and any tasks, not {keys!r}.")
        self._keys = keys
        self._experience: int | None = None
        self._unobserved: Batch | None = None
        self._stepping = False
        self._step_hook: RemovableHandle | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Refuse several devices."""
        if stage == "fit" and trainer.world_size > 1:
            raise ValueError(
                "ISYANACallback cannot train on several devices: each would measure relevance on "
                "its own batches and scale its steps differently, so the copies of the model "
                "would drift apart. Pass devices=1."
            )

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Check the layers, and begin a new experience unless this run resumes."""
        self.controller.check(pl_module)
        if trainer.ckpt_path is None and self.controller.boundaries == "given":
            self.controller.end_experience()

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        """Watch the forward pass."""
        self._enter(trainer, batch_idx)
        self._unobserved = self._read(batch)
        self.controller.watch(pl_module)

    def on_before_backward(
        self, trainer: Trainer, pl_module: LightningModule, loss: Tensor
    ) -> None:
        """Learn from the forward pass."""
        self._observe()

    def on_before_optimizer_step(
        self, trainer: Trainer, pl_module: LightningModule, optimizer: Optimizer
    ) -> None:
        """Have the step scaled before any other callback sees it."""
        if self._stepping:
            return  # L-BFGS comes here several times within one step.
        self._observe()
        self._release()
        self.controller.before_step(pl_module, optimizer)
        self._stepping = True
        self._step_hook = optimizer.register_step_post_hook(self._after_step)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Remove every hook, and log each layer's mean factor and the capacity that it has used."""
        self._release()
        interval = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if trainer.loggers and (batch_idx + 1) % interval == 0:
            factors, used = self.controller.factors.items(), self.controller.capacity_used.items()
            pl_module.log_dict({f"ISYANA/mean_factor/{name}": f.mean() for name, f in factors})
            pl_module.log_dict({f"ISYANA/capacity_used/{name}": share for name, share in used})
        if serves_whole_stream(trainer):
            self._enter(trainer, batch_idx + 1)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        """Remove every hook."""
        self._release()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Remove the hooks of a batch that the module chose to skip."""
        self._release()

    def state_dict(self) -> dict[str, Any]:
        """The controller's state and the current experience."""
        return {"controller": self.controller.state_dict(), "experience": self._experience}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore a ``state_dict``."""
        self.controller.load_state_dict(state_dict["controller"])
        self._experience = state_dict["experience"]

    def _enter(self, trainer: Trainer, batch_idx: int) -> None:
        given = self.controller.boundaries == "given"
        if given and (experience := experience_at(trainer, batch_idx)) != self._experience:
            self.controller.end_experience()
            self._experience = experience

    def _read(self, batch: Any) -> Batch:
        given = self.controller.boundaries == "given"
        if given and self.controller.config["rule"] == "directional":
            return Batch(batch)  # It reads nothing of a batch, which may therefore be anything.
        if self._keys is None:
            try:
                parts = unpack(batch)
            except ValueError as error:
                raise ValueError(f"{error} For other keys, give ISYANACallback keys=.") from None
        elif not isinstance(batch, Mapping) or not all(key in batch for key in self._keys):
            found = list(batch) if isinstance(batch, Mapping) else type(batch).__name__
            raise ValueError(f"A batch must be a dict with the keys {self._keys}, not {found}.")
        else:
            parts = Batch(*(batch[key] for key in self._keys))
        return parts if given else parts._replace(task=None)

    def _observe(self) -> None:
        batch, self._unobserved = self._unobserved, None
        if batch is not None:
            self.controller.observe(batch.x, batch.y, tasks=batch.task)

    def _after_step(self, *_: Any) -> None:
        self._stepping = False
        self.controller.after_step()

    def _release(self) -> None:
        self._unobserved = None
        self.controller.release()
        if self._stepping:  # A gradient scaler skipped the step, or it failed.
            self._after_step()
        if self._step_hook is not None:
            self._step_hook.remove()
            self._step_hook = None
