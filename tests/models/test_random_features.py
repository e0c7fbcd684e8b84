import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from avalanche_gln.models import MemoryLimitError, RandomFeatureClassifier

X, Y = (torch.as_tensor(part) for part in load_digits(return_X_y=True))
X = X.float()


def trained(batch=1000, x=X[:600], y=Y[:600], n_features=300):
    classifier = RandomFeatureClassifier(n_features, 0.7, 0.05, seed=1)
    for part in zip(x.split(batch), y.split(batch), strict=True):
        classifier.learn(*part)
    return classifier


@settings(max_examples=6, deadline=None, derandomize=True)
@given(batch=st.integers(1, 400), n=st.sampled_from([100, 600]))
def test_agrees_with_scikit_learns_batch_solve_at_any_batch_size(batch, n):
    order = Y[:n].argsort(stable=True)
    x, y = X[order], Y[order]
    classifier, whole = trained(batch, x, y), trained(n, x, y)
    lda = LinearDiscriminantAnalysis("lsqr", shrinkage=0.05).fit(whole.embed(x).double(), y)
    expected = lda.decision_function(whole.embed(X[1500:]).double()) - np.log(lda.priors_)
    expected -= expected.max(1, keepdims=True)
    np.testing.assert_allclose(classifier(X[1500:]), expected, rtol=1e-3, atol=0.1)


def test_the_features_approximate_a_gaussian_kernel_of_the_relative_width():
    features = trained(n_features=4000).embed(X[:20])
    deviation = 0.7 * np.sqrt(euclidean_distances(X[:256], squared=True).mean())
    kernel = rbf_kernel(X[:20], gamma=1 / (2 * deviation**2))
    np.testing.assert_allclose(features @ features.T / 2000, kernel, atol=0.06)


def test_scale_and_origin_do_not_matter():
    moved = trained(x=X[:600] * 300 + 1e4)
    assert torch.equal(moved(X[1500:] * 300 + 1e4).argmax(1), trained()(X[1500:]).argmax(1))


def test_no_sample_is_kept_and_the_size_stops_growing():
    early, late = trained(), trained(x=X, y=Y)
    assert early.held_x.numel() == 0
    assert early.nbytes == late.nbytes == sum(t.nbytes for t in late.state_dict().values())


@pytest.mark.parametrize("cut", [100, 400])
def test_a_state_dict_resumes_exactly_in_a_model_that_has_predicted(cut):
    first = trained(x=X[:cut], y=Y[:cut])
    second = RandomFeatureClassifier(300, 0.7, 0.05, seed=9)
    second.learn(X[:5, :8], [0, 1, 2, 3, 30])
    second(X[:5, :8])
    second.load_state_dict(first.state_dict())
    assert torch.equal(first(X), second(X))
    assert torch.equal(first.learn(X[cut:], Y[cut:]), second.learn(X[cut:], Y[cut:]))
    assert torch.equal(first(X), second(X))


def test_unseen_classes_never_win_and_one_sample_is_enough():
    classifier = RandomFeatureClassifier(20, seed=0)
    assert classifier(X[:3]).shape == (3, 1)
    assert classifier.learn(X[:1], [4]).shape == (1, 5)
    assert classifier(X[:3]).argmax(1).tolist() == [4, 4, 4]
    assert classifier.learn(X[:0], Y[:0]).shape == (0, 5)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [(X[:2, :9], [0, 1], "width"), (X[:2] / 0, [0, 1], "NaN"), (X[:2], [11], "labels")],
)
def test_bad_input_changes_nothing(x, y, cause):
    classifier = trained()
    before = copy.deepcopy(classifier.state_dict())
    with pytest.raises(ValueError, match=cause):
        classifier.learn(x, y)
    torch.testing.assert_close(classifier.state_dict(), before, rtol=0, atol=0)


def test_senseless_hyperparameters_are_refused():
    for options in ({"n_features": 7}, {"width": 0}, {"shrinkage": 1.5}):
        with pytest.raises(ValueError, match=next(iter(options))):
            RandomFeatureClassifier(**options)
    with pytest.raises(MemoryLimitError):
        RandomFeatureClassifier(10**8)
