"""A few samples through all layers of a class's network, one after another.

With so few, no region is visited twice, so there is nothing to gain by grouping them. The time
goes into waiting for rows of weights, so several are fetched at once. The arithmetic is that of
`neurons`, to the bit.
"""

from typing import Any

import numpy as np

from avalanche_gln.models._data.arrays import Array, padded_width
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.neurons import (
    MOST_VISITS,
    NO_ROW,
    Layer,
    Rule,
    spell_out,
    step_size,
)
from avalanche_gln.models._kernels.packed import row_at
from avalanche_gln.models._kernels.rows import add_scaled, dot, paged_row
from avalanche_gln.models._kernels.simd import LANES, prefetch

#: Beyond this many samples, the kernels of `neurons` are faster.
MOST_SAMPLES = 24
_ROWS_AT_ONCE = 8


@inline
def _locate(layer: Layer, first: int, routes: Array, row: Array, places: Array) -> int:
    """List the neurons that take part, each with the address of the row that it will read."""
    count = 0
    for unit in range(layer.size):
        places[count, 0] = unit
        count += routes[first + unit] != NO_REGION
    places[: count + _ROWS_AT_ONCE, 1] = row.ctypes.data
    for place in range(count):
        neuron = first + places[place, 0]
        region = routes[neuron]
        slot = layer.slots[neuron, region]
        prefetch(layer.visits[neuron], region)
        if slot != NO_ROW:
            weights = paged_row(layer.pages, layer.page_bits, len(row), slot)
            places[place, 1] = weights.ctypes.data
        elif layer.visits[neuron, region]:
            places[place, 1] = layer.prototypes[layer.members[neuron, region]].ctypes.data
    return count


@inline
def _fetch_together(places: Array, first: int, width: int) -> None:
    """Read a number from every cache line of some rows, in turns.

    The processor then fetches ahead in all of them, which helps some kinds more than prefetching.
    """
    kept = 0
    for i in range(0, width, LANES):
        for place in range(first, first + _ROWS_AT_ONCE):
            kept ^= row_at(places[np.uint64(place), 1], width, np.int32)[np.uint64(i)]
    places[-1, 0] = kept  # Or the compiler would drop the reads.


@inline
def _respond(layer: Layer, neuron: int, region: int, address: int, row: Array, ahead: Array) -> Any:
    logit = dot(row_at(address, len(row), np.float32), row, ahead)
    if layer.slots[neuron, region] != NO_ROW:
        return logit
    return layer.steps[neuron, region] * logit if layer.visits[neuron, region] else np.float32(0)


@inline
def _learn(
    layer: Layer,
    neuron: int,
    region: int,
    row: Array,
    ahead: Array,
    target: bool,
    rule: Rule,
    free_slots: Array,
) -> Any:
    visits = np.int64(layer.visits[neuron, region])
    layer.visits[neuron, region] = min(visits + 1, MOST_VISITS)
    if visits == 0 and len(layer.members):
        layer.steps[neuron, region] = step_size(np.float32(0), target, rule)
        return np.float32(0)
    slot, width = int(layer.slots[neuron, region]), len(row)
    is_new = slot == NO_ROW
    if is_new:
        slot = layer.slots[neuron, region] = free_slots[neuron]
        free_slots[neuron] += 1
    weights = paged_row(layer.pages, layer.page_bits, width, slot)
    if is_new and visits:
        spell_out(layer, neuron, region, rule.weight_limit, weights)
    elif is_new:
        weights[:] = 0
    logit = dot(weights, row, ahead)
    step = step_size(logit, target, rule)
    if step != 0:
        add_scaled(weights, step, row, rule.weight_limit)
    return logit


@kernel
def run_network(
    start: int,
    stop: int,
    shapes: Array,
    tables: tuple[Array, Array, Array],
    founders: tuple[Array, Array],
    inputs: Array,
    regions: Array,
    passing: tuple[float, float],
    rule: Rule,
    targets: Array,
    free_slots: Array,
    logits: Array,
    hidden: Array,
    places: Array,
) -> None:
    """Predict with the classes ``start`` to ``stop``, and learn the ``targets`` if there are any.

    Args:
        shapes: ``[layers, 5]``: each one's first neuron, size, width, page bits, and the address
            of its pages' addresses.
        tables: The slots, visits and steps of `Layer`.
        founders: Its prototypes and members, for the first layer.
        passing: What hidden outputs are multiplied by, and then clipped to.
        targets: ``[classes, batch]``, or no rows.
        free_slots: ``[the network's neurons]``, the first of the rows set aside for each.
        logits: ``[batch, classes]``, receives the outputs from before each update.
        hidden, places: From `scratch_space`.
    """
    stride = len(regions) // logits.shape[1]
    scale, limit = np.float32(passing[0]), np.float32(passing[1])
    for head in range(start, stop):
        for sample in range(len(inputs)):
            row, routes, logit = inputs[sample], regions[:, sample], np.float32(0)
            for index in range(len(shapes)):
                first, size, width, page_bits, address = shapes[index]
                pages, members = row_at(address, 0, np.int64), founders[1]
                members = members[: len(members) if index == 0 else 0]
                layer = Layer(first, size, stride, *tables, pages, page_bits, founders[0], members)
                outputs = hidden[index % 2, : (size + LANES) // LANES * LANES]
                outputs[:], logit = 0, np.float32(0)
                outputs[size], first = 1, head * stride + first
                for place in range(_locate(layer, first, routes, row, places)):
                    if place % _ROWS_AT_ONCE == 0:
                        _fetch_together(places, place, width)
                    unit = places[place, 0]
                    ahead = row_at(places[place + _ROWS_AT_ONCE, 1], width, np.float32)
                    neuron, region = first + unit, routes[first + unit]
                    if len(targets):
                        target = targets[head, sample]
                        logit = _learn(layer, neuron, region, row, ahead, target, rule, free_slots)
                    else:
                        logit = _respond(layer, neuron, region, places[place, 1], row, ahead)
                    outputs[unit] = min(max(logit * scale, -limit), limit)
                row = outputs
            logits[sample, head] = logit


def scratch_space(n_neurons: int) -> tuple[Array, Array]:
    """What one thread needs to run a class's network of ``n_neurons``."""
    hidden = np.empty((2, padded_width(n_neurons)), np.float32)
    return hidden, np.empty((n_neurons + _ROWS_AT_ONCE, 2), np.int64)
