"""How much memory a model may take."""

import math
import numbers
import re
from pathlib import Path

import psutil
import torch

#: Without ``max_memory``, a model may have this share of the memory that is free or its own.
#: The rest leaves room for the copy that saving makes.
_SHARE = 0.5
_RECHECK_EVERY = 32 * 2**20
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


class MemoryLimitError(MemoryError):
    """Learning stopped before the model outgrew ``max_memory``. The model is still usable."""


def parse_bytes(name: str, size: int | float | str) -> int:
    """A number of bytes, or a text such as ``"512MiB"``, as an integer.

    >>> parse_bytes("max_memory", "1.5 GB")
    1500000000
    """
    value = math.nan
    if isinstance(size, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d+)?)\s*([kmgt]i?)?b?\s*", size.lower())
        if match:
            value = float(match[1]) * _UNITS[match[2] or ""]
    elif isinstance(size, numbers.Real) and not isinstance(size, bool):
        value = size
    if not 1 <= value < math.inf:
        raise ValueError(f"{name} must be a number of bytes or a size like '512MiB', not {size!r}.")
    return int(value)


def format_bytes(size: float) -> str:
    """A size for people to read."""
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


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
