"""RanPAC, KLDA, NCM and FeCAM against scikit-learn, Avalanche and plain solves."""

from functools import partial

import numpy as np
import pytest
import torch
from avalanche.models import fecam
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.neighbors import NearestCentroid

from avalanche_gln.models import (
    FeCAMClassifier,
    KLDAClassifier,
    MemoryLimitError,
    NearestMeanClassifier,
    RanPACClassifier,
    _closed_form,
)
from tests.models.cases import CLOSED_FORM, assert_same_state, blobs, build, learn_in_batches

X, Y = (torch.tensor(part) for part in load_digits(return_X_y=True))
X, TEST, Y, ANSWERS = X[:900].float(), X[900:].float(), Y[:900], Y[900:]


def taught(model, x=X, y=Y):
    learn_in_batches(model, x, y, 130)
    return model


def assert_same_scores(logits, scores, atol):
    scores = np.asarray(scores)
    np.testing.assert_allclose(logits, scores - scores.max(1, keepdims=True), atol=atol, rtol=1e-3)


@pytest.mark.parametrize("ridge", [1e-3, 1.0])
def test_ranpac_is_ridge_regression_on_relu_features(ridge):
    model = taught(RanPACClassifier(300, ridge, seed=0))
    h, h_test = (np.maximum((x @ model.projection).double().numpy(), 0) for x in (X, TEST))
    plain = Ridge(ridge * (h**2).sum(1).mean(), fit_intercept=False).fit(h, np.eye(10)[Y])
    assert_same_scores(model(TEST), plain.predict(h_test), 1e-3)


@pytest.mark.parametrize("wrong_share", [0, 0.4])
def test_ranpac_chooses_a_ridge_about_as_good_as_the_best_on_held_out_data(wrong_share):
    random = np.random.default_rng(0)
    y = np.where(random.random(900) < wrong_share, random.integers(10, size=900), Y)
    models = [RanPACClassifier(1200, ridge, seed=0) for ridge in (None, 1e-4, 1e-2, 0.1, 1, 100)]
    guesses = [taught(model, y=torch.tensor(y))(TEST).argmax(1) for model in models]
    chosen, *fixed = [(guess == ANSWERS).float().mean() for guess in guesses]
    assert chosen > max(fixed) - 0.02
    assert chosen > min(fixed) + 0.02


def test_klda_is_discriminant_analysis_on_its_features():
    model = taught(KLDAClassifier(200, shrinkage=0.05, gamma=1e-4, seed=0))
    plain = LinearDiscriminantAnalysis("lsqr", 0.05).fit(model.embed(X).double(), Y)
    scores = plain.decision_function(model.embed(TEST).double()) - np.log(plain.priors_)
    assert_same_scores(model(TEST), scores, 0.02)


def test_gamma_is_that_of_the_gaussian_kernel():
    h = taught(KLDAClassifier(3000, gamma=5e-4, seed=0), X[:30], Y[:30]).embed(X[:30])
    np.testing.assert_allclose(h @ h.T / 1500, rbf_kernel(X[:30], gamma=5e-4), atol=0.07)


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
def test_the_nearest_mean_is_scikit_learns():
    plain = NearestCentroid().fit(X, Y)
    euclidean = taught(NearestMeanClassifier("euclidean"))
    assert euclidean(TEST).argmax(1).tolist() == plain.predict(TEST).tolist()
    cosines = cosine_similarity(TEST, plain.centroids_)
    assert_same_scores(taught(NearestMeanClassifier())(TEST), cosines, 1e-5)


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("power", [0.5, 1.0])
def test_fecam_is_avalanches(power):
    x, y = blobs(300)
    x, theirs = x.abs(), fecam.FeCAMClassifier(tukey1=power)
    theirs.update_class_means_dict(fecam.compute_means(x**power, y))
    theirs.update_class_cov_dict(theirs.apply_cov_transforms(fecam.compute_covariance(x**power, y)))
    assert_same_scores(taught(FeCAMClassifier(power=power), x, y)(x), theirs(x), 1e-4)


@settings(max_examples=5)
@given(exponent=st.integers(-8, 8), labels=st.permutations([0, 2, 7]))
@pytest.mark.parametrize("name", CLOSED_FORM)
def test_neither_the_scale_nor_the_labels_numbers_matter(name, exponent, labels):
    (x, y), labels, scale = blobs(), torch.tensor(labels), 4.0**exponent
    plain, changed = taught(build(name), x, y), taught(build(name), scale * x, labels[y])
    assert torch.equal(changed(scale * x).argmax(1), labels[plain(x).argmax(1)])


@pytest.mark.parametrize("x", [torch.eye(3), torch.zeros(3, 3), torch.eye(3)[:, :1]])
@pytest.mark.parametrize("name", CLOSED_FORM)
def test_classes_of_one_or_two_samples_give_finite_scores(name, x):
    logits = taught(build(name), x, torch.tensor([0, 2, 2]))(x)
    assert logits.isfinite().all()
    assert (logits[:, 1] <= -1000).all()


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_another_width_is_refused_and_changes_nothing(name):
    model = taught(build(name), *blobs())
    with pytest.raises(ValueError, match="width 5, but had 21"):
        model.learn(torch.ones(1, 5), [9])
    assert_same_state(model, taught(build(name), *blobs()))


def test_fecam_refuses_classes_that_do_not_fit(monkeypatch):
    model = FeCAMClassifier()
    monkeypatch.setattr(_closed_form, "available_bytes", lambda device: 100_000)
    with pytest.raises(MemoryLimitError, match="64 inputs for each of 10 classes"):
        model.learn(X, Y)
    assert model.nbytes == FeCAMClassifier().nbytes


@pytest.mark.parametrize(
    "make",
    [
        partial(RanPACClassifier, 8, ridge=0),
        partial(KLDAClassifier, 8, gamma=-1),
        partial(NearestMeanClassifier, distance="manhattan"),
        partial(FeCAMClassifier, normalize="yes"),
    ],
)
def test_a_bad_hyperparameter_is_named(make):
    with pytest.raises(ValueError, match=f"{next(iter(make.keywords))} must be"):
        make()
