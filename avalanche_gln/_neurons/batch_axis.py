"""Which axis of a layer's output runs over the samples.

A sequence model may put time first, and the shape does not tell when there are as many steps as
samples. The gradient does: a sample's logits depend mostly on that sample's own activations.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

_MOST_TRIES = 8


class BatchAxis:
    """Made when a ``Linear`` has given its ``output``, and asked once the logits are known."""

    def __init__(self, output: Tensor) -> None:
        self._shape = output.shape[:-1]
        # A view's own place in the graph is lost when an activation overwrites it.
        base = output if output._base is None else output._base
        self._edge: Any = get_gradient_edge(base) if base.requires_grad else None

    def candidates(self, n_samples: int) -> list[int]:
        """The axes that have the batch's length."""
        return [axis for axis, size in enumerate(self._shape) if size == n_samples]

    def find(self, logits: Tensor) -> int | None:
        """The axis, or None if this pass cannot show it. It costs two partial backward passes."""
        if self._edge is None or not logits.requires_grad or len(logits) < 2:
            return None
        axes, n_shown = self.candidates(len(logits)), 0
        # One sample could be fooled by a model that reads only its first or its last step.
        for sample in range(len(logits))[-_MOST_TRIES:]:
            own = logits[sample].flatten()
            total = (own * torch.linspace(1, 2, len(own), device=own.device)).sum()
            try:
                (gradient,) = torch.autograd.grad(total, [self._edge], retain_graph=True)
            except RuntimeError:  # The layer is unused, or lies before a reentrant checkpoint.
                return None
            energy = gradient.float().reshape(*self._shape, -1).square()
            if energy.any():  # Dead ReLUs can cut a sample's gradient off.
                peaks = {a: energy.movedim(a, 0).flatten(1).sum(dim=1).argmax() for a in axes}
                axes, n_shown = [a for a in axes if peaks[a] == sample], n_shown + 1
            if n_shown == 2:
                return axes[0] if len(axes) == 1 else None
        return None


def note_sequence(sequences: dict[str, BatchAxis], name: str, output: Tensor) -> None:
    """A hook for a ``Linear``: note its first output that has more than one leading axis."""
    if output.ndim > 2 and name not in sequences:
        sequences[name] = BatchAxis(output)
