"""The compiled kernels, on the CPU."""

from functools import partial
from typing import cast

import numpy as np
import torch

from avalanche_gln.models._backends.base import Backend, Pass
from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._backends.weights import PagedRows
from avalanche_gln.models._data.arrays import Array, aligned
from avalanche_gln.models._kernels import neurons
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._search.sketch import Sketch
from avalanche_gln.models._search.sketched import ScaledSketchSearch, SketchSearch


class CompiledBackend(Backend):
    """Its results depend neither on the batch size nor on the number of threads."""

    device = torch.device("cpu")
    spares_first_rows = True

    def weight_rows(self, width: int) -> PagedRows:
        return PagedRows(width)

    def hyperplane_search(self, width: int) -> SketchSearch:
        return SketchSearch(Sketch(np.zeros(width), distances=False))

    def prototype_search(self, typical: Array, scaled: bool) -> SketchSearch:
        if scaled:
            return ScaledSketchSearch(typical)
        return SketchSearch(Sketch(typical.mean(axis=0, dtype=np.float64), distances=True))

    def run(self, regions: Regions, work: Pass) -> Array:
        inputs, n_samples = work.inputs, work.routes.shape[1]
        space = partial(neurons.sorting_space, regions.slots.shape[1], n_samples)
        for index, span in enumerate(regions.layers):
            shape = (len(work.routes) // regions.per_class, span.stop - span.start, n_samples)
            logits = np.empty(shape, np.float32)
            job, lesson = neurons.predict_layer, []
            if work.lesson is not None:
                job, (targets, needed) = neurons.learn_layer, work.lesson
                lesson = [work.rule, work.limit, targets, regions.set_aside(index, needed)]
            arguments = (_layer(regions, index, work), inputs, work.routes, logits, *lesson)
            cost = logits.size * inputs.shape[2]
            in_parallel(job, shape[0] * shape[1], cost, *arguments, scratch=space)
            if index + 1 < len(regions.layers):
                inputs = aligned((len(logits), n_samples, regions.weights[index + 1].width))
                passed = (logits, np.float32(work.scale), np.float32(work.limit), inputs)
                in_parallel(neurons.pass_on, len(logits), 10 * logits.size, *passed)
        return logits[:, 0].T


def _layer(regions: Regions, index: int, work: Pass) -> neurons.Layer:
    span, rows = regions.layers[index], cast(PagedRows, regions.weights[index])
    spared = index == 0 and regions.spares_first_rows
    founders = work.founders if spared else neurons.NO_FOUNDERS
    place = (span.start, span.stop - span.start, regions.per_class)
    tables = (regions.slots, regions.visits, regions.steps)
    return neurons.Layer(*place, *tables, rows.addresses, rows.page_bits, *founders)
