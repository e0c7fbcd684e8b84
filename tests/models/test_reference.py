"""Every gating, on both paths, agrees with the plain reference."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from avalanche_gln.models import GatedLinearNetwork, GrowingGating, HalfspaceGating, PrototypeGating
from tests.models.cases import GATINGS, SignGating, blobs, build, learn_in_batches
from tests.models.reference import Reference

BACKENDS = ["compiled", "torch"]
CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def assert_close(logits, expected):
    largest = max([1.0, *(abs(value) for row in expected for value in row.values())])
    for row, by_label in zip(logits.cpu().numpy(), expected, strict=True):
        np.testing.assert_allclose(
            row[list(by_label)], list(by_label.values()), atol=2e-4 * largest
        )
        assert (np.delete(row, list(by_label)) <= -1000).all()


def check(network, x, y, context=None, statistics_from=(None, None), n_test=15):
    """Train both on all but the last samples, test on those, and return the reference."""
    z = x if context is None else context
    train, test = slice(None, -n_test), slice(-n_test, None)
    logits = network.learn(x[train], y[train], None if context is None else z[train])
    samples = [None if part is None else part.double().numpy() for part in statistics_from]
    reference = Reference(network.config, network.state_dict(), samples, SignGating.route_one)
    rows = list(zip(x.double().numpy(), y.tolist(), z.double().numpy(), strict=True))
    assert_close(logits, [reference.learn(*row) for row in rows[train]])
    assert network.n_regions == len(reference.visits)
    predicted = network(x[test], None if context is None else z[test])
    assert_close(predicted, [reference.predict(u, c) for u, _, c in rows[test]])
    return reference


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", ["online", "offline", "global", "none"])
@pytest.mark.parametrize("name", GATINGS)
def test_each_standardisation(name, mode, backend):
    x, y = blobs(75)
    given = x if mode in ("offline", "global") else None
    network = build(name, standardize=mode, statistics_from=given, backend=backend)
    check(network, x, y, statistics_from=(given, given))


@CUDA
@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("name", GATINGS)
def test_on_cuda(name, backend):
    x, y = blobs(75)
    network = build(name, backend=backend).to("cuda")
    check(network, x, y)
    assert network(x.cuda()).is_cuda
    torch.testing.assert_close(network(x).cpu(), network.cpu()(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", GATINGS)
def test_classes_that_appear_late_and_out_of_order(name, backend):
    x, y = blobs(75)
    y = torch.tensor([5, 0, 2])[y]
    y[:30] = y[:30].clamp(min=2)
    check(build(name, n_classes=None, backend=backend), x, y)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", ["online", "offline"])
@pytest.mark.parametrize("name", GATINGS)
def test_separate_context(name, mode, backend):
    (context, y), x = blobs(60), blobs(60, seed=1, width=70)[0]
    given = (x, context) if mode == "offline" else None
    network = build(name, standardize=mode, statistics_from=given, backend=backend)
    check(network, x, y, context, given or (None, None))


@pytest.mark.parametrize("backend", BACKENDS)
def test_saturation_and_clipping(backend):
    x, y = blobs(100)
    y[50:] = (y[50:] + 1) % 3
    weights = {}
    for saturation in ("skip", "recover"):
        options = {"standardize": "none", "lr": 150.0, "saturation": saturation}
        network = build("halfspace", backend=backend, **options)
        check(network, 3 * x, y)
        weights[saturation] = network.state_dict()["class.0.weights.0"]
        assert weights[saturation].abs().max() == 200
    assert not torch.equal(weights["skip"], weights["recover"])


def test_small_steps_are_clipped_next_to_the_limit():
    x, y = torch.full((40, 1), 1e-3), torch.ones(40, dtype=torch.long)
    network = build("halfspace", 2, layers=(1,), standardize="none")
    network.learn(x[:1], y[:1])
    state = network.state_dict()
    state["class.1.weights.0"][:, 0] = 199.9999
    network.load_state_dict(state)
    network.learn(x, y)
    logits = network.learn(x, y)[:, 1]
    assert network.state_dict()["class.1.weights.0"][0, 0] == 200
    network.load_state_dict(state)
    assert torch.equal(
        torch.cat(learn_in_batches(network, x.repeat(2, 1), y.repeat(2), 1))[40:, 1], logits
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("max_count", [1, 3, 1000])
def test_removal_then_more_learning(max_count, backend):
    x, y = blobs(150)
    network = build("growing", backend=backend)
    reference = check(network, x[:100], y[:100])
    regions, nbytes = network.n_regions, network.nbytes
    reference.prune(max_count)
    assert network.prune(max_count) == regions - len(reference.visits) > 0
    assert network.nbytes < nbytes
    kept = {region for own in reference.prototypes.values() for region in own}
    assert network.n_prototypes == len(kept)
    rows = zip(x[100:].double().numpy(), y[100:].tolist(), strict=True)
    assert_close(network.learn(x[100:], y[100:]), [reference.learn(u, c, u) for u, c in rows])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("gating", ["growing", "prototypes", "random", "halfspace"])
def test_exact_ties_duplicates_and_data_far_from_the_origin(gating, offset, backend):
    random = np.random.default_rng(0)
    context = torch.tensor(random.integers(2, size=(140, 6)) + offset, dtype=torch.float32)
    chosen = {
        "growing": GrowingGating(threshold=2.0),  # Many distances are exactly 2.
        "prototypes": PrototypeGating(9, prototypes=context[:30]),
        "random": PrototypeGating(9),
        "halfspace": HalfspaceGating(5),
    }[gating]
    options = {"layers": (6, 1), "standardize": "none", "seed": 0, "backend": backend}
    check(GatedLinearNetwork(chosen, 3, **options), *blobs(140), context)


@pytest.mark.filterwarnings("ignore:threshold")
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**63 - 1),
    width=st.integers(1, 70),
    layers=st.lists(st.integers(1, 17), max_size=2),
    scale=st.sampled_from([1e-20, 1e-3, 1.0, 1e6]),
    reach=st.floats(0.3, 2),
    dropout=st.floats(0, 0.9),
)
def test_growth_for_any_shape_and_scale(seed, width, layers, scale, reach, dropout):
    context = scale * blobs(40, seed, width)[0]
    context[7] *= 1e4  # An outlier loosens every error bound.
    gating = GrowingGating(threshold=reach * scale * width**0.5, dropout=dropout)
    network = GatedLinearNetwork(gating, layers=(*layers, 1), seed=seed)
    check(network, *blobs(40, seed, n_classes=2), context, n_test=5)
