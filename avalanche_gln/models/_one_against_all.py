"""The published architecture: one stack of gated layers for each class.

Gates never depend on weights, and a layer needs only the outputs of the one below from before its
updates. So a batch is routed first and then learned layer by layer, neuron by neuron, with the
very result of learning one sample at a time.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from avalanche_gln.models._arrays import Array, State, aligned
from avalanche_gln.models._kernels import neurons
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._learner import Batch, Blueprint, Learner
from avalanche_gln.models._regions import Regions
from avalanche_gln.models._router import Router
from avalanche_gln.models._state import by_class, nest, require
from avalanche_gln.models._torch_layers import run_layer
from avalanche_gln.models._weights import PagedRows


class Limits(NamedTuple):
    """Bounds on the logits that still learn, on each layer's inputs, and on the weights."""

    saturation: float
    inputs: float
    weights: float


_LOGIT_99 = math.log(0.99 / 0.01)
_CLIPPED = Limits(saturation=_LOGIT_99, inputs=_LOGIT_99, weights=200.0)
_NO_FOUNDERS = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32)


class OneAgainstAll(Learner):
    """Every neuron of a class's network learns whether the sample is of that class."""

    def __init__(
        self,
        blueprint: Blueprint,
        router: Router,
        limits: Limits = _CLIPPED,
        *,
        founders_are_inputs: bool = False,
    ) -> None:
        self.classes = []
        self.router, self.regions = router, Regions(blueprint, founders_are_inputs)
        self._blueprint, self._input_limit = blueprint, limits.inputs
        self._rule = neurons.Rule(
            blueprint.lr, limits.saturation, blueprint.recover, limits.weights
        )
        self._founders_are_inputs = founders_are_inputs

    def founders(self) -> tuple[Array, Array]:
        """The samples that founded regions, and each region's ``[neurons, capacity]``, if any."""
        return _NO_FOUNDERS

    def learn(
        self, batch: Batch, labels: Array, new_classes: list[int], reserve: Callable[[int], None]
    ) -> Array:
        if new_classes:
            # The sample cannot be routed before its class has gates, so assume a row per neuron.
            most = np.broadcast_to(1, (len(self.classes + new_classes), self.regions.per_class))
            weights = self.regions.bytes_for(most, self.router.capacity_after_one())
            reserve(weights + self.router.bytes_for_classes(len(new_classes)))
            self.router.rehearse(batch, new_classes)
            for label in new_classes:
                self.router.add_class(label)
                self.classes.append(label)
            self.regions.extend(len(self.classes), self.router.capacity)

        plan = self.router.plan(batch)
        needed = self.regions.count_rows(plan.regions, plan.capacity)
        if not new_classes:
            reserve(plan.extra_bytes + self.regions.bytes_for(needed, plan.capacity))
        plan.commit()
        self.regions.extend(len(self.classes), plan.capacity)
        return self._run(batch, plan.regions, np.equal.outer(self.classes, labels), needed)

    def predict(self, batch: Batch) -> Array:
        return self._run(batch, self.router.route(batch), None, None)

    def _run(
        self, batch: Batch, regions: Array, targets: Array | None, needed: Array | None
    ) -> Array:
        if not self.classes:
            return np.zeros((len(batch), 0), np.float32)
        inputs, limit = batch.inputs[None], self._input_limit
        if inputs.min() < -limit or inputs.max() > limit:
            inputs = np.clip(inputs, -limit, limit, out=aligned(inputs.shape))
        scale = 1 - self.router.dropout if targets is None else 1.0
        if self._blueprint.device is not None:
            return self._run_on_device(inputs, regions, targets, scale)

        for index, size in enumerate(self._blueprint.layers):
            logits = np.empty((len(self.classes), size, len(batch)), np.float32)
            job, lesson = neurons.predict_layer, []
            if needed is not None:
                job = neurons.learn_layer
                lesson = [self._rule, limit, targets, self.regions.set_aside(index, needed)]
            arguments = (self._layer(index), inputs, regions, logits, *lesson)
            space = partial(neurons.sorting_space, self.router.capacity, len(batch))
            cost = logits.size * inputs.shape[2]
            in_parallel(job, len(logits) * size, cost, *arguments, scratch=space)
            if index + 1 < len(self.regions.weights):
                inputs = aligned((len(logits), len(batch), self.regions.weights[index + 1].width))
                passed = (logits, np.float32(scale), np.float32(limit), inputs)
                in_parallel(neurons.pass_on, len(logits), 10 * logits.size, *passed)
        return logits[:, 0].T

    def _layer(self, index: int) -> neurons.Layer:
        books, span, rows = self.regions, self.regions.layers[index], self.regions.weights[index]
        assert isinstance(rows, PagedRows)
        founders = self.founders() if index == 0 and self._founders_are_inputs else _NO_FOUNDERS
        place = (span.start, span.stop - span.start, books.per_class)
        tables = (books.slots, books.visits, books.steps)
        return neurons.Layer(*place, *tables, rows.addresses, rows.page_bits, *founders)

    def _run_on_device(
        self, rows: Array, regions: Array, targets: Array | None, scale: float
    ) -> Array:
        inputs = torch.from_numpy(rows).to(self._blueprint.device)
        wanted = None if targets is None else torch.from_numpy(targets).to(inputs.device)
        for index, size in enumerate(self._blueprint.layers):
            logits = run_layer(self.regions, index, inputs, regions, self._rule, wanted)
            if index + 1 < len(self.regions.weights):
                inputs = logits.new_zeros(*logits.shape[:2], self.regions.weights[index + 1].width)
                inputs[..., :size] = (scale * logits).clamp(-self._input_limit, self._input_limit)
                inputs[..., size] = 1
        return logits[..., 0].T.cpu().numpy()

    def state(self) -> State:
        state = self.router.shared_state()
        for head in np.argsort(self.classes):
            own = self.router.class_state(head) | self.regions.class_state(head)
            state |= nest(f"class.{self.classes[head]}", own)
        return state

    def restore(self, state: State) -> None:
        classes = by_class(state)
        self.classes = list(classes)
        self.router.restore(state, classes)
        books = self.regions
        books.extend(len(classes), self.router.capacity)
        for head, own in enumerate(classes.values()):
            books.restore_class(head, own)

        rowless = np.nonzero((books.slots == neurons.NO_ROW) & (books.visits > 0))
        if len(rowless[0]):
            prototypes, members = self.founders()
            in_first_layer = (rowless[0] % books.per_class < books.layers[0].stop).all()
            possible = len(members) and self._blueprint.context_is_input and in_first_layer
            require(possible and members[rowless].min() >= 0, "weights are missing")
            if not self._founders_are_inputs:  # The state comes from the compiled path.
                founders = prototypes[members[rowless], : books.widths[0] + 1]
                books.slots[rowless] = books.add_rows(0, books.steps[rowless][:, None] * founders)

    @property
    def nbytes(self) -> int:
        return self.router.nbytes + self.regions.nbytes

    @property
    def n_regions(self) -> int:
        return int(np.count_nonzero(self.regions.visits))

    @property
    def n_prototypes(self) -> int:
        return self.router.n_prototypes
