import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from avalanche_gln.isyana import _relevance, symmetric_uncertainty
from avalanche_gln.isyana._relevance import Moments
from tests.isyana import reference


@pytest.fixture(autouse=True, scope="module", params=["compiled", "torch"])
def path(request):
    """The torch path serves other devices, so it is held to the same tests on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "torch":
            patch.setattr(_relevance, "_compiled", lambda tensor: False)
        yield


def measured(activations, logits):
    moments = Moments.empty(activations[0].shape[1], logits[0].shape[1])
    for pair in zip(activations, logits, strict=True):
        moments.update(*pair)
    return moments.relevance(list(range(logits[-1].shape[1]))).T


def correlated(sizes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    activations = [2 * torch.randn(n, 5, generator=generator).relu() for n in sizes]
    mix = torch.randn(5, 3, generator=generator)
    return activations, [h @ mix + torch.randn(len(h), 3, generator=generator) for h in activations]


def test_formula_matches_scipy():
    random = np.random.default_rng(0)
    h = 3 * random.normal(size=200)
    o = h + 2 * random.normal(size=200)
    information = -0.5 * np.log(1 - stats.pearsonr(h, o).statistic ** 2)
    entropy = stats.norm(scale=h.std()).entropy() + stats.norm(scale=o.std()).entropy()
    covariance = torch.tensor(np.cov(h, o, bias=True))
    value = symmetric_uncertainty(covariance[:1, 1:], covariance[0, :1], covariance[1, 1:])
    assert float(value) == pytest.approx(2 * information / (entropy + 0.01), rel=1e-10)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 20), max_size=6), st.integers(0, 99), st.sampled_from([0.05, 1, 30]))
def test_moving_moments_match_weighted_samples(sizes, seed, scale):
    activations, logits = correlated([*sizes, 8], seed)
    activations, logits = [scale * h for h in activations], [scale * o for o in logits]
    expected = reference.relevance(activations, logits)
    torch.testing.assert_close(measured(activations, logits), expected, atol=1e-4, rtol=1e-3)


def test_batches_of_one_accumulate():
    activations, logits = correlated([1] * 40)
    assert not measured(activations[:1], logits[:1]).any()
    torch.testing.assert_close(
        measured(activations, logits), reference.relevance(activations, logits)
    )


@pytest.mark.parametrize("value", [0.0, 0.1, 1234.567])
def test_a_constant_neuron_gets_zero(value):
    activations, logits = correlated([7, 11, 3])
    for batch in activations:
        batch[:, 2] = value
    relevance = measured(activations, [o / 100 for o in logits])
    assert not relevance[2].any()
    assert relevance[0].all()


def test_perfect_correlation_is_capped():
    h = torch.randn(50, 1, generator=torch.Generator().manual_seed(0))
    assert measured([h], [3 * h]).item() == 1


def test_an_offset_costs_no_precision():
    activations, logits = correlated([16] * 10)
    shifted = measured([h + 1000 for h in activations], logits)
    torch.testing.assert_close(shifted, measured(activations, logits), atol=1e-3, rtol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_an_overflowed_batch_is_left_out(bad):
    activations, logits = correlated([9, 9, 9])
    activations[1][0, 0] = bad
    assert torch.equal(measured(activations, logits), measured(activations[::2], logits[::2]))


def test_the_head_may_grow():
    activations, logits = correlated([9, 9, 9])
    grown = measured(activations, [logits[0][:, :2], *logits[1:]])
    torch.testing.assert_close(grown[:, :2], measured(activations, logits)[:, :2])
    assert grown[:, 2].max() > 0
