"""Flat dictionaries of arrays with dotted names, and checks on those that come from outside."""

import numpy as np
from numpy.typing import DTypeLike

from avalanche_gln.models._data.arrays import Array, State


def nest(prefix: str, state: State) -> State:
    """``state`` with ``prefix`` and a dot before each name."""
    return {f"{prefix}.{name}": value for name, value in state.items()}


def section(prefix: str, state: State) -> State:
    """The inverse of `nest`: the entries under ``prefix``."""
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in state.items() if name.startswith(start)}


def numbered(prefix: str, state: State) -> dict[int, State]:
    """The entries under ``<prefix>.<number>``, in order of number."""
    parts: dict[int, State] = {}
    for name, value in section(prefix, state).items():
        number, _, rest = name.partition(".")
        parts.setdefault(int(number), {})[rest] = value
    return dict(sorted(parts.items()))


def take(state: State, name: str, dtype: DTypeLike, *shape: int | None) -> Array:
    """The entry ``name``, checked, since kernels trust their arguments. ``None`` is any length."""
    require(name in state, f"it lacks {name!r}")
    value = state[name]
    require(value.dtype == dtype, f"{name!r} is {value.dtype}, not {np.dtype(dtype)}")
    fits = value.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True)
    )
    require(fits, f"{name!r} has shape {value.shape}, not {shape}")
    if value.dtype.kind == "f" and value.size:
        require(np.isfinite([value.min(), value.max()]).all(), f"{name!r} is not finite")
    return value


def require(condition: object, otherwise: str) -> None:
    """Refuse a state unless ``condition`` holds."""
    if not condition:
        raise ValueError(f"The state does not fit this network: {otherwise}.")
