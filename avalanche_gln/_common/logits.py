"""Fitting a network's logits to labels that it has not learned yet."""

import torch
from torch import Tensor

#: Avalanche's own value for an inactive class. Minus infinity would make the loss infinite.
UNSEEN = -1000.0


def widen(logits: Tensor, width: int) -> Tensor:
    """Pad ``[batch, classes]`` logits to at least ``width`` with classes that never win."""
    missing = width - logits.shape[1]
    if missing <= 0:
        return logits
    floor = logits.amin(dim=1, keepdim=True).clamp(max=UNSEEN)
    return torch.cat([logits, floor.expand(-1, missing)], dim=1)


def cover_labels(logits: Tensor, labels: Tensor, n_classes: int | None) -> Tensor:
    """Pad ``[batch, classes]`` logits so that each of the ``[batch]`` labels has a column."""
    if labels.shape != logits.shape[:1]:
        raise ValueError(f"Expected {len(logits)} labels, not the shape {list(labels.shape)}.")
    if len(labels) == 0:
        return logits
    if bool(((labels < 0) | (labels != labels.long())).any()):
        raise ValueError("Labels must be whole numbers, 0 or more.")
    largest = int(labels.max())
    if n_classes is not None and largest >= n_classes:
        raise ValueError(f"The label {largest} is too large for n_classes={n_classes}.")
    return widen(logits, largest + 1)
