"""Lightning checkpoints that never damage the previous file."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from avalanche_gln._common.files import atomic_write
from avalanche_gln.lightning._packages import NamesItsPackage


class AtomicCheckpointIO(NamesItsPackage, TorchCheckpointIO):
    """A ``Trainer`` plugin that writes each checkpoint beside its target and then renames it.

    Lightning drafts checkpoints in the temporary folder. If that is on another file system, it
    copies the draft over the last checkpoint, which a crash or a full disk then destroys.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        """Write a local file whole or not at all; leave URLs to Lightning."""
        if "://" in str(path) or storage_options is not None:
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        Path(path).expanduser().parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            torch.save(checkpoint, file)
