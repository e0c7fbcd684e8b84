"""One layer of gated neurons: prediction, and the local learning rule (Veness et al. 2021)."""

import math
from typing import NamedTuple

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.rows import add_scaled, add_scaled_then_dot, dot, paged_row
from avalanche_gln.models._kernels.simd import LANES, prefetch

#: The slot of a region that has no row of weights.
NO_ROW = -1
NO_FOUNDERS = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32)
MOST_VISITS = 2**31 - 1
#: Smaller steps change no logit, but make denormal numbers, which some processors crawl through.
_NEGLIGIBLE = 1e-30
_WORTH_A_BOUND = 4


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


@inline
def _without_rows(regions: Array, slots: Array, lacking: Array, tally: Array) -> int:
    """List and count one neuron's visits to regions that have no row, and tally them by region."""
    count = 0
    for sample in range(len(regions)):
        region = regions[sample]
        slot = slots[max(region, 0)] if region < len(slots) else NO_ROW
        lacking[count] = region  # Without a branch, which dropout would make unforeseeable.
        count += (slot == NO_ROW) & (region != NO_REGION)
    for place in range(count):
        tally[lacking[place]] += 1
    return count


@kernel
def count_new_rows(
    start: int,
    stop: int,
    regions: Array,
    slots: Array,
    visits: Array,
    rowless: Array,
    needed: Array,
    tally: Array,
    lacking: Array,
) -> None:
    """How many rows each neuron needs for a batch, if its first ``rowless`` visits need none.

    ``tally`` ``[regions]``, all zeros before and after, and ``lacking`` ``[batch]`` are scratch.
    """
    for neuron in range(start, stop):
        needed[neuron] = 0
        for place in range(_without_rows(regions[neuron], slots[neuron], lacking, tally)):
            region = lacking[place]
            if tally[region]:
                earlier = visits[neuron, region] if region < slots.shape[1] else 0
                needed[neuron] += earlier + tally[region] > rowless[neuron % len(rowless)]
                tally[region] = 0


@inline
def _group_by_region(regions: Array, places: Array, order: Array, ends: Array) -> int:
    """Sort one neuron's samples by region, stably, so that weights stay in cache while in use.

    Group ``i`` is ``order[ends[i] : ends[i + 1]]``, and the number of groups is returned.
    ``places`` ``[1 + regions]`` is scratch, all zeros before and after.
    """
    n_groups = 0
    places[1 + NO_REGION] = 1  # So that the dropped samples never open a group.
    for region in regions:
        ends[1 + n_groups] = 1 + region
        n_groups += places[1 + region] == 0
        places[1 + region] += 1
    ends[0] = 0
    for group in range(n_groups):
        place = ends[1 + group]
        ends[1 + group] = ends[group] + places[place]
        places[place] = ends[group]
    places[1 + NO_REGION] = ends[n_groups]
    for sample in range(len(regions)):
        order[places[1 + regions[sample]]] = sample
        places[1 + regions[sample]] += 1
    order[len(regions)] = places[1 + NO_REGION] = 0
    for group in range(n_groups):
        places[1 + regions[order[ends[group]]]] = 0
    return n_groups


@inline
def _fetch_weights(layer: Layer, slot: int, width: int, part: int, n_parts: int) -> None:
    """Start to fetch a part of a row. Spread over a region's samples, the wait is hidden."""
    if slot != NO_ROW:
        weights = paged_row(layer.pages, layer.page_bits, width, slot)
        for i in range(part * LANES, width, n_parts * LANES):
            prefetch(weights, i)


@inline
def _slot(layer: Layer, neuron: int, region: int) -> int:
    return NO_ROW if region == NO_REGION else layer.slots[neuron, region]


@inline
def spell_out(layer: Layer, neuron: int, region: int, limit: float, weights: Array) -> None:
    """Write the weights of a region that has no row."""
    weights[:] = 0
    if layer.visits[neuron, region]:
        prototype = layer.prototypes[layer.members[neuron, region]]
        add_scaled(weights, layer.steps[neuron, region], prototype, limit)


@inline
def step_size(logit: float, target: bool, rule: Rule) -> float:
    """``lr * (target - σ(logit))``, or 0 if the neuron is not to be updated."""
    if abs(logit) > rule.saturation and not (rule.recover and (logit > 0) != target):
        return 0.0
    size = rule.lr / (1 + math.exp(logit if target else -logit))
    return 0.0 if size < _NEGLIGIBLE else size if target else -size


@inline
def _may_reach_limit(weights: Array, n_steps: int, largest_input: float, rule: Rule) -> bool:
    """Whether to clip during the next steps. That doubles their arithmetic, and is seldom due."""
    if n_steps < _WORTH_A_BOUND:
        return True
    bound = math.sqrt(dot(weights, weights, weights)) + n_steps * rule.lr * largest_input
    return bound > rule.weight_limit / 2  # The half leaves room for rounding.


@kernel
def learn_layer(
    start: int,
    stop: int,
    layer: Layer,
    inputs: Array,
    regions: Array,
    logits: Array,
    rule: Rule,
    largest_input: float,
    targets: Array,
    free_slots: Array,
    places: Array,
    order: Array,
    ends: Array,
) -> None:
    """Update the layer's neurons ``start`` to ``stop``, counted through the classes.

    Args:
        inputs: ``[classes or 1, batch, width]``.
        regions: ``[the network's neurons, batch]``.
        logits: ``[classes, size, batch]``, receives the outputs from before each update.
        largest_input: A bound on the size of every input, the bias's included.
        targets: ``[classes, batch]``.
        free_slots: ``[classes, size]``, the first of the unused rows set aside for each neuron.
        places, order, ends: Scratch from `sorting_space`.
    """
    width = inputs.shape[2]
    for index in range(start, stop):
        head, unit = divmod(index, layer.size)
        neuron = head * layer.stride + layer.first + unit
        rows, routes, outputs = inputs[head % len(inputs)], regions[neuron], logits[head, unit]
        outputs[:] = 0
        for group in range(_group_by_region(routes, places, order, ends)):
            first, end = np.intp(ends[group]), np.intp(ends[group + 1])
            region = routes[order[first]]
            following = _slot(layer, neuron, routes[order[end]])
            visits = np.int64(layer.visits[neuron, region])
            total = min(visits + end - first, MOST_VISITS)
            if visits == 0 and len(layer.members):
                layer.steps[neuron, region] = step_size(
                    np.float32(0), targets[head, order[first]], rule
                )
                layer.visits[neuron, region], first = 1, first + 1
                if first == end:
                    continue

            is_new = layer.slots[neuron, region] == NO_ROW
            if is_new:
                layer.slots[neuron, region] = free_slots[head, unit]
                free_slots[head, unit] += 1
            weights = paged_row(layer.pages, layer.page_bits, width, layer.slots[neuron, region])
            if is_new:
                spell_out(layer, neuron, region, rule.weight_limit, weights)
            clips = _may_reach_limit(weights, end - first, largest_input, rule)
            step, last = 0.0, weights  # Each update waits to share a pass with the next logit.
            for place in range(first, end):
                _fetch_weights(layer, following, width, place - first, end - first)
                sample, upcoming = order[place], rows[order[place + 1]]
                if step == 0:
                    logit = dot(weights, rows[sample], upcoming)
                elif clips:
                    logit = add_scaled_then_dot(
                        weights, step, last, rule.weight_limit, rows[sample], upcoming
                    )
                else:
                    logit = add_scaled_then_dot(weights, step, last, np.inf, rows[sample], upcoming)
                outputs[sample] = logit
                step, last = step_size(logit, targets[head, sample], rule), rows[sample]
            if step != 0:
                add_scaled(weights, step, last, rule.weight_limit)
            layer.visits[neuron, region] = total


@kernel
def predict_layer(
    start: int,
    stop: int,
    layer: Layer,
    inputs: Array,
    regions: Array,
    logits: Array,
    places: Array,
    order: Array,
    ends: Array,
) -> None:
    """The outputs of the layer's neurons ``start`` to ``stop``; arguments as in `learn_layer`."""
    width = inputs.shape[2]
    for index in range(start, stop):
        head, unit = divmod(index, layer.size)
        neuron = head * layer.stride + layer.first + unit
        rows, routes, outputs = inputs[head % len(inputs)], regions[neuron], logits[head, unit]
        outputs[:] = 0
        for group in range(_group_by_region(routes, places, order, ends)):
            first, end = np.intp(ends[group]), np.intp(ends[group + 1])
            region = routes[order[first]]
            following = _slot(layer, neuron, routes[order[end]])
            slot, scale = layer.slots[neuron, region], np.float32(1)
            if slot != NO_ROW:
                weights = paged_row(layer.pages, layer.page_bits, width, slot)
            elif layer.visits[neuron, region]:
                weights = layer.prototypes[layer.members[neuron, region]]
                scale = layer.steps[neuron, region]
            else:
                continue
            for place in range(first, end):
                _fetch_weights(layer, following, width, place - first, end - first)
                sample = order[place]
                outputs[sample] = scale * dot(weights, rows[sample], rows[order[place + 1]])


def sorting_space(n_regions: int, n_samples: int) -> tuple[Array, Array, Array]:
    """The scratch that one thread needs to group samples by region."""
    order, ends = np.empty((2, n_samples + 2), np.uint32)
    return np.zeros(1 + n_regions, np.uint32), order, ends


@kernel
def pass_on(start: int, stop: int, logits: Array, scale: float, limit: float, rows: Array) -> None:
    """Turn ``logits`` ``[classes, size, batch]`` into the next layer's padded input ``rows``."""
    size = logits.shape[1]
    for head in range(start, stop):
        for first in range(0, logits.shape[2], LANES):  # A cache line of each neuron at a time.
            block = rows[head, first : first + LANES]
            for unit in range(size):
                outputs = logits[head, unit, first:]
                for sample in range(len(block)):
                    block[sample, unit] = min(max(outputs[sample] * scale, -limit), limit)
            for row in block:
                row[size] = 1
                for i in range(size + 1, len(row)):
                    row[i] = 0
