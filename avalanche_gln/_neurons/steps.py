"""Scaling an optimizer's step, neuron by neuron."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Optimizer
from torch.utils.hooks import RemovableHandle

from avalanche_gln._neurons.layers import Layer


class StepScaler:
    """Rescales the change that an optimizer makes to each row of a weight.

    Scaling the gradient would be right for plain SGD only: Adam divides the scale out again, and
    momentum carries it into later steps. The step itself is linear in the learning rate for all
    of them, so scaling it gives each row a true rate of its own. In general that takes a copy of
    the weights. Plain SGD's step is known from the gradient, which saves the copy.
    """

    def __init__(self) -> None:
        self._copies: dict[str, Tensor] = {}
        self._copied: list[tuple[Tensor, Tensor, Tensor]] = []
        self._plain: list[tuple[Tensor, Tensor, dict[str, Any]]] = []
        self._handle: RemovableHandle | None = None

    def before_step(
        self,
        layers: Mapping[str, Layer],
        factors: Mapping[str, Tensor],
        optimizer: Optimizer | None = None,
    ) -> None:
        """Prepare to multiply each layer's next step by its ``[neurons]`` factors."""
        self._reset()
        # A tied weight takes one step, so it is scaled once.
        for name in {id(layer.weight): name for name, layer in layers.items()}.values():
            weight = layers[name].weight
            rows = factors[name].to(weight).view(-1, *[1] * (weight.ndim - 1))
            if (group := plain_sgd_group(optimizer, weight)) is not None:
                self._plain.append((weight, rows, group))
                continue
            if name not in self._copies or _kind(self._copies[name]) != _kind(weight):
                self._copies[name] = torch.empty_like(weight)
            self._copied.append((weight, rows, self._copies[name].copy_(weight.detach())))
        if self._plain and optimizer is not None:
            # Right after the step the gradient is surely the one used; a skipped step has no hook.
            self._handle = optimizer.register_step_post_hook(self._complete_plain_steps)

    def after_step(self) -> None:
        """Finish what ``before_step`` began, if it was called."""
        for weight, rows, copy in self._copied:
            values = weight.detach()
            torch.lerp(copy, values, rows, out=values)
        self._reset()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return StepScaler, ()

    def _complete_plain_steps(self, *_: Any) -> None:
        for weight, rows, group in self._plain:
            if weight.grad is not None:
                weight.detach().addcmul_(weight.grad.detach(), rows - 1, value=-float(group["lr"]))

    def _reset(self) -> None:
        if self._handle is not None:
            self._handle.remove()
        self._copied, self._plain, self._handle = [], [], None


def plain_sgd_group(optimizer: Optimizer | None, weight: Tensor) -> dict[str, Any] | None:
    """The weight's parameter group, if its step is exactly ``-lr * gradient``."""
    # A hook that is there already, such as a second rate plugin's, may change the step.
    if type(optimizer) is SGD and not getattr(optimizer, "_optimizer_step_post_hooks", True):
        for group in optimizer.param_groups:
            if any(parameter is weight for parameter in group["params"]):
                extras = ("momentum", "weight_decay", "maximize", "fused")
                return None if any(map(group.get, extras)) else group
    return None


def _kind(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.device
