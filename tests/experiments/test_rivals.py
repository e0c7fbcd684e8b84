"""The rivals' defaults on embeddings and tables, and joint training."""

from functools import partial

import numpy as np
import pytest
import torch
from avalanche.training import StreamingLDA
from sklearn.preprocessing import StandardScaler

from avalanche_gln import experiments
from avalanche_gln.experiments import Context
from avalanche_gln.experiments._catalog.registry import record
from avalanche_gln.streams import from_tensors, read_tensors
from tests.experiments import own
from tests.models.cases import blobs

compare = partial(experiments.compare, seeds=[0], progress=False)


def vectors(scale, shape=(24,)):
    """Six classes far from the origin, in two experiences, from a source that names no kind."""
    x, y = blobs(600, width=24, n_classes=6)
    x = (scale * (x + 20)).view(-1, *shape)
    pairs = [(x[y // 3 == i], y[y // 3 == i]) for i in range(2)]
    return from_tensors(pairs, pairs, "class")


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_defaults_learn_vectors_of_any_scale(scale):
    for row in compare(["joint", "cumulative", "replay", "der", "er-ace"], vectors(scale)).methods:
        assert row.mean("acc") > 0.9, row.label


def test_images_of_no_named_kind_keep_the_defaults_for_pixels():
    params = compare("naive", vectors(0.01, (1, 4, 6)))["naive"].params
    assert (params["standardize"], params["epochs"], params["batch_size"]) == (False, 1, 128)


def test_the_network_is_standardised_by_the_first_experience_alone():
    benchmark = vectors(5.0)
    first, second = (read_tensors(one.dataset)[0] for one in benchmark.train_stream)
    network = Context(benchmark, "class", (24,), 6, 2).mlp([4], standardize=True)
    expected = StandardScaler().fit(first).transform(second)
    np.testing.assert_allclose(network[:2](second), expected, atol=1e-4)


def test_a_column_that_starts_constant_or_nearly_so_stays_bounded():
    pairs = [(torch.tensor([[0.0, 0, 0], [0, 1e-9, 4]]), [0, 1])]
    network = Context(from_tensors(pairs, pairs), "domain", (3,), 2, 1).mlp([], standardize=True)
    assert network[:2](torch.ones(1, 3)).abs().max() <= 10


@pytest.mark.parametrize("scenario", ["class", "task"])
def test_joint_learns_everything_at_once_and_says_so(scenario):
    row = compare("joint(epochs=20)", own.blobs(scenario, 3)).methods[0]
    assert row.sees_future
    assert (np.array(row.mean_matrix()) == 1).all()


def test_slda_in_batches_is_avalanches():
    benchmark, build = vectors(1.0), record("slda").build
    context = partial(Context, benchmark, "class", (24,), 6, 2)
    batched, plain = (build(context(input_kind=kind), 0.01) for kind in ("embeddings", "pixels"))
    assert type(plain) is StreamingLDA is not type(batched)
    for strategy in (batched, plain):
        strategy.train(benchmark.train_stream, shuffle=False)
    for name in ("Sigma", "muK", "cK"):
        torch.testing.assert_close(getattr(batched, name), getattr(plain, name))
