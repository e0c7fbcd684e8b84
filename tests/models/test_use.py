"""Probabilities, novelty, explanations and forgetting."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from torch import nn
from torchmetrics.functional.classification import multiclass_calibration_error

from avalanche_gln.models import (
    AdaptiveGating,
    GatedLinearNetwork,
    GrowingGating,
    OnlineClassifier,
)
from tests.models.cases import (
    EVERY_MODEL,
    GATINGS,
    assert_same_state,
    blobs,
    build,
    trained,
)

DIGITS, LABELS = (torch.tensor(part) for part in load_digits(return_X_y=True))


def adaptive(x, y, **options):
    network = GatedLinearNetwork(AdaptiveGating(options.pop("half_life", None)), **options)
    network.learn(x, y)
    return network


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_probabilities_agree_with_the_logits_and_leave_unseen_labels_out(name):
    (x, y), model = blobs(400), build(name, None)
    assert model.predict_proba(x[:2]).tolist() == [[1], [1]]
    model.learn(x, 2 * y)
    x, y = blobs(seed=1)
    found = model.predict_proba(x)
    torch.testing.assert_close(found.sum(1), torch.ones(len(x)))
    assert torch.equal(found.argmax(1), model(x).argmax(1))
    assert not found[:, [1, 3]].any()
    assert found[range(len(x)), 2 * y].mean() > 0.5


def test_the_adaptive_network_is_calibrated_on_real_digits():
    order = torch.randperm(len(LABELS), generator=torch.Generator().manual_seed(0))
    train, test = order[:1000][LABELS[order[:1000]].argsort(stable=True)], order[1000:]
    found = adaptive(DIGITS[train], LABELS[train]).predict_proba(DIGITS[test])
    assert multiclass_calibration_error(found, LABELS[test], 10) < 0.03


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("name", ["growing", "data prototypes"])
def test_novelty_is_the_distance_to_the_nearest_prototype(name, backend):
    network, x = trained(name, backend=backend), 2 * blobs(30, seed=1)[0]
    state = network.state_dict()
    scale = 1 / (
        state["context.variance" if "context.mean" in state else "input.variance"].sqrt() + 1
    )
    expected = cdist(x * scale, state["prototypes"] * scale).min(axis=1)
    np.testing.assert_allclose(network.novelty(x), expected, rtol=1e-5)
    assert torch.equal(network.novelty(x[:1]), network.novelty(x)[:1])
    assert build(name).novelty(x).isinf().all()


@pytest.mark.parametrize("gating", [AdaptiveGating(), GrowingGating(20.0)])
def test_unlearned_digits_are_the_more_novel(gating):
    network, known = GatedLinearNetwork(gating, scale=1, seed=0), LABELS < 7
    network.learn(DIGITS[::2][known[::2]], LABELS[::2][known[::2]])
    assert roc_auc_score(~known[1::2], network.novelty(DIGITS[1::2])) > 0.95


def test_the_adaptive_novelty_is_in_units_of_a_class_whatever_the_datas():
    x, y = blobs(600)
    query = blobs(100, seed=1)[0]
    plain, other = adaptive(x, y).novelty(query), adaptive(64 * x + 9, y).novelty(64 * query + 9)
    torch.testing.assert_close(plain, other, atol=0.01, rtol=0)
    assert 0.5 < plain.median() < 1
    assert adaptive(x, y).novelty(x).max() < 0.05


def test_it_has_a_sensible_unit_with_one_sample_a_class():
    assert 0.3 < adaptive(DIGITS[:10], LABELS[:10]).novelty(DIGITS[10:]).median() < 1.5


def test_no_direction_outlives_the_only_samples_that_it_came_from():
    network = adaptive(DIGITS[:200], (torch.arange(200) >= 20).long(), half_life=3)
    network.learn(DIGITS[:400], torch.ones(400))
    network.forget(1)
    assert network.n_prototypes == 0
    assert not network.state_dict()["metric.0.basis"].any()
    assert network(DIGITS[:2]).isfinite().all()


@pytest.mark.parametrize("name", ["halfspace", "random prototypes", "custom"])
def test_novelty_needs_prototypes_from_the_data(name):
    with pytest.raises(ValueError, match="needs prototypes from the data"):
        trained(name).novelty(blobs()[0])


@pytest.mark.parametrize("options", [{}, {"scale": "auto"}, {"backend": "torch"}])
@pytest.mark.parametrize("name", GATINGS)
def test_the_linear_function_gives_the_logit_and_its_slope(name, options):
    network, x = trained(name, 300, **options), blobs(12, seed=1)[0].view(12, 3, 7)
    x[::2, 0, 0] = 40  # Beyond the clipping of the fixed gates' networks.
    for target in (None, 2, torch.arange(12) % 3):
        found = network.explain(x, target=target)
        logits = network(x)[range(12), found.targets]
        assert torch.equal(found.logits, logits)
        value = (found.weights * x).sum(dim=(1, 2)) + found.bias
        torch.testing.assert_close(value.float(), logits, atol=1e-4, rtol=1e-4)
    assert found.targets.tolist() == [0, 1, 2] * 4
    nudge = 5e-3 * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    found = network.explain(x)
    moved = network(x + nudge).amax(1) - found.logits
    # A nudge takes a few samples over a gate.
    agrees = torch.isclose(moved.double(), (found.weights * nudge).sum(dim=(1, 2)), 0.02, 2e-6)
    assert agrees.sum() >= 8
    assert (moved[agrees].abs() > 2e-5).any()


def test_an_explanation_with_features_and_a_context_concerns_the_features():
    (x, y), context = blobs(), blobs(seed=4, width=5)[0]
    network = build("halfspace", features=nn.Sequential(nn.Linear(21, 9), nn.Tanh()))
    network.learn(x, y, context)
    found = network.explain(x[:5], context[:5])
    value = (found.weights * network.features(x[:5])).sum(1) + found.bias
    torch.testing.assert_close(
        value.float(), network(x[:5], context[:5]).amax(1), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("options", [{}, {"max_memory": 60_000}, {"layers": (3, 1)}])
def test_the_stored_samples_are_those_of_the_stream_and_add_up_to_the_logit(options):
    x, y, query = DIGITS[:1500].view(-1, 8, 8), 3 * LABELS[:1500], DIGITS[1500:1540].view(-1, 8, 8)
    network = adaptive(x, y, **options)
    for target in (None, 6):
        found = network.explain(query, target=target)
        own = found.weights * (found.labels == found.targets[:, None])
        expected = network(query)[range(40), found.targets]
        torch.testing.assert_close(
            (own.sum(1) + found.rest).float(), expected, atol=1e-3, rtol=1e-4
        )
    assert torch.equal(found.labels, y[found.positions])
    assert (found.weights.diff(dim=1) <= 0).all()
    error = (found.samples - x[found.positions]).abs().mean()
    assert error < (1.5 if "max_memory" in options else 0.02)
    kept = found.positions[:2, 0]
    assert torch.equal(network.explain(x[kept]).positions[:, 0], kept)


def test_missing_neighbours_are_marked():
    found = adaptive(DIGITS[:3], LABELS[:3]).explain(DIGITS[1:2])
    assert sorted(found.positions[0, :3].tolist()) == [0, 1, 2]
    assert set(found.positions[0, 3:].tolist()) == set(found.labels[0, 3:].tolist()) == {-1}
    assert not found.weights[0, 3:].any()


@pytest.mark.parametrize("shape", [(8, 8), (1, 8, 8), (3, 4, 5)])
@pytest.mark.parametrize("name", ["adaptive", "halfspace"])
def test_a_plot_shows_the_images(name, shape, tmp_path):
    x, network = DIGITS[:60, : np.prod(shape)].float(), build(name, 10, max_memory="9MiB")
    network.learn(x, LABELS[:60])
    found = network.explain(x[:2])
    figure = found.plot(1, shape)
    first, second = (ax.images[0].get_array() for ax in figure.axes[:2])
    image = torch.tensor(first.data)
    torch.testing.assert_close(
        (image.movedim(-1, 0) if shape[0] == 3 else image).flatten(), x[1] / 16
    )
    if name == "adaptive":
        np.testing.assert_allclose(second, first, atol=0.01)
        assert figure.axes[1].get_title().startswith("Sample 1\nclass 1")
    else:
        np.testing.assert_allclose(second, found.weights[1].view(-1, *shape[-2:]).sum(0))
    figure.savefig(tmp_path / "explanation.png")
    with pytest.raises(ValueError, match="pass shape="):
        found.plot()


@pytest.mark.parametrize("target", [7, [0, 1], -1])
def test_a_wrong_target_is_named(target):
    with pytest.raises(ValueError, match=r"no class 7|target has 2|negative"):
        trained("halfspace").explain(blobs(3)[0], target=target)


@pytest.mark.parametrize("n_classes", [3, None])
@pytest.mark.parametrize("n", [100, 400])
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_forgotten_class_is_gone_until_it_is_learned_again(name, n, n_classes):
    model, (x, y) = trained(name, n, n_classes=n_classes), blobs(200, seed=1)
    before, right = model.nbytes, (model(x).argmax(1) == y)[y < 2].float().mean()
    model.forget(2)
    assert model.classes == [0, 1]
    assert model.nbytes < before
    state, model = model.state_dict(), build(name, n_classes)
    model.load_state_dict(state)
    model.learn(x[y < 2][:5], y[y < 2][:5])
    assert model(x).argmax(1).max() == 1
    assert (model(x).argmax(1) == y)[y < 2].float().mean() > right - 0.05
    model.forget([0])
    model.learn(*blobs(400, seed=2))
    assert (model(x).argmax(1) == y).float().mean() > 0.9


@pytest.mark.parametrize("name", GATINGS)
def test_the_other_classes_of_a_published_network_keep_their_logits(name):
    network, x = trained(name), blobs(seed=1)[0]
    before = network(x)
    network.forget([1])
    assert torch.equal(network(x)[:, [0, 2]], before[:, [0, 2]])
    assert not [key for key in network.state_dict() if key.startswith("class.1.")]


@pytest.mark.parametrize("name", ["ncm", "fecam", "random features"])
def test_some_closed_forms_end_as_if_they_had_never_met_the_class(name):
    (x, y), model, other = blobs(), trained(name), build(name)
    model.forget(1)
    other.learn(x[y != 1], y[y != 1])
    torch.testing.assert_close(model.state_dict(), other.state_dict())


def test_the_adaptive_network_keeps_no_sample_of_a_forgotten_class():
    network = adaptive(DIGITS, LABELS)
    network.forget([3, 8])
    gone = (LABELS == 3) | (LABELS == 8)
    assert network.n_prototypes == (~gone).sum()
    found = network.explain(DIGITS)
    assert not gone[found.positions].any()
    assert torch.equal(found.labels, LABELS[found.positions])
    assert network.novelty(DIGITS[gone]).min() > 0.3
    assert (network(DIGITS[~gone]).argmax(1) == LABELS[~gone]).float().mean() > 0.99


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_forgetting_all_starts_afresh_and_a_slip_changes_nothing(name):
    model, (x, y) = trained(name, 300, n_classes=None), blobs(seed=1)
    before = copy.deepcopy(model)
    for classes, cause in (
        ([0, 7], "no class 7"),
        *((wrong, "whole numbers") for wrong in (0.5, "cat", y == 1)),
    ):
        with pytest.raises(ValueError, match=cause):
            model.forget(classes)
    model.forget([])
    assert_same_state(model, before)
    model.forget(range(3))
    assert (model.classes, model.n_samples_seen) == ([], 0)
    fresh, x = build(name, None), x if name == "data prototypes" else x[:, :9]
    model.learn(x, y), fresh.learn(x, y)
    assert torch.equal(model(x), fresh(x))


def test_a_released_adaptive_network_can_be_asked_and_can_forget():
    network = OnlineClassifier.load(Path(__file__).with_name("format-1") / "adaptive.pt")
    x = network.state_dict()["prototypes"]
    assert network.novelty(x).max() < network.novelty(x + 5).min()
    with pytest.raises(ValueError, match="once it has learned"):
        network.explain(x)
    first, *others = network.classes
    network.forget(first)
    assert set(network(x).argmax(1).tolist()) == set(others)
