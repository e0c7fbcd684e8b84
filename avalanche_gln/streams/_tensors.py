"""A benchmark from the user's own tensors."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import Benchmark, Scenario, check_options

_MAX_PAIRS = 10_000


def from_tensors(
    train: Iterable[tuple[Any, Any]],
    test: Iterable[tuple[Any, Any]],
    scenario: Scenario = "domain",
    *,
    validation: float = 0.0,
    token_ids: bool = False,
) -> Benchmark:
    """Serve tensors or arrays as an Avalanche benchmark.

    Inputs are served as float32, unscaled; contiguous float32 on the CPU is shared, not copied.
    Labels are served as given, whatever the scenario.

    Args:
        train: one ``(x, y)`` pair per experience, shaped ``[samples, ...]`` and ``[samples]``.
        test: as many pairs, for evaluation.
        scenario: ``"task"`` gives experience i the task label i; ``"domain"`` and ``"class"``
            give every experience the task label 0.
        validation: the fraction of each training experience to hold out and serve as
            ``test_stream`` in place of ``test``.
        token_ids: serve the inputs as int64, for a model that begins with an ``nn.Embedding``.

    Example:
        >>> x = torch.rand(6, 4)
        >>> pairs = [(x[:3], [0, 1, 0]), (x[3:], [2, 3, 3])]
        >>> benchmark = from_tensors(pairs, pairs, scenario="class")
        >>> [experience.classes_in_this_experience for experience in benchmark.train_stream]
        [[0, 1], [2, 3]]
    """
    check_options(scenario, validation)
    train_parts, test_parts = _parts(train, "train", token_ids), _parts(test, "test", token_ids)
    if not train_parts or len(train_parts) != len(test_parts):
        raise ValueError(
            "train and test need one (x, y) pair for each of at least one experience, "
            f"but have {len(train_parts)} and {len(test_parts)}."
        )
    shapes = {part.data.shape[1:] for part in train_parts + test_parts}
    if len(shapes) > 1:
        raise ValueError(f"All samples must have one shape, but there are {sorted(shapes)}.")
    return Benchmark(train_parts, test_parts, scenario, validation)


def _parts(pairs: Iterable[Any], name: str, token_ids: bool) -> list[Samples]:
    listed = list(islice(pairs, _MAX_PAIRS + 1))
    if len(listed) > _MAX_PAIRS:
        raise ValueError(
            f"{name} may have {_MAX_PAIRS:,} pairs at most, one for each experience. For an online "
            "stream, cut a few experiences up with Avalanche's split_online_stream."
        )
    return [_samples(pair, f"{name}[{number}]", token_ids) for number, pair in enumerate(listed)]


def _samples(pair: Any, name: str, token_ids: bool) -> Samples:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{name} must be an (x, y) pair; pass a list with one per experience.")
    x, y = as_array(pair[0], f"x of {name}"), as_array(pair[1], f"y of {name}")
    if x.ndim < 2 or y.ndim != 1 or len(x) != len(y):
        raise ValueError(
            f"{name} needs x shaped [samples, ...] and y shaped [samples], "
            f"not {list(x.shape)} and {list(y.shape)}."
        )
    x = as_inputs(x, f"x of {name}", token_ids)
    if not (np.isfinite(y) & (y >= 0) & (y == np.floor(y))).all():
        raise ValueError(f"The labels of {name} must be whole numbers, 0 or more.")
    return Samples.of(x, y)


def as_inputs(x: np.ndarray, name: str, token_ids: bool) -> np.ndarray:
    """``x`` as finite float32, or as int64 if it holds ``token_ids``."""
    if token_ids:
        if x.dtype.kind not in "iu":
            raise ValueError(f"{name} must hold integers to be token ids, not {x.dtype}.")
        return x.astype(np.int64, copy=False)
    with np.errstate(over="ignore"):
        x = x.astype(np.float32, copy=False)
    if x.size and not np.isfinite([x.min(), x.max()]).all():
        raise ValueError(f"{name} holds NaN, infinity or values too large for float32.")
    return x


def as_array(values: Any, name: str) -> np.ndarray:
    """A tensor, an array or nested lists as an array of real numbers."""
    if isinstance(values, Tensor):
        # NumPy has no bfloat16.
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    return array
