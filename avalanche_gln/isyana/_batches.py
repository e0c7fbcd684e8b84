"""Bringing a batch's labels, logits and activations into line, one row per sample."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from avalanche_gln._common.logits import UNSEEN
from avalanche_gln._neurons.layers import Layer
from avalanche_gln._neurons.targets import marked_classes


def per_neuron(layer: Layer, output: Tensor) -> list[Tensor]:
    """``[samples, neurons]`` means over positions, for each axis that might run over samples."""
    output = output.detach().as_subclass(Tensor)
    if isinstance(layer, nn.Conv2d):
        return [output.mean(dim=(-2, -1), dtype=torch.float32)]
    if output.ndim <= 2:
        return [output.to(torch.float32, copy=True)]
    leading = range(output.ndim - 1)
    return [output.movedim(a, 0).flatten(1, -2).mean(dim=1, dtype=torch.float32) for a in leading]


def in_batch_order(calls: Sequence[Tensor], n_samples: int, tasks: Tensor | None) -> Tensor | None:
    """A layer's rows for the whole batch, or None where they cannot be matched to samples.

    A multi-task model may run a layer once for each task in the batch, in order of task label.
    """
    if calls and calls[0].ndim == 2 and len(calls[0]) == n_samples:
        return calls[0]
    if tasks is None or list(map(len, calls)) != tasks.unique(return_counts=True)[1].tolist():
        return None
    return torch.cat(list(calls))[tasks.argsort(stable=True).argsort()]


def checked_targets(y: Any, logits: Any) -> tuple[Tensor, Tensor]:
    """The targets, and ``[batch, classes]`` float logits; or a ValueError.

    The targets are ``[batch]`` integer labels, or ``[batch, classes]`` booleans if ``y`` has a
    column for each class.
    """
    if logits is None:
        raise ValueError("No Linear output layer ran in this pass, so the logits must be given.")
    if not isinstance(logits, Tensor) or logits.ndim not in (1, 2):
        found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"ISYANA needs logits of shape [batch, classes], but got {found}.")
    logits = logits.detach().as_subclass(Tensor).float()
    if logits.ndim == 1 or logits.shape[1] == 1:  # One logit decides between two classes.
        logits = torch.stack([-logits.flatten(), logits.flatten()], dim=1)
    y = torch.as_tensor(y, device=logits.device).detach().as_subclass(Tensor)
    if y.shape[1:] == (1,):
        y = y[:, 0]
    if y.shape[:1] != logits.shape[:1] or y.ndim > 2:
        raise ValueError(f"Got {len(logits)} rows of logits but labels of shape {list(y.shape)}.")
    if y.ndim == 2:
        if y.shape != logits.shape or not bool(((y >= 0) & (y <= 1)).all()):
            raise ValueError(
                f"Labels of shape {list(y.shape)} must have a value from 0 to 1 for each of the "
                f"model's {logits.shape[1]} classes: one-hot, multi-hot or soft."
            )
        return marked_classes(y), logits
    if y.is_floating_point() and not torch.equal(y, y.round()):
        raise ValueError("ISYANA needs class labels, but the labels are not whole numbers.")
    return y.long(), logits


def as_pairs(y: Tensor) -> tuple[Any, Tensor]:
    """For each label in checked targets, its row and its value."""
    if y.ndim == 1:
        return slice(None), y
    rows, labels = y.nonzero(as_tuple=True)
    return rows, labels


def check_range(lowest: int, highest: int, logits: Tensor) -> None:
    """Refuse labels that have no logit."""
    if lowest < 0 or highest >= logits.shape[1]:
        raise ValueError(
            f"Labels run from {lowest} to {highest}, but the model gave {logits.shape[1]} logits."
        )


def count_errors(y: Tensor, logits: Tensor) -> int:
    """How many samples' best logit is that of none of their labels."""
    if y.ndim == 1 and len(y):
        check_range(int(y.min()), int(y.max()), logits)
    best = logits.argmax(dim=1)
    return int((best != y if y.ndim == 1 else ~y[range(len(y)), best] & y.any(dim=1)).sum())


def unmasked(logits: Tensor) -> Tensor:
    """Replace masked logits by the mean of their column's others, which correlates with nothing."""
    if float(logits.min()) > UNSEEN:
        return logits
    masked = logits <= UNSEEN
    total = logits.masked_fill(masked, 0).sum(dim=0)
    return torch.where(masked, total / (~masked).sum(dim=0).clamp(min=1), logits)
