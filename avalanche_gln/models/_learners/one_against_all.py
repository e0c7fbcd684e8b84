"""The published architecture: one stack of gated layers for each class.

Gates never depend on weights, and a layer needs only the outputs of the one below from before its
updates. So a batch is routed first and then learned layer by layer, neuron by neuron, with the
very result of learning one sample at a time.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from avalanche_gln.models._backends.base import Pass
from avalanche_gln.models._data.arrays import Array, State, aligned
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import nest, numbered, require
from avalanche_gln.models._gating.base import NeuronGating
from avalanche_gln.models._gating.router import Layout
from avalanche_gln.models._kernels import neurons
from avalanche_gln.models._learners.base import Learner, Linear, Training
from avalanche_gln.models._learners.linearise import chosen_weights, multiply_out


class Limits(NamedTuple):
    """Bounds on the logits that still learn, on each layer's inputs, and on the weights."""

    saturation: float
    inputs: float
    weights: float


_LOGIT_99 = math.log(0.99 / 0.01)


class OneAgainstAll(Learner):
    """Every neuron of a class's network learns whether the sample is of that class."""

    limits = Limits(saturation=_LOGIT_99, inputs=_LOGIT_99, weights=200.0)
    has_founders = False

    def __init__(self, gating: NeuronGating, layout: Layout, training: Training) -> None:
        self.classes, self.router, self._layout = [], gating._router(layout), layout
        # Only without a separate context is the sample that founds a region its first input too.
        founded = self.has_founders and layout.context_is_input
        self.regions = layout.backend.regions(layout.input_width, layout.layers, founded)
        saturation, _, weights = self.limits
        self._rule = neurons.Rule(training.lr, saturation, training.recover, weights)

    def founders(self) -> tuple[Array, Array]:
        """The samples that founded regions, and each region's ``[neurons, capacity]``, if any."""
        return neurons.NO_FOUNDERS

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
        routes = self._layout.backend.arrange(plan.regions, plan.capacity)
        needed = self.regions.count_rows(routes, plan.capacity)
        if not new_classes:
            reserve(plan.extra_bytes + self.regions.bytes_for(needed, plan.capacity))
        plan.commit()
        self.regions.extend(len(self.classes), plan.capacity)
        return self._run(batch, routes, (np.equal.outer(self.classes, labels), needed))

    def predict(self, batch: Batch) -> Array:
        routes = self._layout.backend.arrange(self.router.route(batch), self.router.capacity)
        return self._run(batch, routes, None)

    def novelty(self, batch: Batch) -> Array:
        distances = self.router.distance_to_data(batch)
        assert distances is not None
        return distances

    def explain(self, batch: Batch, heads: Array) -> Linear:
        routes = torch.as_tensor(self.router.route(batch)).cpu().numpy()
        routes = routes.reshape(len(self.classes), -1, len(batch))
        inputs = batch.inputs[:, : self._layout.input_width].astype(np.float64)
        found = np.empty((len(batch), inputs.shape[1] + 1))
        for sample, head in enumerate(heads):
            layers = chosen_weights(self.regions, self.founders(), head, routes[head, :, sample])
            scale = 1 - self.router.dropout
            found[sample] = multiply_out(layers, inputs[sample], scale, self.limits.inputs)
        return Linear(found[:, :-1], found[:, -1])

    def _run(self, batch: Batch, routes: Any, lesson: tuple[Array, Array] | None) -> Array:
        if not self.classes:
            return np.zeros((len(batch), 0), np.float32)
        inputs, limit = batch.inputs[None], self.limits.inputs
        if inputs.min() < -limit or inputs.max() > limit:
            inputs = np.clip(inputs, -limit, limit, out=aligned(inputs.shape))
        scale = 1 - self.router.dropout if lesson is None else 1.0
        work = Pass(inputs, routes, self._rule, limit, scale, self.founders(), lesson)
        return self._layout.backend.run(self.regions, work)

    def state(self) -> State:
        return self.state_without(set())

    def state_without(self, labels: set[int]) -> State:
        # Restoring drops the prototypes that no remaining neuron holds.
        state = self.router.shared_state()
        for head in (h for h in np.argsort(self.classes) if self.classes[h] not in labels):
            own = self.router.class_state(head) | self.regions.class_state(head)
            state |= nest(f"class.{self.classes[head]}", own)
        return state

    def restore(self, state: State) -> None:
        classes = numbered("class", state)
        self.classes = list(classes)
        self.router.restore(state, classes)
        tables = self.regions
        tables.extend(len(classes), self.router.capacity)
        for head, own in enumerate(classes.values()):
            tables.restore_class(head, own)

        rowless = np.nonzero((tables.slots == neurons.NO_ROW) & (tables.visits > 0))
        if len(rowless[0]):
            prototypes, members = self.founders()
            in_first_layer = (rowless[0] % tables.per_class < tables.layers[0].stop).all()
            possible = len(members) and self._layout.context_is_input and in_first_layer
            require(possible and members[rowless].min() >= 0, "weights are missing")
            if not tables.spares_first_rows:  # The state comes from the compiled path.
                founders = prototypes[members[rowless], : tables.widths[0] + 1]
                tables.slots[rowless] = tables.add_rows(
                    0, tables.steps[rowless][:, None] * founders
                )

    @property
    def nbytes(self) -> int:
        return self.router.nbytes + self.regions.nbytes

    @property
    def n_regions(self) -> int:
        return self.regions.n_visited

    @property
    def n_prototypes(self) -> int:
        return self.router.n_prototypes
