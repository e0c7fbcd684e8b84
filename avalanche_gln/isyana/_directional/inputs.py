"""What the layers take in during one forward pass, as the rows that their weights multiply."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from avalanche_gln._neurons.hooks import OnePass
from avalanche_gln._neurons.layers import Layer
from avalanche_gln.isyana._directional import kernels

#: A convolution has a patch at every position. This many stand for those of one call.
_PATCHES = 256
#: Multiples of these, modulo 1, spread evenly over a grid of four dimensions (Roberts's sequence).
_STRIDES = 1.1673039782614187 ** -torch.arange(1, 5, dtype=torch.float64)


@dataclass
class Call:
    """One call of a layer: its input, and later the loss's gradient at its output."""

    inputs: Tensor
    gradient: Tensor | None = None

    def keep_gradient(self, gradient: Tensor) -> None:
        """A hook for the output."""
        self.gradient = gradient


class InputRecording:
    """The calls of ``layers`` in the model's next pass, and the output of its last ``Linear``."""

    def __init__(
        self, model: nn.Module, layers: dict[str, Layer], modules: dict[str, nn.Module]
    ) -> None:
        self.hooks = OnePass(model)
        self.calls: dict[str, list[Call]] = defaultdict(list)
        self.ran: set[str] = set()
        self.last_output: Tensor | None = None
        # Layers that share a weight share its step, so their inputs are pooled.
        names = {id(layer._parameters["weight"]): name for name, layer in layers.items()}
        for own, module in modules.items():
            if isinstance(module, Layer):
                name = names.get(id(module._parameters.get("weight")))
                self.hooks.on_call(module, partial(self._keep, own, name, module))

    def _keep(
        self, own: str, name: str | None, layer: Layer, inputs: Tensor, output: Tensor
    ) -> None:
        self.ran.add(own)
        if isinstance(layer, nn.Linear):
            self.last_output = output
        if name is not None and output.requires_grad and output.numel():
            self.calls[name].append(call := Call(inputs.detach().as_subclass(Tensor)))
            if isinstance(layer, nn.Linear):
                output.register_hook(call.keep_gradient)


def input_width(layer: Layer) -> int:
    """The length of a row. A bias is the weight of one more input, which is always 1."""
    return layer.weight.shape[1:].numel() + (layer.bias is not None)


def input_rows(layer: Layer, calls: list[Call], turn: int) -> tuple[Tensor, float]:
    """The inputs and then their mean, ``[n + 1, width]``, and the inputs' mean square.

    They have at least single precision. Each ``turn`` draws other patches.
    """
    if isinstance(layer, nn.Conv2d):
        parts = [_patches(layer, call.inputs, turn) for call in calls]
    else:
        parts = [call.inputs.reshape(-1, call.inputs.shape[-1]) for call in calls]
    rows = parts[0] if len(parts) == 1 else torch.cat(parts)
    rows = rows.to(torch.promote_types(layer.weight.dtype, torch.float32))
    if rows.is_cpu and rows.dtype == torch.float32:
        extended = rows.new_empty(len(rows) + 1, input_width(layer))
        squares = kernels.extend(rows.contiguous().numpy(), extended.numpy())
    else:
        extended, squares = _extended(rows, layer.bias is not None)
    return extended, squares / (len(rows) * extended.shape[1])


def _extended(rows: Tensor, bias: bool) -> tuple[Tensor, float]:
    rows = pad(rows, (0, int(bias)), value=1)
    return torch.cat([rows, rows.mean(dim=0, keepdim=True)]), float(rows.square().sum())


def _patches(layer: nn.Conv2d, images: Tensor, turn: int) -> Tensor:
    """Patches ``[n, width]`` of ``images``. The groups of a grouped convolution are pooled."""
    mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
    images = images.reshape(-1, *images.shape[-3:])
    grid = pad(images, layer._reversed_padding_repeated_twice, mode)
    grid = grid.unflatten(1, (layer.groups, -1))
    for axis in (0, 1):
        span = layer.dilation[axis] * (layer.kernel_size[axis] - 1) + 1
        grid = grid.unfold(3 + axis, span, layer.stride[axis])[..., :: layer.dilation[axis]]
    grid = grid.movedim(2, 4)  # [image, group, row, column, channel, kernel row, kernel column]
    if grid.shape[:4].numel() <= _PATCHES:
        return grid.flatten(4).flatten(0, 3)
    return grid[spread_over(grid.shape[:4], _PATCHES, turn).to(grid.device).unbind()].flatten(1)


def spread_over(shape: Sequence[int], count: int, turn: int) -> Tensor:
    """Places ``[axes, count]`` all over a grid of up to four axes, and others at each ``turn``."""
    numbers = turn * count + torch.arange(count, dtype=torch.float64)
    return (_STRIDES[: len(shape)].outer(numbers) % 1 * torch.tensor(shape)[:, None]).long()
