"""The compiled kernels, on the CPU."""

from functools import partial
from typing import cast

import numpy as np
import torch

from avalanche_gln.models._backends.base import Backend, Pass
from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._backends.weights import PagedRows
from avalanche_gln.models._data.arrays import Array, aligned
from avalanche_gln.models._kernels import network, neurons
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._search.sketch import Sketch, centre_of
from avalanche_gln.models._search.sketched import ScaledSketchSearch, SketchSearch

_NO_LESSON = np.zeros((0, 0), np.bool_), np.zeros((0, 0), np.int64)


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
        return SketchSearch(Sketch(centre_of(typical), distances=True))

    def run(self, regions: Regions, work: Pass) -> Array:
        inputs, n_samples = work.inputs, work.routes.shape[1]
        if n_samples <= network.MOST_SAMPLES:
            return _run_few(regions, work)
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


def _run_few(regions: Regions, work: Pass) -> Array:
    targets, free_slots = work.lesson or _NO_LESSON
    if np.count_nonzero(free_slots):
        free_slots = np.hstack(
            [regions.set_aside(i, free_slots) for i in range(len(regions.layers))]
        )
    stores = zip(regions.layers, cast(list[PagedRows], regions.weights), strict=True)
    shapes = [(n.start, n.stop - n.start, w.width, w.page_bits, w.directory) for n, w in stores]
    founders = work.founders if regions.spares_first_rows else neurons.NO_FOUNDERS
    model = (np.array(shapes, np.int64), (regions.slots, regions.visits, regions.steps), founders)
    n_classes = len(work.routes) // regions.per_class
    logits = np.empty((work.routes.shape[1], n_classes), np.float32)
    batch = (work.inputs[0], work.routes, (work.scale, work.limit))
    in_parallel(
        network.run_network,
        n_classes,
        4 * work.routes.size * shapes[0][2],
        *(*model, *batch, work.rule, targets, free_slots.ravel(), logits),
        scratch=partial(network.scratch_space, regions.per_class),
    )
    return logits


def _layer(regions: Regions, index: int, work: Pass) -> neurons.Layer:
    span, rows = regions.layers[index], cast(PagedRows, regions.weights[index])
    spared = index == 0 and regions.spares_first_rows
    founders = work.founders if spared else neurons.NO_FOUNDERS
    place = (span.start, span.stop - span.start, regions.per_class)
    tables = (regions.slots, regions.visits, regions.steps)
    return neurons.Layer(*place, *tables, rows.addresses, rows.page_bits, *founders)
