"""Multiplying an optimizer's step, from the right, by each layer's matrix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from avalanche_gln._neurons.layers import Layer
from avalanche_gln._neurons.precision import full_precision
from avalanche_gln._neurons.steps import plain_sgd_group
from avalanche_gln.isyana._directional.inputs import Call
from avalanche_gln.isyana._directional.kernels import compare_gradient

#: The share of a gradient that may come from elsewhere than the watched pass: rounding error.
_TOLERANCE = 1e-4


@dataclass
class Turn:
    """What is to be done with a layer's next step.

    Attributes:
        change: `Directions.apply`, given the rows and the step's length.
        rows: the inputs of the ``calls`` in the watched pass, then their mean: ``[n + 1, width]``.
    """

    layer: Layer
    change: Callable[[Tensor, float], Tensor]
    rows: Tensor
    calls: list[Call]
    #: The weight, and the bias if the optimizer steps it.
    parameters: list[Any] = field(default_factory=list)

    @property
    def has_fixed_bias(self) -> bool:
        """Whether the layer has a bias that must not move."""
        return self.layer.bias is not None and len(self.parameters) == 1


class StepTurner:
    """Turns the step itself, not the gradient, so that it is right for any optimizer.

    In general that takes a copy of the weights and a product of their size. Plain SGD's step is
    ``δᵀ h``, so its turned step is ``δᵀ (h M)``, and the product has the size of the batch.
    """

    def __init__(self) -> None:
        self._copied: list[tuple[Turn, Tensor]] = []
        self._plain: list[tuple[Turn, dict[str, Any]]] = []
        self._scaled: list[tuple[Tensor, Tensor, float]] = []
        self._handle: RemovableHandle | None = None

    def before_step(
        self,
        turns: Iterable[Turn],
        scaled: Iterable[tuple[Tensor, float]],
        optimizer: Optimizer | None,
    ) -> None:
        """Prepare the ``turns``, and to multiply the steps of other parameters by one number."""
        self._reset()
        self._scaled = [(p.detach(), p.detach().clone(), factor) for p, factor in scaled]
        stepped = optimizer and {id(p) for g in optimizer.param_groups for p in g["params"]}
        for turn in turns:
            own = [p for p in (turn.layer.weight, turn.layer.bias) if p is not None]
            turn.parameters = [
                p for p in own if p.requires_grad and (not stepped or id(p) in stepped)
            ]
            if not turn.parameters or turn.parameters[0] is not turn.layer.weight:
                continue
            first, *others = (plain_sgd_group(optimizer, p) for p in turn.parameters)
            if first is not None and all(group is first for group in others):
                self._plain.append((turn, first))
            else:
                self._copied.append((turn, _joined(turn.parameters, turn.rows.dtype)))
        if self._plain and optimizer is not None:
            # Right after the step the gradient is surely the one used; a skipped step has no hook.
            self._handle = optimizer.register_step_post_hook(self._complete_plain_steps)

    def after_step(self) -> None:
        """Finish what ``before_step`` began, if it was called."""
        for turn, before in self._copied:
            with full_precision(before.device):
                step = _joined(turn.parameters, before.dtype).sub_(before)
                _turn(turn, step, 1.0)
        for values, before, factor in self._scaled:
            torch.lerp(before, values, factor, out=values)
        self._reset()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return StepTurner, ()

    def _complete_plain_steps(self, *_: Any) -> None:
        for turn, group in self._plain:
            if turn.layer.weight.grad is not None:
                with full_precision(turn.rows.device):
                    _complete(turn, -float(group["lr"]))

    def _reset(self) -> None:
        if self._handle is not None:
            self._handle.remove()
        self._copied, self._plain, self._scaled, self._handle = [], [], [], None


def _complete(turn: Turn, rate: float) -> None:
    """Add to a step of ``rate`` times the gradient what turns it."""
    own = turn.parameters
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad.detach() for p in own]
    if not _complete_from_batch(turn, gradients, rate):
        _turn(turn, _joined(gradients, turn.rows.dtype), rate)


def _turn(turn: Turn, step: Tensor, rate: float) -> None:
    """Add to a step of ``rate * step`` what turns it."""
    # On a CPU a dot product is several times as fast as norm().
    length = abs(rate) * float(step.flatten().dot(step.flatten())) ** 0.5
    if turn.has_fixed_bias:
        # The last row gives the matrix's own for the bias, and taking that out keeps the bias.
        rows = torch.block_diag(step, step.new_ones(1, 1))
        turned = turn.change(torch.cat([rows, turn.rows[-1:]]), length) + rows
        change = turned[:-1, :-1].addr(turned[:-1, -1], turned[-1, :-1] / -turned[-1, -1]) - step
    else:
        change = turn.change(torch.cat([step, turn.rows[-1:]]), length)
    own = turn.parameters
    for parameter, part in zip(own, change.split(own[0].shape[1:].numel(), 1), strict=True):
        parameter.detach().add_(part.reshape(parameter.shape), alpha=rate)


def _complete_from_batch(turn: Turn, gradients: list[Tensor], rate: float) -> bool:
    """Do so, and return True, if the gradient is ``δᵀ h`` and that is the cheaper way.

    Clipping only scales a gradient. A penalty or a second pass adds to it, which a probe shows.
    """
    rows, (n_outputs, width) = turn.rows[:-1], gradients[0].shape[:2]
    parts = [call.gradient for call in turn.calls if call.gradient is not None]
    cheaper = rows.is_cpu and len(rows) * (width + n_outputs) < n_outputs * width
    single = all(tensor.dtype == torch.float32 for tensor in (*parts, *gradients))
    if turn.has_fixed_bias or not (cheaper and single and 0 < len(parts) == len(turn.calls)):
        return False
    errors = torch.cat([part.detach().as_subclass(Tensor).reshape(-1, n_outputs) for part in parts])
    weight, bias = (*gradients, rows.new_empty(0))[:2]
    arrays = (t.contiguous().numpy() for t in (weight, bias, errors, rows, _probe(rows.shape[1])))
    length, multiple, missed = compare_gradient(*arrays)
    if not missed <= _TOLERANCE:
        return False
    change = turn.change(turn.rows, abs(rate) * length)
    turn.layer.weight.detach().addmm_(errors.T, change[:, :width], alpha=rate * multiple)
    for parameter in turn.parameters[1:]:
        parameter.detach().addmv_(errors.T, change[:, width], alpha=rate * multiple)
    return True


@lru_cache(maxsize=64)
def _probe(width: int) -> Tensor:
    return torch.randn(width, dtype=torch.float32, generator=torch.Generator().manual_seed(0))


def _joined(parts: list[Tensor], dtype: torch.dtype) -> Tensor:
    """A copy ``[outputs, width]`` of a weight, with any bias as the last column."""
    return torch.cat([part.detach().reshape(len(part), -1) for part in parts], dim=1).to(dtype)
