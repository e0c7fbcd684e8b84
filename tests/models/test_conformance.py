"""What every model must do, and what gated networks promise besides."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from avalanche_gln.models import GatedLinearNetwork, OnlineClassifier
from avalanche_gln.models._kernels import launch
from tests.models.cases import (
    CLOSED_FORM,
    EVERY_GATING,
    EVERY_MODEL,
    GATINGS,
    assert_same_state,
    blobs,
    build,
    learn_in_batches,
    trained,
)

every_model = pytest.mark.parametrize("name", EVERY_MODEL)
every_gating = pytest.mark.parametrize("name", EVERY_GATING)


@every_model
def test_it_learns(name):
    x, y = blobs(200, seed=1)
    assert (trained(name, 400)(x).argmax(1) == y).float().mean() > 0.9


@pytest.mark.parametrize("n_classes", [3, None])
@every_gating
def test_batch_size_changes_no_bit(name, n_classes):
    x, y = blobs(600)  # Past the window of the automatic threshold.
    whole = build(name, n_classes)
    logits = whole.learn(x, y)
    for size in (1, 17, 100):
        network = build(name, n_classes)
        pieces = learn_in_batches(network, x, y, size)
        assert_same_state(network, whole)
        assert network.nbytes == whole.nbytes
        for piece, expected in zip(pieces, logits.split(size), strict=True):
            assert torch.equal(piece, expected[:, : piece.shape[1]])
    assert torch.equal(torch.cat([whole(piece) for piece in x[:99].split(7)]), whole(x[:99]))


@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, 90), max_size=6), labels=st.permutations([0, 4, 9]))
@every_gating
def test_any_cuts_with_reloading_in_between_give_the_same_model(name, cuts, labels):
    x, y = blobs(90)
    y = torch.tensor(labels)[y]
    whole, network = build(name, None), build(name, None)
    whole.learn(x, y)
    for batch in zip(x.tensor_split(sorted(cuts)), y.tensor_split(sorted(cuts)), strict=True):
        network.learn(*batch)
        state, network = network.state_dict(), build(name, None, seed=99)
        network.load_state_dict(state)
    assert_same_state(network, whole)


@every_gating
def test_thread_count_changes_no_bit(name, monkeypatch):
    monkeypatch.setattr(launch, "_WORTH_A_THREAD", 0)
    results = []
    for count in (1, 2, 5):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        results.append((network := trained(name, 300), network(blobs(200)[0])))
    for network, logits in results[1:]:
        assert_same_state(network, results[0][0])
        assert torch.equal(logits, results[0][1])


@every_model
def test_the_seed_fixes_the_model(name):
    x = blobs(20)[0]
    torch.manual_seed(0)
    first = trained(name, seed=None)
    assert_same_state(first, trained(name, seed=first.seed))
    if name not in ("adaptive", "ncm", "fecam"):  # They draw nothing.
        assert not torch.equal(first(x), trained(name, seed=None)(x))


@every_model
def test_evaluation_changes_nothing(name):
    x, y = blobs()
    network, undisturbed = build(name), build(name)
    untrained = network(torch.ones(4, 99))
    assert untrained.shape == (4, network.n_classes or 1)
    assert (untrained == untrained[0, 0]).all()
    for batch in zip(x.split(40), y.split(40), strict=True):
        network.learn(*batch)
        network.train()(5 * x)
        network.eval()(x)
    learn_in_batches(undisturbed, x, y, 40)
    assert_same_state(network, undisturbed)


@pytest.mark.parametrize("n_before", [0, 10, 400])
@every_model
def test_state_loads_into_a_fresh_smaller_or_larger_model(name, n_before):
    source, target = trained(name, n_classes=None), build(name, None, seed=8)
    target.learn(*blobs(n_before, seed=5, n_classes=6))
    snapshot = nn.Sequential(source).state_dict()
    nn.Sequential(target).load_state_dict(snapshot)
    x, y = blobs(50, seed=2, n_classes=4)
    assert torch.equal(target.learn(x, y), source.learn(x, y))
    assert_same_state(target, source)
    assert target.nbytes == source.nbytes
    assert_same_state(snapshot, nn.Sequential(trained(name, n_classes=None)))

    target.load_state_dict(build(name, None).state_dict())
    assert (target.n_samples_seen, target.classes) == (0, [])
    assert target.nbytes == build(name, None).nbytes


@pytest.mark.parametrize("backends", [("compiled", "torch"), ("torch", "compiled")])
@pytest.mark.parametrize("name", GATINGS)  # The adaptive network has one path.
def test_state_moves_between_the_two_paths(name, backends):
    source, target = trained(name, backend=backends[0]), build(name, backend=backends[1])
    target.load_state_dict(source.state_dict())
    x, y = blobs(50, seed=2)
    torch.testing.assert_close(target.learn(x, y), source.learn(x, y), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("how", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
@every_gating
def test_copies_are_equal_and_independent(name, how, backend):
    original = trained(name, backend=backend)
    twin = how(original)
    logits = twin.learn(*blobs(seed=1))
    assert original.n_samples_seen == 120
    assert torch.equal(original.learn(*blobs(seed=1)), logits)


@every_gating
def test_moving_and_casting_keep_the_model(name):
    network = trained(name)
    assert network.to("cpu").double().half() is network
    network.to(torch.device("cpu", 0))
    assert_same_state(network, trained(name))


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@every_gating
def test_autocast_and_inference_mode_change_nothing(name, backend):
    x, y = blobs()
    network, plain = build(name, backend=backend), build(name, backend=backend)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        network.learn(x[:60], y[:60])
    network.learn(x[60:], y[60:])
    learn_in_batches(plain, x, y, 60)
    assert_same_state(network, plain)


@every_gating
def test_a_context_equal_to_the_input_changes_nothing(name):
    x, y = blobs(40)
    options = {"max_memory": "1GiB"}
    with_context, without = build(name, **options), build(name, **options)
    torch.testing.assert_close(with_context.learn(x, y, context=x), without.learn(x, y))
    torch.testing.assert_close(with_context(x, context=x), without(x))


@every_model
def test_features_are_frozen_and_run_first(name):
    x, y = blobs(60)
    backbone = nn.Sequential(nn.BatchNorm1d(21), nn.Dropout(0.5), nn.Tanh())
    network = build(name, features=backbone).train()
    network.learn(x, y)
    assert backbone.training
    assert backbone[0].weight.requires_grad
    assert not network.features[0].running_mean.any()

    config = network.config
    if name == "data prototypes":
        config["gating"]["prototypes"] = backbone.eval()(config["gating"]["prototypes"])
    if name == "custom":
        bare = GatedLinearNetwork.from_config(config, gating=network.gating)
    else:
        bare = OnlineClassifier.from_config(config)
    bare.learn(backbone.eval()(x), y)
    assert torch.equal(network(x), bare(backbone(x)))


@pytest.mark.filterwarnings("ignore:threshold")
@pytest.mark.parametrize("scale", [0, 255, 1e11])
@every_gating
def test_extreme_scales_stay_finite(name, scale):
    x, y = blobs(200)
    network = build(name, standardize="none")
    assert network.learn(scale * x, y).isfinite().all()
    assert network(scale * x).isfinite().all()
    assert all(np.isfinite(value.numpy()).all() for value in network.state_dict().values())


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_batch_size_changes_only_a_closed_forms_rounding(name):
    x, y = blobs(400)
    whole, network = trained(name, 400), build(name)
    learn_in_batches(network, x, y, 17)
    assert (network.classes, network.n_samples_seen) == ([0, 1, 2], 400)
    torch.testing.assert_close(network(x), whole(x), atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("name", [name for name in EVERY_MODEL if name != "custom"])
def test_any_model_loads_from_its_file_or_pickle_and_goes_on(name, tmp_path):
    model, (x, y) = trained(name, features=nn.Linear(21, 12)), blobs(seed=1)
    model.save(tmp_path / "model.pt")
    twins = [OnlineClassifier.load(tmp_path / "model.pt", nn.Linear(21, 12))]
    twins.append(pickle.loads(pickle.dumps(model)))
    logits = model.learn(x, y)
    for twin in twins:
        assert type(twin) is type(model)
        assert torch.equal(twin.learn(x, y), logits)
        assert_same_state(twin, model)


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_a_file_of_another_class_is_refused(name, tmp_path):
    trained(name).save(tmp_path / "model.pt")
    with pytest.raises(ValueError, match="not a GatedLinearNetwork"):
        GatedLinearNetwork.load(tmp_path / "model.pt")
