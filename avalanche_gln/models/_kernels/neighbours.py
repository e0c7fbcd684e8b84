"""From estimated scores to each sample's exact nearest prototypes."""

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.rows import exact_squared_distance
from avalanche_gln.models._kernels.simd import LANES, if_less, load, store

#: Rows are dealt into this many groups, and only groups with a promising minimum are searched.
GROUPS = 512
NO_NEIGHBOUR = -1


@inline
def _insert(distances: Array, rows: Array, distance: float, row: int) -> None:
    """Put a row in its place in a sorted list, the earlier of equals first; the last falls off."""
    place = len(rows)
    while place and (distance, row) < (distances[place - 1], rows[place - 1]):
        place -= 1
        if place + 1 < len(rows):
            distances[place + 1], rows[place + 1] = distances[place], rows[place]
    if place < len(rows):
        distances[place], rows[place] = distance, row


@kernel
def hide_later_rows(start: int, stop: int, scores: Array, first_own: int) -> None:
    """Sample ``i`` is itself the row ``first_own + i``: leave it only the rows before that."""
    for sample in range(start, stop):
        slab, position = divmod(sample - start, LANES)
        scores[slab, first_own + sample :, position] = np.inf


@kernel
def hide_other_classes(
    start: int, stop: int, scores: Array, own_rows: Array, labels: Array
) -> None:
    """Sample ``i`` is itself the row ``own_rows[i]``: leave it only the others of its class."""
    for sample in range(start, stop):
        slab, position = divmod(sample - start, LANES)
        column, label = scores[slab, :, position], labels[own_rows[sample]]
        for row in range(len(column)):
            column[row] = column[row] if labels[row] == label else np.inf
        column[own_rows[sample]] = np.inf


@kernel
def nearest_rows(
    start: int,
    stop: int,
    scores: Array,
    errors: Array,
    contexts: Array,
    prototypes: Array,
    scratch: Array,
    neighbours: Array,
    distances: Array,
) -> None:
    """Fill ``neighbours`` and their squared ``distances`` ``[batch, k]``, nearest first.

    A list that is short ends in ``NO_NEIGHBOUR``. ``scratch`` is ``[GROUPS + k, LANES]``.
    """
    minima, lowest = scratch[:GROUPS], scratch[GROUPS:]
    for first in range(start, stop, LANES):
        slab = scores[(first - start) // LANES]
        scratch[:] = np.inf
        for row in range(len(slab)):
            score, least = load(slab[row], 0, LANES), load(minima[row % GROUPS], 0, LANES)
            store(minima[row % GROUPS], 0, if_less(score, least, score, least))
        # The k lowest minima belong to k different rows, so no neighbour lies beyond them.
        for group in range(min(GROUPS, len(slab))):
            score = load(minima[group], 0, LANES)
            for rank in lowest:
                held = load(rank, 0, LANES)
                store(rank, 0, if_less(score, held, score, held))
                score = if_less(held, score, score, held)

        for sample in range(first, min(first + LANES, stop)):
            i, rows, found = sample - first, neighbours[sample], distances[sample]
            reach = min(lowest[-1, i] + 2 * errors[sample], np.finfo(np.float32).max)
            found[:], rows[:] = np.inf, NO_NEIGHBOUR
            context = contexts[sample]
            for group in range(GROUPS):
                if minima[group, i] <= reach:
                    for row in range(group, len(slab), GROUPS):
                        if slab[row, i] <= reach:
                            exact = exact_squared_distance(prototypes[row], context, context[:0])
                            _insert(found, rows, exact, row)
