"""Bad input is refused by name and changes nothing; ordinary variations just work."""

import warnings

import numpy as np
import pytest
import torch

from avalanche_gln.models import (
    AdaptiveGating,
    GatedLinearNetwork,
    GrowingGating,
    HalfspaceGating,
    PrototypeGating,
)
from tests.models.cases import EVERY_GATING, SignGating, assert_same_state, blobs, build, trained

X, Y = blobs(30, seed=4)


def with_last(tensor, value):
    tensor = tensor.double().clone()
    tensor[-1] = value
    return tensor


@pytest.mark.parametrize("name", EVERY_GATING)
@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        ((with_last(X, torch.nan), Y), "x holds NaN in sample 29"),
        ((with_last(X, -torch.inf), Y), "x holds infinity"),
        ((with_last(X, 1e300), Y), "beyond"),
        ((X[:, :5], Y), "width 5.*width 21"),
        ((X[0], Y[:1]), r"shape \[batch"),
        ((X.cfloat(), Y), "real numbers"),
        (([["a"]], [0]), "array of numbers"),
        ((X, with_last(Y, -1)), r"negative: y\[29\] is -1"),
        ((X, with_last(Y, 0.5)), "fractional"),
        ((X, with_last(Y, torch.nan)), "NaN"),
        ((X, with_last(Y, 3)), "n_classes=3"),
        ((X, Y[:-1]), "30 samples, but y has 29"),
        ((X, torch.eye(3)[Y]), "one label per sample"),
        ((X, Y, X[:3]), "context has 3"),
        ((X, Y, X), "without a context"),
    ],
)
def test_bad_batches(name, batch, cause):
    network = trained(name, 20)
    before = network.state_dict()
    with pytest.raises(ValueError, match=cause):
        network.learn(*batch)
    assert_same_state(network, before)


def test_a_refused_first_batch_does_not_fix_the_width():
    network = build("data prototypes")
    with pytest.raises(ValueError, match="prototypes has width 21"):
        network.learn(X[:, :5], Y)
    network.learn(*blobs())
    assert_same_state(network, trained("data prototypes"))


PIXELS = torch.randint(256, (30, 24), generator=torch.Generator().manual_seed(0)).float()


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("name", ["halfspace", "growing auto", "adaptive"])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (PIXELS.reshape(30, 2, 3, 4), Y.int()),
        (PIXELS.double(), Y.float()),
        (PIXELS.half(), Y.byte()),
        (PIXELS.bfloat16(), Y[:, None]),
        (PIXELS.byte(), Y.tolist()),
        (PIXELS.tolist(), Y.numpy().astype(">u2")),
        (PIXELS.T.contiguous().T, Y.repeat_interleave(2)[::2]),
        (PIXELS.numpy()[::-1].copy()[::-1], read_only(Y.numpy().copy())),
        (PIXELS.clone().requires_grad_(), Y),
        (PIXELS.to_sparse(), Y),
    ],
)
def test_variations_give_the_same_model(name, x, y):
    network, clean = build(name), build(name)
    with warnings.catch_warnings(action="error"):
        assert torch.equal(network.learn(x, y), clean.learn(PIXELS, Y))
    assert_same_state(network, clean)


@pytest.mark.parametrize("name", EVERY_GATING)
def test_empty_batches_and_the_users_data_are_left_alone(name):
    network, x = build(name), X.clone()
    assert network.learn(x[:0], Y[:0]).shape == (0, 3)
    assert_same_state(network, build(name))
    network.learn(x, Y)
    assert torch.equal(x, X)
    before = network.state_dict()
    x.zero_()
    assert network.learn([], []).shape == network(np.zeros((0, 21))).shape == (0, 3)
    assert_same_state(network, before)


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (HalfspaceGating, "n_hyperplanes", [0, 64, 2.5, True, "6"]),
        (PrototypeGating, "n_prototypes", [0, -1, None]),
        (PrototypeGating, "prototypes", [X, X[0], with_last(X.repeat(3, 1), torch.nan)]),
        (GrowingGating, "threshold", [0, -1, float("nan"), float("inf"), "Auto", None]),
        (GrowingGating, "dropout", [1, -0.1, float("nan")]),
    ],
)
def test_senseless_gatings(kind, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            kind(**{name: value})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_classes", [0, 2.5]),
        ("layers", [(), (4, 2), (0, 1), 100, "100-25-1"]),
        ("lr", [0, -1, float("nan")]),
        ("standardize", ["Online", True, "offline", "global"]),
        ("statistics_from", [X]),
        ("saturation", ["clip"]),
        ("features", [torch.tanh]),
        ("seed", [-1, 0.5]),
        ("max_memory", [0, "lots", "1 GiG", float("inf")]),
        ("backend", ["cuda"]),
    ],
)
@pytest.mark.parametrize("gating", [HalfspaceGating(), AdaptiveGating()])
def test_senseless_hyperparameters(gating, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            GatedLinearNetwork(gating, **{name: value})


def test_a_custom_gating_that_leaves_its_regions_is_stopped():
    class Overreaching(SignGating):
        n_regions = 1

    network = GatedLinearNetwork(Overreaching())
    with pytest.raises(ValueError, match="regions from 0 to 0"):
        network.learn(X, Y)


@pytest.mark.parametrize(("threshold", "finding"), [(1e-3, "too small"), (1e3, "too large")])
def test_a_threshold_that_is_far_off_warns_once(threshold, finding):
    network = GatedLinearNetwork(GrowingGating(threshold), layers=(4, 1))
    with pytest.warns(UserWarning, match=finding):
        network.learn(*blobs(200))
    with warnings.catch_warnings(action="error"):
        network.learn(*blobs(200))
        trained("growing", 400)


def test_the_automatic_threshold_is_the_mean_distance_of_the_first_samples():
    state = trained("growing auto", 700).state_dict()
    distances = torch.pdist(blobs(700)[0][:512].double())
    assert state["threshold.total"].item() == pytest.approx(distances.sum().item(), rel=1e-12)
    assert state["threshold.samples"].numel() == 0


def test_a_custom_gating_that_fails_on_a_new_class_changes_nothing():
    class Fragile(SignGating):
        def route(self, gates, context):
            return (context[:, gates] > 50).long() * 9

    network = GatedLinearNetwork(Fragile(), layers=(2, 1), standardize="none")
    network.learn(X, Y)
    before = network.state_dict()
    with pytest.raises(ValueError, match="regions from 0 to 1"):
        network.learn(X[:1] + 100, [7])
    assert network.classes == [0, 1, 2]
    assert_same_state(network, before)


def test_features_take_the_same_variations():
    network = build("halfspace", features=torch.nn.Linear(24, 8))
    network.learn(PIXELS.long(), Y)
    assert torch.equal(network(PIXELS.byte()), network(PIXELS.double()))
    with pytest.raises(ValueError, match=r"features cannot take the shape \[30, 21\]"):
        network(X)
    assert build("halfspace", features=torch.nn.Embedding(256, 2))(PIXELS.long()).shape == (30, 3)
