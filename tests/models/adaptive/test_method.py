"""The adaptive network against its description, and what it promises about accuracy."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork
from avalanche_gln.models._learners.adaptive.design import Design
from tests.models.adaptive.reference import Reference, network_with
from tests.models.cases import assert_same_state, blobs, learn_in_batches


def nuisance(n, width=9, seed=0):
    """Three classes under strong noise along two directions, in mixed units."""
    random = np.random.default_rng(seed)
    x, y = (part.numpy() for part in blobs(n, seed, width))
    fixed = np.random.default_rng(7)
    x = x + 4 * random.normal(size=(n, 2)) @ fixed.normal(size=(2, width))
    return (x * 10 ** fixed.uniform(-2, 2, width)).astype(np.float32), y


@pytest.mark.parametrize(
    ("neighbours", "separate_context", "half_life"),
    [(0, False, None), (58, False, None), (0, True, None), (0, False, 90)],
)
def test_it_agrees_with_the_reference(neighbours, separate_context, half_life):
    design = {"neighbours": neighbours, "page": 500}
    x, y = nuisance(320)
    z = x[:, :4] + 1 if separate_context else x
    network, start = network_with(half_life, {"n_classes": 3}, **design), 0
    due = None
    while start < 60 or network.state_dict()["due"] == due:  # Up to a measurement.
        due = network.state_dict().get("due")
        network.learn(x[start][None], y[start][None], z[start][None] if separate_context else None)
        start += 1
    state, wide = network.state_dict(), (x.astype(float), z.astype(float))
    progress = (start, state["output"].numpy(), int(state["due"]))
    reference = Reference(*wide, y, *progress, Design(**design), half_life)
    logits = network.learn(x[start:], y[start:], z[start:] if separate_context else None)
    np.testing.assert_allclose(logits, [reference.learn_next() for _ in y[start:]], atol=0.01)

    expected = [
        reference.weights @ reference.experts(1.1 * a, 1.1 * b)[0]
        for a, b in zip(*wide, strict=True)
    ]
    logits = network(1.1 * x, 1.1 * z if separate_context else None)
    np.testing.assert_allclose(logits, expected, atol=0.01)


def accuracy(x, y, test, **options):
    network = GatedLinearNetwork(AdaptiveGating(), **options)
    network.learn(x, y)
    return network(test[0]).argmax(dim=1).numpy() == test[1]


def digits_accuracy(transform=lambda x: x, **options):
    x, y = load_digits(return_X_y=True)
    train = np.flatnonzero(np.arange(len(y)) % 4)
    train = train[y[train].argsort(kind="stable")]  # One class after another.
    right = accuracy(transform(x[train]), y[train], (transform(x[::4]), y[::4]), **options)
    return np.array([right[y[::4] == digit].mean() for digit in range(10)])


def test_accuracy_falls_gradually_and_no_class_is_lost():
    ample, tight, tiny = (digits_accuracy(max_memory=m) for m in ("1GiB", "128KiB", "32KiB"))
    assert ample.mean() > 0.98
    assert tight.mean() > 0.96
    assert tiny.mean() > 0.88
    assert tiny.min() > 0.6


@pytest.mark.parametrize("budget", ["1GiB", "128KiB"])
@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1e-6, 0), (255, 0), (1 / 16, 1e3), (-3, -7), (10 ** np.linspace(-3, 3, 64), 0)],
)
def test_units_and_origin_do_not_matter(scale, shift, budget):
    changed = digits_accuracy(lambda x: scale * x + shift, max_memory=budget)
    assert abs(changed.mean() - digits_accuracy(max_memory=budget).mean()) < 0.005


def test_the_metric_sees_through_noise_that_all_classes_share():
    train, test = nuisance(1500, 21), nuisance(500, 21, seed=1)
    scores = []
    for design in ({}, {"mildness": (np.inf,)}):
        network = network_with(None, {"lr": 1e-12}, first_weights=(1, 0), **design)
        network.learn(*train)
        scores.append((network(test[0]).argmax(1).numpy() == test[1]).mean())
    assert scores[0] > scores[1] + 0.01


def gaussian_table(random):
    y = random.integers(3, size=400)
    x = random.normal(size=(400, 12)) + 0.5 * random.normal(size=(3, 12))[y]
    return x @ random.normal(size=(12, 12)) * 10 ** random.uniform(-3, 3, 12), y


@pytest.mark.parametrize("table", [gaussian_table, lambda _: load_wine(return_X_y=True)])
def test_a_hundred_rows_in_mixed_units_are_within_two_points_of_lda(table):
    gaps = []
    for random in map(np.random.default_rng, range(100, 110)):
        x, y = table(random)
        train, test = np.split(random.permutation(len(y)), [100])
        lda = LinearDiscriminantAnalysis().fit(x[train], y[train]).score(x[test], y[test])
        gaps.append(lda - accuracy(x[train], y[train], (x[test], y[test])).mean())
    assert np.mean(gaps) < 0.02


def test_a_feature_that_wakes_up_late_and_large_is_used():
    x, y = (part.numpy() for part in blobs(900, width=5, n_classes=2))
    late = np.zeros((900, 1))
    late[700:, 0], y[700:] = 1e9 * (1 + y[700:]), 2 + y[700:]
    x = np.hstack([x * (y[:, None] < 2), late])
    assert accuracy(x[:800], y[:800], (x[800:], y[800:])).all()


def test_a_huge_feature_that_hardly_varies_drowns_no_other():
    x, y = (part.numpy() for part in blobs(400))
    milliseconds = 9e11 + np.random.default_rng(0).uniform(0, 3e5, (400, 1))
    plain, stamped = (
        accuracy(rows[:300], y[:300], (rows[300:], y[300:])).mean()
        for rows in (x, np.hstack([x, milliseconds]))
    )
    assert stamped > plain - 0.03


@pytest.mark.parametrize("budget", ["1GiB", "64KiB"])
def test_five_half_lives_after_a_swap_it_is_as_good_as_new(budget):
    x, y = load_digits(return_X_y=True)
    x, y = x[order := np.random.default_rng(0).permutation(len(y))], y[order]
    swapped, scores = (y + 1) % 10, {}
    for name, half_life, first in (("fading", 100, 0), ("stable", None, 0), ("new", None, 1000)):
        network = GatedLinearNetwork(AdaptiveGating(half_life), max_memory=budget)
        network.learn(x[first:1000], y[first:1000])
        network.learn(x[1000:1500], swapped[1000:1500])
        scores[name] = (network(x[1500:]).argmax(dim=1).numpy() == swapped[1500:]).mean()
    assert scores["fading"] > scores["new"] - 0.05
    assert scores["stable"] < 0.6


def categories(n):
    """Three classes in order, and two columns of categories that agree with them half the time."""
    random, y = np.random.default_rng(0), np.arange(n) * 3 // n
    levels = np.where(random.random((n, 2)) < 0.5, y[:, None], random.integers(3, size=(n, 2)))
    return torch.eye(3)[levels].flatten(1), torch.from_numpy(y)


@pytest.mark.parametrize("design", [{"page": 256}, {"block": 512}, {"page": 64, "block": 2048}])
def test_a_recurring_row_is_judged_by_its_copies_from_the_whole_past(design):
    (x, y), network = categories(15_000), network_with(**design)
    network.learn(x, y)
    for row in x.unique(dim=0):
        found = network.explain(row[None]).labels[0]
        shares = [
            labels.bincount(minlength=3) / len(labels) for labels in (found, y[(x == row).all(1)])
        ]
        torch.testing.assert_close(*shares, atol=0.15, rtol=0)
    # Either column alone is as good a guess as any, and is right two times in three.
    assert (network(x).argmax(1) == y).float().mean() > 0.66


def test_some_duplicates_leave_a_continuous_row_in_its_own_region():
    x = torch.randn(3000, 1, generator=torch.Generator().manual_seed(0))
    x[:100] = x[0]
    network = GatedLinearNetwork(AdaptiveGating())
    network.learn(x, (x[:, 0] > 0).long())
    assert network.novelty(x[-100:]).max() < 1e-6


def test_lots_fall_alike_whatever_the_batches_and_after_reloading():
    x, y = categories(900)
    whole, pieces = (GatedLinearNetwork(AdaptiveGating(), 3, seed=0) for _ in range(2))
    logits, found = whole.learn(x, y), learn_in_batches(pieces, x[:300], y[:300], 7)
    pieces.load_state_dict(pieces.state_dict())
    found += learn_in_batches(pieces, x[300:], y[300:], 50)
    assert torch.equal(torch.cat(found), logits)
    assert_same_state(pieces, whole)


def test_faded_samples_and_classes_are_dropped():
    x, y = blobs(3000)
    network = GatedLinearNetwork(AdaptiveGating(half_life=20))
    network.learn(x[:50], y[:50] + 3)
    network.learn(x, y)
    assert network.n_prototypes < 100 + 256 + 100
    assert network(x[:50]).argmax(dim=1).max() < 3


@pytest.mark.parametrize("half_life", [0, 0.5, -3, float("inf"), "long", True])
def test_a_senseless_half_life_is_refused(half_life):
    with pytest.raises(ValueError, match="half_life"):
        AdaptiveGating(half_life)
