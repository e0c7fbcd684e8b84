"""What a device can do."""

import torch

CPU = torch.device("cpu")
#: Apple's GPUs.
_WITHOUT_FLOAT64 = ("mps",)


def for_float64(device: torch.device) -> torch.device:
    """``device`` if it can hold float64 numbers, and otherwise the CPU."""
    return CPU if device.type in _WITHOUT_FLOAT64 else device


def is_present(device: torch.device) -> bool:
    """Whether this machine has ``device``, which a pickle from another one may name."""
    try:
        torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError):  # It depends on how PyTorch was built.
        return False
    return True
