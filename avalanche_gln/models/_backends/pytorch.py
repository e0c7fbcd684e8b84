"""The layers in plain PyTorch, for any device. `_kernels.neurons` is their compiled twin."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from avalanche_gln.models._backends.base import Backend, Pass
from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._backends.weights import TensorRows
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._kernels.neurons import MOST_VISITS, NO_ROW, Rule
from avalanche_gln.models._search.tensors import TensorSearch

#: The most weights gathered at once.
_MOST_NUMBERS = 2**24


class TensorBackend(Backend):
    """A backend whose gates are tensors on a device."""

    spares_first_rows = False

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def hyperplane_search(self, width: int) -> TensorSearch:
        return TensorSearch(width, self.device)

    def prototype_search(self, typical: Array, scaled: bool) -> TensorSearch:
        return TensorSearch(typical.shape[1], self.device)


class TorchBackend(TensorBackend):
    """Learns in float32 on the device, and keeps its tables on the host."""

    def weight_rows(self, width: int) -> TensorRows:
        return TensorRows(width, self.device)

    def run(self, regions: Regions, work: Pass) -> Array:
        inputs = torch.from_numpy(work.inputs).to(self.device)
        targets = None if work.lesson is None else torch.from_numpy(work.lesson[0]).to(self.device)
        for index in range(len(regions.layers)):
            logits = _run_layer(regions, index, inputs, work.routes, work.rule, targets)
            if index + 1 < len(regions.layers):
                size = logits.shape[2]
                inputs = logits.new_zeros(*logits.shape[:2], regions.weights[index + 1].width)
                inputs[..., :size] = (work.scale * logits).clamp(-work.limit, work.limit)
                inputs[..., size] = 1
        return logits[..., 0].T.cpu().numpy()


def _run_layer(
    tables: Regions,
    index: int,
    inputs: Tensor,
    regions: Array,
    rule: Rule,
    targets: Tensor | None,
) -> Tensor:
    """The outputs ``[classes, batch, size]`` of layer ``index``.

    Args:
        inputs: ``[classes or 1, batch, width]``.
        regions: ``[the network's neurons, batch]``.
        targets: ``[classes, batch]`` to learn them by ``rule``, or ``None`` to predict.
    """
    layer, rows = tables.layers[index], cast(TensorRows, tables.weights[index])
    routes = regions.reshape(-1, tables.per_class, regions.shape[1])[:, layer]
    heads, units, samples = np.nonzero(routes != NO_REGION)
    cells = (heads * tables.per_class + layer.start + units, routes[heads, units, samples])
    if targets is not None:
        _count_visits(tables, rows, cells)
    slots = tables.slots[cells]
    visits = torch.from_numpy(np.stack([slots, heads, units, samples])[:, slots != NO_ROW])
    visits = visits.to(inputs.device)

    logits = inputs.new_zeros(len(routes), routes.shape[2], routes.shape[1])
    for some in [visits] if targets is None else _rounds(visits):
        for slot, head, unit, sample in some.split(_MOST_NUMBERS // rows.width + 1, dim=1):
            weights, values = rows.values[slot], inputs[head % len(inputs), sample]
            logit = logits[head, sample, unit] = (weights * values).sum(dim=1)
            if targets is not None:
                limit, steps = rule.weight_limit, _steps(logit, targets[head, sample], rule)
                rows.values[slot] = weights.addcmul_(steps[:, None], values).clamp_(-limit, limit)
    return logits


def _count_visits(tables: Regions, rows: TensorRows, cells: tuple[Array, Array]) -> None:
    """Count the visits, and give a row of zeros to each region that has none."""
    flat, counts = np.unique(np.ravel_multi_index(cells, tables.slots.shape), return_counts=True)
    slots, visits = tables.slots.reshape(-1), tables.visits.reshape(-1)
    new, first = flat[slots[flat] == NO_ROW], rows.count
    rows.resize(first + len(new))
    rows.values[first : rows.count] = 0
    slots[new] = np.arange(first, rows.count)
    visits[flat] = np.minimum(visits[flat] + counts, MOST_VISITS)


def _rounds(visits: Tensor) -> tuple[Tensor, ...]:
    """Group the visits so that round ``k`` holds each region's ``k``-th: they are independent."""
    visits = visits[:, visits[0].argsort(stable=True)]
    slots = visits[0].contiguous()
    turns = torch.arange(len(slots), device=slots.device) - torch.searchsorted(slots, slots)
    return visits[:, turns.argsort(stable=True)].split(turns.bincount(minlength=1).tolist(), dim=1)


def _steps(logits: Tensor, targets: Tensor, rule: Rule) -> Tensor:
    signs = 2 * targets.to(logits.dtype) - 1
    skipped = logits.abs() > rule.saturation
    if rule.recover:
        skipped &= (logits > 0) == targets
    # torch.sigmoid would round an element differently depending on its place in the tensor.
    return (rule.lr * signs / (1 + torch.exp(signs * logits))).masked_fill(skipped, 0)
