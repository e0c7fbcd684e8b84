"""Bringing a batch's labels, logits and activations into line, one row per sample."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from avalanche_gln._common.logits import UNSEEN
from avalanche_gln._neurons.layers import Layer


def per_neuron(layer: Layer, output: Tensor) -> Tensor:
    """A ``[batch, neurons]`` copy of a layer's output, averaged over positions."""
    output = output.detach()
    if isinstance(layer, nn.Conv2d):
        return output.mean(dim=(-2, -1), dtype=torch.float32)
    if output.ndim > 2:
        return output.flatten(1, -2).mean(dim=1, dtype=torch.float32)
    return output.to(torch.float32, copy=True)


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
    """``[batch]`` integer labels and ``[batch, classes]`` float logits, or a ValueError."""
    if not isinstance(logits, Tensor) or logits.ndim not in (1, 2):
        found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"ISYANA needs logits of shape [batch, classes], but got {found}.")
    logits = logits.detach().float()
    if logits.ndim == 1 or logits.shape[1] == 1:  # One logit decides between two classes.
        logits = torch.stack([-logits.flatten(), logits.flatten()], dim=1)
    y = torch.as_tensor(y, device=logits.device).detach()
    if y.ndim == 2:  # A column of labels, or one-hot or soft targets.
        y = y[:, 0] if y.shape[1] == 1 else y.argmax(dim=1)
    if y.shape != logits.shape[:1]:
        raise ValueError(f"Got {len(logits)} rows of logits but labels of shape {list(y.shape)}.")
    if y.is_floating_point() and not torch.equal(y, y.round()):
        raise ValueError("ISYANA needs class labels, but the labels are not whole numbers.")
    return y.long(), logits


def unmasked(logits: Tensor) -> Tensor:
    """Replace masked logits by the mean of their column's others, which correlates with nothing."""
    if float(logits.min()) > UNSEEN:
        return logits
    masked = logits <= UNSEEN
    total = logits.masked_fill(masked, 0).sum(dim=0)
    return torch.where(masked, total / (~masked).sum(dim=0).clamp(min=1), logits)
