"""Where experiences end. StreamDataModule is recognised by its attributes, to spare the import."""

from typing import Any


def experience_at(trainer: Any, batch_idx: int) -> int | None:
    """The experience of a training batch, or None if the data does not say."""
    locate = getattr(trainer.datamodule, "experience_at", None)
    return None if locate is None else locate(batch_idx)


def serves_whole_stream(trainer: Any) -> bool:
    """Whether one epoch holds all the experiences, rather than being one pass over a single one."""
    return getattr(trainer.datamodule, "_experience", 0) is None


def ends_experience(trainer: Any, batch_idx: int) -> bool:
    """Whether the current training batch is the last of its experience."""
    if serves_whole_stream(trainer):
        return experience_at(trainer, batch_idx + 1) != experience_at(trainer, batch_idx)
    return trainer.is_last_batch and trainer.current_epoch + 1 == trainer.max_epochs
