"""Scaling an optimizer's step, neuron by neuron."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from avalanche_gln.isyana._layers import Layer


class StepScaler:
    """Rescales the change that an optimizer made to each row of a weight.

    Scaling the gradient would be right for plain SGD only: Adam divides the scale out again, and
    momentum carries it into later steps. The step itself is linear in the learning rate for all
    of them, so scaling it gives each row a true rate of its own.
    """

    def __init__(self) -> None:
        self._copies: dict[str, Tensor] = {}
        self._pending: dict[str, Tensor] = {}

    @torch.no_grad()
    def remember(self, layers: Mapping[str, Layer]) -> None:
        """Copy the weights; call before the optimizer's step."""
        self._pending = {}
        for name, layer in layers.items():
            weight = layer.weight
            if any(weight is other for other in self._pending.values()):
                continue  # A tied weight takes one step, so it is scaled once.
            copy = self._copies.get(name)
            if copy is None or _kind(copy) != _kind(weight):
                self._copies[name] = weight.detach().clone()
            else:
                copy.copy_(weight)
            self._pending[name] = weight

    @torch.no_grad()
    def rescale(self, factors: Mapping[str, Tensor] | float) -> None:
        """Multiply the step since ``remember`` by a ``[neurons]`` factor per layer, or by one."""
        pending, self._pending = self._pending, {}
        for name, weight in pending.items():
            if isinstance(factors, Mapping):
                rows = factors[name].to(weight).view(-1, *[1] * (weight.ndim - 1))
                torch.lerp(self._copies[name], weight, rows, out=weight)
            else:
                torch.lerp(self._copies[name], weight, factors, out=weight)

    def __getstate__(self) -> dict[str, Any]:
        return {"_copies": {}, "_pending": {}}


def _kind(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.device
