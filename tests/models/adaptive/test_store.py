"""Coarse samples: how well they are kept and found, and that they stay within the budget."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork, MemoryLimitError
from avalanche_gln.models._learners.adaptive.codes import Bytes
from avalanche_gln.models._learners.adaptive.store import decode
from tests.models.adaptive.reference import kriging, network_with
from tests.models.cases import assert_same_state, blobs, learn_in_batches

X, Y = load_digits(return_X_y=True)
X, Y = X[order := Y.argsort(kind="stable")].astype(np.float32), Y[order]
QUERIES = X[::45] + np.random.default_rng(0).normal(size=(40, 64)).astype(np.float32)
CODINGS = {"bytes": ({}, "1GiB"), "both": ({"block": 256}, "1GiB"), "digits": ({}, "160KiB")}


def stored(coding):
    """A trained learner, all its rows as it holds them, and the queries' regions among those."""
    design, budget = CODINGS[coding]
    network = network_with(None, {"max_memory": budget}, mildness=(3.0,), **design)
    network.learn(X + 1e3, Y)
    learner = network._engine.learner
    store = learner._store
    kinds = {(block.bytes is not None, block.digits is not None) for block in store.blocks}
    assert (coding != "digits", coding != "bytes") in kinds
    starts = np.cumsum([0, *map(len, store.blocks)])
    rows = np.vstack([decode(store.blocks, np.arange(starts[-1])), store.rows[: store.n_open]])
    regions = learner.regions(store.metrics[0].lift(QUERIES + 1e3), store.n_open)
    return learner, rows - 1e3, starts[regions >> 32] + regions % 2**32


@pytest.mark.parametrize(
    ("coding", "error", "recall"),
    [("bytes", 0.03, 0.99), ("both", 0.03, 0.99), ("digits", 0.5, 0.94)],
)
def test_samples_come_back_close_and_the_nearest_are_found_and_fitted(coding, error, recall):
    learner, rows, regions = stored(coding)
    assert np.sqrt(np.mean((rows - X) ** 2)) < error
    metric = learner._store.metrics[0]
    points, queries = (metric.whiten(v * metric.scale).astype(float) for v in (rows, QUERIES))
    nearest = cdist(queries, points).argsort(axis=1)[:, : regions.shape[1]]
    assert np.mean([np.isin(*pair).mean() for pair in zip(nearest, regions, strict=True)]) > recall
    assert all(np.isin(*pair).all() for pair in zip(nearest[:, :10], regions, strict=True))

    lifted = metric.lift(QUERIES + 1e3)
    votes = learner._votes(lifted, learner.regions(lifted, learner._store.n_open), 0)
    for query, region, vote in zip(queries, regions, votes, strict=True):
        weights = kriging(points[region] - query, np.full(len(region), 0.02))
        np.testing.assert_allclose(vote[0], np.bincount(Y[region], weights, 10), atol=5e-3)


def test_skipping_blocks_loses_no_neighbour():
    x, y = blobs(2048, width=48, n_classes=8)
    x, y = (x + 9 * torch.eye(48)[y])[order := y.argsort()].numpy(), y[order]
    network = network_with(None, None, block=256, rank=16, mildness=(1.0,))
    network.learn(x, y)
    learner = network._engine.learner
    lifted = learner._store.metrics[0].lift(x[::20])
    with_bounds = learner.regions(lifted, 0)
    for block in learner._store.sealed:
        block._derived["bounds"][-1] = -np.inf
    np.testing.assert_array_equal(learner.regions(lifted, 0), with_bounds)


@pytest.mark.parametrize("half_life", [None, 150])
def test_batches_threads_and_reloading_change_no_bit_under_pressure(half_life):
    x, y = (part[:1400] for part in blobs(1400, width=330, n_classes=5))
    whole, pieces = (
        GatedLinearNetwork(AdaptiveGating(half_life), 5, max_memory="300KiB", seed=0) for _ in "ab"
    )
    with threadpool_limits(2):
        logits = whole.learn(x, y)
    parts = []
    for batch in zip(x.split(173), y.split(173), strict=True):
        parts += learn_in_batches(pieces, *batch, 50)
        pieces.load_state_dict(pieces.state_dict())
    assert torch.equal(torch.cat(parts), logits)
    assert_same_state(pieces, whole)


@settings(max_examples=8)
@given(budget=st.integers(7000, 60_000), width=st.integers(1, 40), n_classes=st.integers(1, 200))
def test_the_state_never_exceeds_the_budget(budget, width, n_classes):
    x, y = blobs(600, width=width, n_classes=n_classes)
    x[100:200] = x[100]
    network = GatedLinearNetwork(AdaptiveGating(), max_memory=budget + 60 * width + 8 * n_classes)
    for batch in zip(x.split(9), y.split(9), strict=True):
        assert network.learn(*batch).isfinite().all()
        assert network.nbytes <= network.max_memory
    assert sum(t.nbytes for t in network.state_dict().values()) <= network.max_memory


def test_nbytes_counts_every_array_that_is_held():
    x, y = blobs(3000, width=100)
    GatedLinearNetwork(AdaptiveGating(), max_memory="40KiB").learn(x[:400], y[:400])  # Compiles.
    tracemalloc.start()
    network = GatedLinearNetwork(AdaptiveGating(), max_memory="256KiB")
    network.learn(x, y)
    gc.collect()
    arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    held = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
    tracemalloc.stop()
    assert 0.95 * network.nbytes < held <= network.nbytes


def test_a_stream_far_beyond_the_budget_keeps_its_rare_classes_and_its_past():
    x, y = blobs(12_000)
    y[:8], x[:8] = 3, x[:8] + 10
    y[8:4000], x[8:4000] = (y[8:4000] + 1) % 3, x[8:4000] - 10  # Elsewhere, with other labels.
    network = GatedLinearNetwork(AdaptiveGating(), max_memory="48KiB")
    network.learn(x, y)
    right = (network(x).argmax(dim=1) == y).float()
    assert network.n_prototypes < 2000
    assert min(right[:8].mean(), right[8:4000].mean(), right[4000:].mean()) > 0.9


def test_with_more_classes_than_room_the_oldest_go():
    x = blobs(500)[0]
    network = GatedLinearNetwork(AdaptiveGating(), max_memory=20_000)
    network.learn(x, torch.arange(500))
    assert network.n_prototypes < 400
    assert network(x[-20:]).argmax(dim=1).tolist() == list(range(480, 500))


def test_a_smaller_budget_coarsens_and_a_larger_one_loses_nothing(tmp_path):
    network = GatedLinearNetwork(AdaptiveGating())
    network.learn(X, Y)
    network.save(tmp_path / "net.pt")
    smaller = GatedLinearNetwork.load(tmp_path / "net.pt", max_memory="128KiB")
    assert smaller.nbytes <= 2**17 < network.nbytes
    assert smaller.n_prototypes == len(X)
    with pytest.raises(ValueError, match="max_memory is too small"):
        network.max_memory = "1KiB"
    network.max_memory = "128KiB"
    assert_same_state(network, smaller)
    network.max_memory = "1GiB"
    assert (network(X).argmax(dim=1).numpy() == Y).mean() > 0.99


def test_a_larger_budget_changes_no_answer_and_is_then_used():
    network = GatedLinearNetwork(AdaptiveGating(), max_memory="48KiB")
    network.learn(X[::6], Y[::6])
    before = network(QUERIES)
    network.max_memory = "1GiB"
    assert torch.equal(network(QUERIES), before)
    assert len(network.state_dict()["metric.0.basis"]) < 64
    reloaded = GatedLinearNetwork(AdaptiveGating())
    reloaded.load_state_dict(network.state_dict())
    assert torch.equal(reloaded.learn(X[1::20], Y[1::20]), network.learn(X[1::20], Y[1::20]))
    assert len(network.state_dict()["metric.0.basis"]) == 64


def test_a_failure_halfway_frees_nothing_that_the_kernels_read(monkeypatch):
    network = GatedLinearNetwork(AdaptiveGating())
    network.learn(X[::6], Y[::6])
    store = network._engine.learner._store
    addressed = [weakref.ref(array) for array in store.pages[0].arrays().values()]

    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(Bytes, "norms", fail)
    with pytest.raises(MemoryError):
        network.learn(X[1::6], Y[1::6])
    assert all(array() is not None for array in addressed)
    assert (network(X[::6]).argmax(dim=1).numpy() == Y[::6]).mean() > 0.95


def test_a_budget_too_small_for_one_sample_says_so():
    with pytest.raises(MemoryLimitError, match="max_memory"):
        GatedLinearNetwork(AdaptiveGating(), max_memory=1000).learn(*blobs())
