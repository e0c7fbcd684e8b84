"""What Lightning lacks for resuming a run exactly."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor


class Resumable:
    """A loader of ``length`` batches whose ``batches()`` starts where the trainer left off."""

    def __init__(self, batches: Callable[[], Iterator[Any]], length: int) -> None:
        self._batches = batches
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return self._batches()

    def state_dict(self) -> dict[str, Any]:
        """Nothing: the trainer holds the position. Without this method it would warn."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """See ``state_dict``."""


def reopen_epoch(trainer: Trainer) -> None:
    """Have a restored trainer finish an epoch that a limit such as ``max_steps`` cut short.

    Lightning counts that epoch as done, and would skip the rest of its samples.
    """
    loop: Any = trainer.fit_loop
    epochs, batches = loop.epoch_progress, loop.epoch_loop.batch_progress
    if batches.current.processed == 0 or batches.is_last_batch:
        return
    if epochs.current.processed == epochs.current.started:
        for count in (epochs.current, epochs.total):
            count.processed = count.completed = count.started - 1
        loop.restarting = True


def random_state(trainer: Trainer | None) -> dict[str, Tensor]:
    """Torch's generators, which dropout and random transforms draw on."""
    state = {"cpu": torch.get_rng_state()}
    if trainer is not None and trainer.strategy.root_device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(trainer.strategy.root_device)
    return state


def restore_random(trainer: Trainer, state: dict[str, Tensor]) -> None:
    """Go back to a ``random_state``."""
    torch.set_rng_state(state["cpu"].cpu())
    if "cuda" in state and trainer.strategy.root_device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"].cpu(), trainer.strategy.root_device)
