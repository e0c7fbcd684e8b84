"""The forms that a sample or a batch may take. Whatever reads a data set goes through here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

#: Where Avalanche puts the task label of a sample that is a dict.
_AVALANCHE_TASK = "targets_task_labels"


class Batch(NamedTuple):
    x: Tensor
    y: Any = None
    task: Tensor | None = None
    context: Tensor | None = None


def fields(item: Any, labelled: bool = True) -> Batch:
    """The parts of a sample or a batch, as they are.

    It is ``x``, ``(x, y)``, ``(x, y, ..., task)``, or a dict with those keys and ``context``.
    """
    if isinstance(item, Mapping):
        if "x" not in item:
            raise _refusal(item)
        task = item.get("task", item.get(_AVALANCHE_TASK))
        parts = Batch(item["x"], item.get("y"), task, item.get("context"))
    elif isinstance(item, tuple | list) and item:
        parts = Batch(*item[:2], *item[2:][-1:])
        if {"x", "y"} <= set(getattr(item, "_fields", ())):
            named: Any = item
            parts = parts._replace(x=named.x, y=named.y)
    else:
        parts = Batch(item)
    if labelled and parts.y is None:
        raise _refusal(item)
    return parts


def unpack(batch: Any, labelled: bool = True) -> Batch:
    """The ``fields`` of a batch whose inputs are one array, with labels as a ``[batch]`` tensor."""
    parts = fields(batch, labelled)
    if isinstance(parts.x, Mapping | tuple | list):
        raise _refusal(batch)
    if isinstance(parts.x, np.ndarray) and parts.x.dtype.kind in "biuf":
        parts = parts._replace(x=torch.from_numpy(parts.x.copy()))
    return parts if parts.y is None else parts._replace(y=label_tensor(parts.y))


def label_tensor(y: Any) -> Tensor:
    """A batch's labels as a tensor, and a column of them as ``[batch]``."""
    try:
        labels = torch.as_tensor(y)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError(
            f"The labels of a batch must be numbers, not {_form(y)}. Number the classes from 0."
        ) from error
    return labels.squeeze(1) if labels.ndim == 2 else labels


def _refusal(item: Any) -> ValueError:
    return ValueError(
        "A batch must be (x, y), (x, y, ..., task), or a dict with the keys 'x', 'y' and "
        f"optionally 'task' and 'context', where x is one tensor. This is {_form(item)}. Change "
        "the samples, or give the data set a collate_fn that returns one of those."
    )


def _form(item: Any) -> str:
    if isinstance(item, Mapping):
        return f"a dict with the keys {', '.join(map(repr, item))}"
    if isinstance(item, tuple | list):
        kinds = dict.fromkeys(type(part).__name__ for part in item)
        return f"a {type(item).__name__} of {' and '.join(kinds) or 'nothing'}"
    return f"a {type(item).__name__}"
