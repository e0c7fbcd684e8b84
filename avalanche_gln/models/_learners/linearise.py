"""The one linear function that a class's layers amount to at a sample."""

import numpy as np

from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.neurons import NO_ROW


def chosen_weights(
    regions: Regions, founders: tuple[Array, Array], head: int, routes: Array
) -> list[Array]:
    """Each layer's ``[neurons, width + 1]`` in a class's regions ``routes``, with the bias last."""
    layers = []
    for span, store, width in zip(regions.layers, regions.weights, regions.widths, strict=True):
        cells = (head * regions.per_class + np.arange(span.start, span.stop), routes[span])
        slots, weights = regions.slots[cells], np.zeros((span.stop - span.start, width + 1))
        weights[slots != NO_ROW] = store.read(slots[slots != NO_ROW])[:, : width + 1]
        if (rowless := (slots == NO_ROW) & (regions.visits[cells] > 0)).any():
            prototypes = founders[0][founders[1][cells][rowless], : width + 1]
            weights[rowless] = regions.steps[cells][rowless, None] * prototypes
        layers.append(weights)
    return layers


def multiply_out(layers: list[Array], values: Array, scale: float, limit: float) -> Array:
    """The weights and then the bias, ``[width + 1]``, that hold around the input ``values``.

    Hidden outputs are multiplied by ``scale``. An input beyond ``limit`` is clipped, so it is a
    constant there.
    """
    affine = []
    for index, weights in enumerate(layers):
        factor = scale if index else 1.0
        passed = np.clip(factor * values, -limit, limit)
        free = passed == factor * values
        bias = weights[:, -1] + weights[:, :-1] @ np.where(free, 0, passed)
        affine.append((weights[:, :-1] * (factor * free), bias))
        values = weights[:, :-1] @ passed + weights[:, -1]
    slope, offset = np.ones(1), 0.0
    for matrix, bias in reversed(affine):
        slope, offset = slope @ matrix, offset + slope @ bias
    return np.append(slope, offset)
