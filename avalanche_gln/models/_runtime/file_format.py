"""The file that `OnlineClassifier.save` writes. ``docs/saving.md`` describes it."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from avalanche_gln._common.files import archive_is_whole, atomic_write

FORMAT, VERSION = "avalanche-gln network", 2


def write(
    path: str | os.PathLike[str],
    config: dict[str, Any],
    state: dict[str, Tensor],
    features: nn.Module | None,
) -> None:
    """Replace ``path`` atomically."""
    config = config | {"features": features is not None}
    content = {"format": FORMAT, "version": VERSION, "config": config, "state": state}
    with atomic_write(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # PyTorch hides a full disk behind its own failure to close the archive.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def read(
    path: str | os.PathLike[str], features: nn.Module | None
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The configuration and the state. No code from the file is run."""
    foreign = f"{path} was not written by a model's save"
    with Path(path).expanduser().open("rb") as file:
        if not archive_is_whole(file):
            raise ValueError(f"{foreign}, or it is truncated or fails its checksums.")
        file.seek(0)
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError) as error:
            raise ValueError(f"{foreign}, or it is damaged.") from error

    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{foreign}. A state_dict or a framework's checkpoint has its own loader.")
    if content.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {content.get('version')}, from a newer release: this one "
            f"reads up to version {VERSION}. Upgrade avalanche-gln."
        )
    if not all(isinstance(content.get(part), dict) for part in ("config", "state")):
        raise ValueError(f"{path} is damaged: it lacks its configuration or its state.")
    if content["config"].pop("features", False) != (features is not None):
        had = "with" if features is None else "without"
        raise ValueError(f"{path} was saved {had} features, so load it {had} features=.")
    return content["config"], content["state"]
