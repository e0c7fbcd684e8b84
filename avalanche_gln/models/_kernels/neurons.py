"""One layer of gated neurons: prediction, and the local learning rule (Veness et al. 2021)."""

import math
from typing import NamedTuple

import numpy as np

from avalanche_gln.models._arrays import Array
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.rows import add_scaled, dot, paged_row

#: The slot of a region that has no row of weights.
NO_ROW = -1
MOST_VISITS = 2**31 - 1
#: Neurons that take a sample in turn while it is in the fastest cache.
GROUP = 4
#: Smaller steps change no logit, but make denormal numbers, which some processors crawl through.
_NEGLIGIBLE = 1e-30


class Rule(NamedTuple):
    """How a neuron learns."""

    lr: float
    saturation: float  #: A neuron whose logit is beyond this is not updated,
    recover: bool  #: unless this is set and the neuron is wrong.
    weight_limit: float


class Layer(NamedTuple):
    """Where a layer's weights are. The tables are ``[the network's neurons, regions]``.

    A region that has seen only the sample that founded it needs no row: its weights are its one
    step times its prototype. ``members`` is empty in a layer where this does not hold.
    """

    first: int  #: The layer's first neuron in a class's network.
    size: int
    stride: int  #: Neurons in a class's network.
    slots: Array
    visits: Array
    steps: Array
    pages: Array
    page_bits: int
    prototypes: Array
    members: Array


@kernel
def count_new_rows(
    regions: Array, slots: Array, visits: Array, rowless: Array, tally: Array, needed: Array
) -> None:
    """How many rows each neuron needs for a batch, if ``rowless[neuron]`` visits need none.

    ``tally`` ``[regions]`` is scratch, all zeros before and after.
    """
    for neuron in range(len(regions)):
        touched = False
        for region in regions[neuron]:
            if region != NO_REGION and (
                region >= slots.shape[1] or slots[neuron, region] == NO_ROW
            ):
                tally[region] += 1
                touched = True
        needed[neuron] = 0
        if not touched:
            continue
        for region in regions[neuron]:
            if region != NO_REGION and tally[region]:
                earlier = visits[neuron, region] if region < slots.shape[1] else 0
                needed[neuron] += earlier + tally[region] > rowless[neuron % len(rowless)]
                tally[region] = 0


@inline
def _spell_out(layer: Layer, neuron: int, region: int, limit: float, weights: Array) -> None:
    """Write the weights of a region that has no row."""
    weights[:] = 0
    if layer.visits[neuron, region]:
        prototype = layer.prototypes[layer.members[neuron, region]]
        add_scaled(weights, layer.steps[neuron, region], prototype, limit)


@inline
def _step(logit: float, target: bool, rule: Rule) -> float:
    """``lr * (target - σ(logit))``, or 0 if the neuron is not to be updated."""
    if abs(logit) > rule.saturation and not (rule.recover and (logit > 0) != target):
        return 0.0
    sign = np.float32(1 if target else -1)
    size = rule.lr / (1 + math.exp(sign * logit))
    return sign * size if size > _NEGLIGIBLE else 0.0


@kernel
def learn_layer(
    start: int,
    stop: int,
    layer: Layer,
    rule: Rule,
    inputs: Array,
    regions: Array,
    targets: Array,
    free_slots: Array,
    logits: Array,
) -> None:
    """Update the groups of neurons ``start`` to ``stop`` on each sample in order.

    Args:
        inputs: ``[classes or 1, batch, width]``.
        regions: ``[the network's neurons, batch]``.
        targets: ``[classes, batch]``.
        free_slots: ``[classes, size]``, the first of the unused rows set aside for each neuron.
        logits: ``[classes, size, batch]``, receives the outputs from before each update.
    """
    width, n_groups = inputs.shape[2], -(-layer.size // GROUP)
    for group in range(start, stop):
        head, low = group // n_groups, group % n_groups * GROUP
        rows = inputs[head % len(inputs)]
        for sample in range(len(rows)):
            row, target = rows[sample], targets[head, sample]
            for unit in range(low, min(low + GROUP, layer.size)):
                neuron = head * layer.stride + layer.first + unit
                region = regions[neuron, sample]
                logits[head, unit, sample] = 0
                if region == NO_REGION:
                    continue
                slot, visits = layer.slots[neuron, region], layer.visits[neuron, region]
                if slot == NO_ROW and visits == 0 and len(layer.members):
                    layer.steps[neuron, region] = _step(np.float32(0), target, rule)
                else:
                    if slot == NO_ROW:
                        slot = layer.slots[neuron, region] = free_slots[head, unit]
                        free_slots[head, unit] += 1
                        fresh = paged_row(layer.pages, layer.page_bits, width, slot)
                        _spell_out(layer, neuron, region, rule.weight_limit, fresh)
                    weights = paged_row(layer.pages, layer.page_bits, width, slot)
                    logit = logits[head, unit, sample] = dot(weights, row)
                    step = _step(logit, target, rule)
                    if step != 0:
                        add_scaled(weights, step, row, rule.weight_limit)
                layer.visits[neuron, region] = min(visits + 1, MOST_VISITS)


@kernel
def predict_layer(
    start: int, stop: int, layer: Layer, inputs: Array, regions: Array, logits: Array
) -> None:
    """The outputs of the groups of neurons ``start`` to ``stop``; shapes as in `learn_layer`."""
    width, n_groups = inputs.shape[2], -(-layer.size // GROUP)
    for group in range(start, stop):
        head, low = group // n_groups, group % n_groups * GROUP
        rows = inputs[head % len(inputs)]
        for sample in range(len(rows)):
            for unit in range(low, min(low + GROUP, layer.size)):
                neuron = head * layer.stride + layer.first + unit
                region, logit = regions[neuron, sample], np.float32(0)
                if region != NO_REGION:
                    slot = layer.slots[neuron, region]
                    if slot != NO_ROW:
                        weights = paged_row(layer.pages, layer.page_bits, width, slot)
                        logit = dot(weights, rows[sample])
                    elif layer.visits[neuron, region]:
                        prototype = layer.prototypes[layer.members[neuron, region]]
                        logit = layer.steps[neuron, region] * dot(prototype, rows[sample])
                logits[head, unit, sample] = logit


@kernel
def pass_on(start: int, stop: int, logits: Array, scale: float, limit: float, rows: Array) -> None:
    """Turn ``logits`` ``[classes, size, batch]`` into the next layer's padded input ``rows``."""
    size = logits.shape[1]
    for head in range(start, stop):
        for sample in range(logits.shape[2]):
            row = rows[head, sample]
            for unit in range(size):
                row[unit] = min(max(logits[head, unit, sample] * scale, -limit), limit)
            row[size] = 1
            row[size + 1 :] = 0
