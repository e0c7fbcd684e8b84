"""The forms that a batch may take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    x: Tensor
    y: Any = None
    task: Tensor | None = None
    context: Tensor | None = None


def unpack(batch: Any, labelled: bool = True) -> Batch:
    """Read ``x``, ``(x, y)``, ``(x, y, task)``, or a dict with those keys and ``context``."""
    if isinstance(batch, Mapping) and "x" in batch:
        parts = Batch(*(batch.get(name) for name in Batch._fields))  # type: ignore[arg-type]
    elif isinstance(batch, tuple | list) and 1 <= len(batch) <= 3:
        parts = Batch(*batch)
    else:
        parts = Batch(batch)
    if isinstance(parts.x, Mapping | tuple | list) or (labelled and parts.y is None):
        raise ValueError(
            "A batch must be (x, y), (x, y, task), or a dict with the keys 'x', 'y' and "
            "optionally 'task' and 'context'."
        )
    if parts.y is None:
        return parts
    labels = torch.as_tensor(parts.y)
    return parts._replace(y=labels.squeeze(1) if labels.ndim == 2 else labels)
