"""Checks on hyperparameters. Each returns the value as a plain Python object."""

import math
import numbers
from collections.abc import Sequence
from typing import Any


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """An integer from ``least`` to ``most``."""
    value = _plain(value)
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_integer or not least <= value <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, below: float, *, zero: bool = False) -> float:
    """A number between 0 and ``below``; 0 itself if ``zero``."""
    value = _plain(value)
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not (0 < value < below or (zero and value == 0)):
        low = "at least 0" if zero else "above 0"
        raise ValueError(f"{name} must be a number {low} and below {below:g}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    """One of the ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
