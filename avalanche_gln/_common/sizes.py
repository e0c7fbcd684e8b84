"""Numbers of bytes, to and from text."""

import math
import numbers
import re

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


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
    """A size for people to read.

    >>> format_bytes(2**21), format_bytes(700_000)
    ('2.0 MiB', '684 KiB')
    """
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    value = size / 1024**power
    return f"{value:.{0 if value >= 100 else 1}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
