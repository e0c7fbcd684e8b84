"""The one place where the backend is chosen."""

import torch

from avalanche_gln.models._backends.base import Backend
from avalanche_gln.models._backends.compiled import CompiledBackend
from avalanche_gln.models._backends.pytorch import TorchBackend

BACKENDS = ("auto", "compiled", "torch")


def choose_backend(name: str, device: torch.device) -> Backend:
    """The backend that the ``backend`` argument means for a network on ``device``."""
    if name == "compiled" or (name == "auto" and device.type == "cpu"):
        return CompiledBackend()
    return TorchBackend(device)
