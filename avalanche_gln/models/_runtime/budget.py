"""How much memory a model may take."""

import psutil
import torch

from avalanche_gln.models._runtime.cgroups import headrooms

#: Without ``max_memory``, a model may have this share of the memory that is free or its own.
#: The rest leaves room for the copy that saving makes.
_SHARE = 0.5
_RECHECK_EVERY = 32 * 2**20


class MemoryLimitError(MemoryError):
    """Learning stopped before the model outgrew ``max_memory``. The model is still usable."""


def available_bytes(device: torch.device) -> int:
    """Free memory on the host, within the limits of its job, and on a CUDA ``device``."""
    free = min([psutil.virtual_memory().available, *headrooms()])
    if device.type == "cuda":
        # The driver counts as used what PyTorch has freed but keeps for its next tensors.
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = min(free, torch.cuda.mem_get_info(device)[0] + cached)
    return max(free, 0)


class Allowance:
    """The most that a model may hold: ``max_memory``, or else a share of what is available."""

    def __init__(self, max_memory: int | None, device: torch.device) -> None:
        self._max_memory, self._device = max_memory, device
        self.limit = max_memory or 0
        self._checked_up_to = 0

    def permits(self, held: int, extra: int) -> bool:
        """Whether a model of ``held`` bytes may take ``extra`` more."""
        wanted = held + extra
        if self._max_memory is None and wanted > min(self._checked_up_to, self.limit):
            self.limit = int(_SHARE * (available_bytes(self._device) + held))
            self._checked_up_to = held + _RECHECK_EVERY
        return extra == 0 or wanted <= self.limit
