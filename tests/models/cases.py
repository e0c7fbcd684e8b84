"""The networks and data that the model tests share."""

from functools import partial

import numpy as np
import torch

from avalanche_gln.models import (
    AdaptiveGating,
    CustomGating,
    FeCAMClassifier,
    GatedLinearNetwork,
    GrowingGating,
    HalfspaceGating,
    KLDAClassifier,
    NearestMeanClassifier,
    PrototypeGating,
    RandomFeatureClassifier,
    RanPACClassifier,
)

WIDTH = 21


def blobs(n=120, seed=0, width=WIDTH, n_classes=3):
    centres = np.random.default_rng(99).normal(size=(n_classes, width))
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n)
    x = centres[y] + random.normal(size=(n, width))
    return torch.tensor(x, dtype=torch.float32), torch.tensor(y)


class SignGating(CustomGating):
    n_regions = 2

    def draw(self, n_neurons, width, generator):
        return torch.randint(width, (n_neurons,), generator=generator)

    def route(self, gates, context):
        return (context[:, gates] > 0).long()

    @staticmethod
    def route_one(gate, context):
        return context[gate] > 0


GATINGS = {
    "halfspace": HalfspaceGating(3),
    "random prototypes": PrototypeGating(5),
    "data prototypes": PrototypeGating(5, prototypes=blobs(40, seed=7)[0]),
    "growing": GrowingGating(threshold=6.5, dropout=0.4),
    "growing auto": GrowingGating(),
    "custom": SignGating(),
}
EVERY_GATING = [*GATINGS, "adaptive"]
CLOSED_FORM = {
    "random features": partial(RandomFeatureClassifier, 128, 1.0, 0.1),
    "klda": partial(KLDAClassifier, 128),
    "ranpac": partial(RanPACClassifier, 128),
    "ncm": NearestMeanClassifier,
    "fecam": FeCAMClassifier,
}
EVERY_MODEL = [*EVERY_GATING, *CLOSED_FORM]


def build(name, n_classes=3, **options):
    if name in CLOSED_FORM:
        return CLOSED_FORM[name](**{"seed": 3} | options)
    if name == "adaptive":  # In so little room that its samples pass through every coding.
        options = {"max_memory": 18_000, "seed": 3} | options
        return GatedLinearNetwork(AdaptiveGating(), n_classes, **options)
    options = {"layers": (7, 3, 1), "lr": 0.05, "seed": 3} | options
    return GatedLinearNetwork(GATINGS[name], n_classes, **options)


def trained(name, n=120, **options):
    network = build(name, **options)
    network.learn(*blobs(n))
    return network


def learn_in_batches(network, x, y, size):
    return [network.learn(*batch) for batch in zip(x.split(size), y.split(size), strict=True)]


def assert_same_state(a, b):
    a, b = (one if isinstance(one, dict) else one.state_dict() for one in (a, b))
    assert a.keys() == b.keys()
    for name in a:
        assert a[name].shape == b[name].shape, name
        assert a[name].numpy().tobytes() == b[name].numpy().tobytes(), name
