"""How much memory a model may take."""

from pathlib import Path

import psutil
import torch

#: Without ``max_memory``, a model may have this share of the memory that is free or its own.
#: The rest leaves room for the copy that saving makes.
_SHARE = 0.5
_RECHECK_EVERY = 32 * 2**20


class MemoryLimitError(MemoryError):
    """Learning stopped before the model outgrew ``max_memory``. The model is still usable."""


def available_bytes(device: torch.device) -> int:
    """Free memory on the host, within its container's limit, and on a CUDA ``device``."""
    free = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
        except (OSError, ValueError):  # No such file, or it says "max".
            continue
    if device.type == "cuda":
        free = min(free, torch.cuda.mem_get_info(device)[0])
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
