"""Fitting a network's logits to labels that it has not learned yet."""

import warnings

import torch
from torch import Tensor

from avalanche_gln._common.sizes import format_bytes

#: Avalanche's own value for an inactive class. Minus infinity would make the loss infinite.
UNSEEN = -1000.0
#: The bytes for labels that do not occur, beyond which there is a warning, and a refusal.
_MUCH, _TOO_MUCH = 2**27, 2**30


def check_numbering(width: int, n_classes: int, bytes_per_label: int) -> None:
    """Object to ``n_classes`` labels below ``width`` that are so sparse as to waste much memory."""
    if width > 100 * n_classes and (wasted := (width - n_classes) * bytes_per_label) > _MUCH:
        message = (
            f"The largest label is {width - 1:,}, but there are only {n_classes:,} classes so far. "
            f"Every label up to it gets a column, which takes {format_bytes(wasted)}. Renumber the "
            "labels from 0 as they come, as estimators.GLNClassifier does."
        )
        if wasted > _TOO_MUCH:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)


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
    if largest >= logits.shape[1]:
        check_numbering(largest + 1, logits.shape[1] + len(labels.unique()), 4 * len(logits))
    return widen(logits, largest + 1)
