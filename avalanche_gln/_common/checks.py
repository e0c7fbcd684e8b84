"""Checks on hyperparameters. Each returns the value as a plain Python object."""

import math
import numbers
from collections.abc import Sequence
from typing import Any


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """An integer from ``least`` to ``most``."""
    value = _plain(value)
    is_integer = _is_real(value) and isinstance(value, numbers.Integral)
    if not is_integer or not least <= value <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, below: float = math.inf, *, zero: bool = False) -> float:
    """A number between 0 and ``below``; 0 itself if ``zero``."""
    value = _plain(value)
    if not _is_real(value) or not (0 < value < below or (zero and value == 0)):
        low = "at least 0" if zero else "above 0"
        high = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be a number {low} and {high}, not {value!r}.")
    return float(value)


def finite_number(name: str, value: Any) -> float:
    """A number of either sign."""
    if not _is_real(value := _plain(value)) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def seed_number(value: Any) -> int:
    """A seed that PyTorch's and NumPy's generators both take."""
    return whole_number("seed", value, 0, 2**63 - 1)


def flag(name: str, value: Any) -> bool:
    """True or False, and nothing that merely counts as one of them."""
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return value


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    """One of the ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
