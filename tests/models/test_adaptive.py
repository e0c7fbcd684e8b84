"""The adaptive network against its description, and its promises about memory and scale."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_digits

from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork, MemoryLimitError
from avalanche_gln.models._learners.adaptive import Design
from tests.models.cases import assert_same_state, blobs


def network_with(design, **options):
    gating = type("Varied", (AdaptiveGating,), {"_design": design})
    return GatedLinearNetwork(gating(), **options)


class Reference:
    """One sample at a time, in float64, with memory to spare."""

    def __init__(self, design, n_classes):
        self.design, self.n_classes = design, n_classes
        self.prototypes, self.round = [], []
        self.mixing = np.array([[design.first_weight, 0, 0]] * 2)

    def votes(self, x, z):
        region = sorted(self.prototypes, key=lambda p: np.linalg.norm(p["z"] - z))
        region = region[: self.design.neighbours]
        votes = np.zeros((3, self.n_classes))
        if region:
            offsets = np.array([p["x"] - x for p in region])
            offsets /= np.linalg.norm(offsets, axis=1).max()
            lengths = np.linalg.norm(offsets, axis=1)
            covariance = lengths[:, None] + lengths - cdist(offsets, offsets)
            for neuron, ridge in enumerate(np.geomspace(*self.design.ridges, 3)):
                noise = np.diag([ridge / p["mass"] for p in region])
                weights = np.linalg.solve(covariance + noise, np.ones(len(region)))
                np.add.at(votes[neuron], [p["y"] for p in region], weights / weights.sum())
        return region, votes, self.mixing[int(len(set(votes.argmax(axis=1))) > 1)]

    def predict(self, x, z):
        _, votes, mixing = self.votes(x, z)
        return mixing @ votes

    def learn(self, x, y, z):
        region, votes, mixing = self.votes(x, z)
        logits = mixing @ votes
        mixing[:] = np.maximum(mixing + 0.05 * (votes[:, y] - votes @ softmax(logits)), 0)

        easy = votes[0, y] - max(0, *np.delete(votes[0], y)) >= self.design.margin
        partner = next(p for p in region if p["y"] == y) if easy else None
        self.prototypes.append({"x": x, "z": z, "y": y, "mass": 1, "into": None})
        self.round.append((self.prototypes[-1], partner))
        if len(self.round) == self.design.round_size:
            self.end_round()
        return logits

    def end_round(self):
        earlier = [p["y"] for p in self.prototypes[: -len(self.round)]]
        for sample, partner in self.round:
            if partner is not None and earlier.count(sample["y"]) >= self.design.floor:
                target = sample["into"] = partner["into"] or partner
                target["mass"] += 1
                for part in "xz":
                    target[part] = target[part] + (sample[part] - target[part]) / target["mass"]
        self.prototypes = [p for p in self.prototypes if p["into"] is None]
        self.round = []


@pytest.mark.parametrize("separate_context", [False, True])
@pytest.mark.parametrize("neighbours", [7, 96])
def test_it_agrees_with_the_reference(neighbours, separate_context):
    design = Design(neighbours=neighbours, floor=30, round_size=16)
    x, y = blobs(620, width=9)
    context = 1e3 + x[:, :4] if separate_context else None
    network, reference = network_with(design, n_classes=3), Reference(design, 3)
    z = x if context is None else context
    rows = list(zip(x.double().numpy(), y.tolist(), z.double().numpy(), strict=True))
    expected = [reference.learn(*row) for row in rows]
    np.testing.assert_allclose(network.learn(x, y, context), expected, atol=2e-3)
    assert network.n_prototypes == len(reference.prototypes) < len(x)
    expected = [reference.predict(u + 0.5, c + 0.5) for u, _, c in rows[:30]]
    shifted = None if context is None else context[:30] + 0.5
    np.testing.assert_allclose(network(x[:30] + 0.5, shifted), expected, atol=2e-3)


def test_the_search_is_exact_in_a_large_pool_with_ties_far_from_the_origin():
    random = np.random.default_rng(0)
    x = random.integers(4, size=(1500, 7)).astype(np.float32) + 1e4
    network = GatedLinearNetwork(AdaptiveGating())
    network.learn(x, random.integers(5, size=1500))
    pool = network._engine.learner._pool
    expected = cdist(x[:70], x, "sqeuclidean").argsort(axis=1, kind="stable")[:, :96]
    np.testing.assert_array_equal(pool.nearest(pool.inputs[:70], 96), expected)


def test_merging_to_fit_is_wards_clustering():
    x = blobs(60, n_classes=1)[0].numpy()
    network = GatedLinearNetwork(AdaptiveGating())
    network.learn(x, np.zeros(60))
    pool = network._engine.learner._pool
    for size in range(59, 7, -1):
        pool.shrink(size)
    clusters = fcluster(ward(x), 8, "maxclust")
    means = np.array([x[clusters == cluster].mean(axis=0) for cluster in range(1, 9)])
    assert cdist(means, pool.inputs[:, :21]).min(axis=1).max() < 1e-5


@settings(max_examples=8)
@given(budget=st.integers(7000, 60_000), width=st.integers(1, 40), n_classes=st.integers(1, 200))
def test_the_state_never_exceeds_the_budget(budget, width, n_classes):
    x, y = blobs(500, width=width, n_classes=n_classes)
    x[100:200] = x[100]
    network = GatedLinearNetwork(AdaptiveGating(), max_memory=budget + 60 * width + 8 * n_classes)
    for batch in zip(x.split(9), y.split(9), strict=True):
        assert network.learn(*batch).isfinite().all()
        assert network.nbytes <= network.config["max_memory"]
    assert sum(t.nbytes for t in network.state_dict().values()) <= network.config["max_memory"]


def digits_accuracy(transform=lambda x: x, **options):
    x, y = load_digits(return_X_y=True)
    train = np.flatnonzero(np.arange(len(y)) % 4)
    train = train[y[train].argsort(kind="stable")]  # One class after another.
    network = GatedLinearNetwork(AdaptiveGating(), **options)
    network.learn(transform(x[train]), y[train])
    correct = network(transform(x[::4])).argmax(dim=1).numpy() == y[::4]
    return np.array([correct[y[::4] == digit].mean() for digit in range(10)])


def test_accuracy_falls_gradually_and_no_class_is_lost():
    ample, tight, tiny = (digits_accuracy(max_memory=m) for m in ("1GiB", "128KiB", "32KiB"))
    assert ample.mean() > 0.98
    assert tight.mean() > 0.96
    assert tiny.mean() > 0.88
    assert tiny.min() > 0.6


@pytest.mark.parametrize("budget", ["1GiB", "128KiB"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (255, 0), (1 / 16, 1e3), (-3, -7)])
def test_scale_and_origin_do_not_matter(scale, shift, budget):
    changed = digits_accuracy(lambda x: scale * x + shift, max_memory=budget)
    assert abs(changed.mean() - digits_accuracy(max_memory=budget).mean()) < 0.005


def test_with_more_classes_than_room_the_oldest_go():
    x = blobs(300)[0]
    network = GatedLinearNetwork(AdaptiveGating(), max_memory=20_000)
    network.learn(x, torch.arange(300))
    assert network.n_prototypes < 100
    assert network(x[-20:]).argmax(dim=1).tolist() == list(range(280, 300))


def test_loading_with_a_smaller_budget_merges_down(tmp_path):
    x, y = blobs(700)
    network = GatedLinearNetwork(AdaptiveGating())
    network.learn(x, y)
    network.save(tmp_path / "net.pt")
    smaller = GatedLinearNetwork.load(tmp_path / "net.pt", max_memory=30_000)
    assert smaller.nbytes <= 30_000 < network.nbytes
    assert smaller.state_dict()["masses"].sum() == 700
    with pytest.raises(ValueError, match="max_memory is too small"):
        network.max_memory = "1KiB"
    network.max_memory = 30_000
    assert_same_state(network, smaller)


def test_a_budget_too_small_for_two_prototypes_says_so():
    with pytest.raises(MemoryLimitError, match="max_memory"):
        GatedLinearNetwork(AdaptiveGating(), max_memory=1000).learn(*blobs())
