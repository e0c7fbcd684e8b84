import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits

from avalanche_gln.models import (
    AdaptiveGating,
    GatedLinearNetwork,
    GrowingGating,
    HalfspaceGating,
    PrototypeGating,
)
from tests.models.cases import GATINGS, assert_same_state, blobs, build, learn_in_batches, trained

MODES = ["none", "online", "offline", "global"]


def scaled(name, mode, factor, **options):
    gating, (x, _) = GATINGS[name], blobs(50, seed=9)
    if name == "data prototypes":
        gating = PrototypeGating(5, gating.prototypes * factor)
    given = factor * x if mode in ("offline", "global") else None
    options = {"layers": (5, 2, 1), "seed": 0, "standardize": mode, "scale": "auto"} | options
    return GatedLinearNetwork(gating, 3, statistics_from=given, **options)


@settings(max_examples=3)
@given(power=st.integers(-30, 30).filter(bool))
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", GATINGS)
def test_the_units_make_no_difference(name, mode, power):
    (x, y), factor = blobs(550), 2.0**power  # A power of two scales without rounding.
    plain, other = scaled(name, mode, 1), scaled(name, mode, factor)
    assert torch.equal(other.learn(factor * x, y), plain.learn(x, y))
    assert torch.equal(other(factor * x[:40]), plain(x[:40]))


@pytest.mark.parametrize("mode", ["none", "online"])
@pytest.mark.parametrize("name", ["halfspace", "data prototypes", "growing auto"])
def test_neither_do_batches_or_reloading(name, mode):
    x, y = blobs(600)
    whole, pieces = scaled(name, mode, 1), scaled(name, mode, 1)
    logits, found = whole.learn(x, y), []
    for batch in zip(x.split(200), y.split(200), strict=True):
        found += learn_in_batches(pieces, *batch, 7)
        state, pieces = pieces.state_dict(), GatedLinearNetwork.from_config(pieces.config)
        pieces.load_state_dict(state)
    assert torch.equal(torch.cat(found), logits)
    assert_same_state(pieces, whole)


@pytest.mark.parametrize("name", ["halfspace", "growing"])
def test_a_number_multiplies_the_data(name):
    x, y = blobs()
    assert torch.equal(build(name, scale=0.5).learn(2 * x, y), build(name).learn(x, y))


def test_the_gain_of_fixed_gates_falls_to_one_whatever_the_batches():
    x, y = blobs(80_000, width=4)
    x *= 10.25 / (2 * x.var(0).sum()).sqrt()  # At MNIST's spread only the gain is left.
    whole, pieces = (build("halfspace", layers=(1,), scale="auto") for _ in range(2))
    for part, gain in ((slice(2000), 2.5), (slice(2000, 20_000), 1.75), (slice(20_000, None), 1)):
        whole.learn(x[part], y[part])
        learn_in_batches(pieces, x[part], y[part], 777)
        frame = whole._engine._standardizer.frame(0, whole.n_samples_seen)
        np.testing.assert_allclose(frame[1], gain / (x.std(0) + 1), rtol=0.04)
    assert_same_state(pieces, whole)


def test_a_threshold_is_in_the_units_of_mnist():
    x, y = blobs(512)
    network = build("growing auto", scale="auto")
    network.learn(1000 * x, y)
    expected = 10.25 * pdist(x).mean() / np.sqrt(np.square(pdist(x)).mean())
    assert network.chosen["threshold"] == pytest.approx(expected, rel=0.02)


@pytest.mark.filterwarnings("ignore:The scale of the inputs")
@pytest.mark.parametrize(("factor", "offset"), [(0.004, 0), (0.004, 50)])
@pytest.mark.parametrize("gating", [HalfspaceGating(4), GrowingGating()])
def test_it_rescues_real_data_in_other_units(gating, factor, offset):
    x, y = load_digits(return_X_y=True)

    def accuracy(data, scale):
        network = GatedLinearNetwork(gating, 10, layers=(16, 4, 1), scale=scale, seed=0)
        network.learn(data[:1400], y[:1400])
        return (network(data[1400:]).argmax(1).numpy() == y[1400:]).mean()

    at_mnists_scale = accuracy(x * 10.25 / pdist(x).mean(), None)
    assert accuracy(factor * x + offset, "auto") > at_mnists_scale - 0.01
    assert accuracy(factor * x + offset, None) < at_mnists_scale - 0.1


@pytest.mark.filterwarnings("error:The scale")
@pytest.mark.parametrize("place", [5, 300])
@pytest.mark.parametrize("gating", [HalfspaceGating(4), GrowingGating(6)])
def test_a_wild_value_spoils_neither_the_scale_nor_the_advice(gating, place):
    x, y = load_digits(return_X_y=True)
    spoilt, scores = x / 5, []
    spoilt[place, 30] = -9999
    for data, scale in ((x / 5, "auto"), (spoilt, "auto"), (spoilt, None)):
        network = GatedLinearNetwork(gating, 10, layers=(16, 4, 1), scale=scale, seed=0)
        network.learn(data[:1400], y[:1400])
        scores.append((network(data[1400:]).argmax(1).numpy() == y[1400:]).mean())
    assert scores[1] > scores[0] - 0.03


def test_a_state_with_another_scale_and_a_senseless_scale_are_refused():
    with pytest.raises(ValueError, match="it has scale 'auto', not None"):
        build("halfspace").load_state_dict(trained("halfspace", scale="auto").state_dict())
    for scale in (0, "automatic", True, float("nan")):
        with pytest.raises(ValueError, match=r"^scale"):
            build("halfspace", scale=scale)


def told(network, x, y, size, about):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        learn_in_batches(network, x, y, size)
    return [one for one in caught if about in str(one.message)]


@pytest.mark.parametrize("size", [7, 1000])
@pytest.mark.parametrize(
    ("name", "factor", "options", "count"),
    [
        ("halfspace", 0.05, {}, 1),
        ("growing auto", 0.05, {}, 1),
        ("growing auto", 255, {}, 1),
        ("halfspace", 255, {}, 0),  # Standardising deals with it.
        ("growing auto", 1, {}, 0),
        ("growing auto", 0.05, {"lr": 5.0}, 0),
        ("growing auto", 0.05, {"scale": 1}, 0),
        ("growing auto", 0.05, {"scale": "auto"}, 0),
        ("adaptive", 0.05, {}, 0),
    ],
)
def test_a_scale_that_is_far_off_is_named_once(name, factor, options, count, size):
    x, y = blobs(350)
    found = told(build(name, **options), factor * x, y, size, "scale='auto'")
    assert len(found) == count
    assert all(one.filename.endswith("cases.py") for one in found)


RANDOM = torch.Generator().manual_seed(0)
STREAMS = {
    "pairs of classes": (torch.arange(900) // 180 * 2 + torch.arange(900) % 2, 1),
    "short experiences": (torch.arange(400) // 10, 1),
    "parity": (torch.arange(900) % 2, 0),
    "many shuffled classes": (torch.randint(600, (900,), generator=RANDOM), 0),
    "a rare class": (torch.where(torch.arange(900) % 400 == 399, 2, torch.arange(900) % 2), 0),
    "classes that join": (torch.arange(900) % (2 + torch.arange(900) // 200), 0),
}


@pytest.mark.parametrize("size", [13, 1000])
@pytest.mark.parametrize("stream", STREAMS)
def test_a_class_incremental_stream_is_named_once(stream, size):
    y, count = STREAMS[stream]
    x = blobs(len(y))[0]
    assert len(told(build("halfspace", None, layers=(1,)), x, y, size, "AdaptivePGLN")) == count
    if count:
        assert told(GatedLinearNetwork(AdaptiveGating()), x, y, size, "AdaptivePGLN") == []
