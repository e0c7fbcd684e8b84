import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from avalanche_gln.estimators import GLNClassifier
from avalanche_gln.models import (
    AdaptiveGating,
    GatedLinearNetwork,
    GrowingGating,
    HalfspaceGating,
    MemoryLimitError,
)

X, Y = load_digits(return_X_y=True)
NAMES = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("gating", [None, GrowingGating()])
def test_scikit_learns_own_checks(gating):
    results = check_estimator(GLNClassifier(gating))
    assert sum(result["status"] == "passed" for result in results) > 50
    check_dataframe_column_names_consistency("GLNClassifier", GLNClassifier(gating))


def test_in_a_pipeline_a_cross_validation_and_a_search():
    ours, nearest = (
        cross_val_score(make_pipeline(PCA(20, random_state=0), last), X[:900], NAMES[Y[:900]], cv=3)
        for last in (GLNClassifier(), KNeighborsClassifier())
    )
    assert ours.mean() > nearest.mean() - 0.01
    frame, y = load_wine(return_X_y=True, as_frame=True)
    grid = {"gating": [HalfspaceGating(2), AdaptiveGating()]}
    search = GridSearchCV(GLNClassifier(random_state=0), grid, scoring="neg_log_loss", cv=3)
    assert search.fit(frame, y).best_params_ == {"gating": AdaptiveGating()}
    assert list(search.best_estimator_.feature_names_in_) == list(frame)


@pytest.mark.parametrize("labels", [NAMES, NAMES.astype(object), np.arange(10)[::-1] * 10**9 - 5])
def test_classes_that_arrive_one_call_at_a_time_give_the_networks_answers(labels):
    model, network = GLNClassifier(), GatedLinearNetwork(AdaptiveGating())
    for digit in range(10):
        rows = X[:600][Y[:600] == digit]
        model = pickle.loads(pickle.dumps(model.partial_fit(rows, labels[[digit] * len(rows)])))
        network.learn(rows, [digit] * len(rows))
        assert model.classes_.tolist() == sorted(labels[: digit + 1])
    expected = network.predict_proba(X[600:800]).numpy()
    np.testing.assert_allclose(
        model.predict_proba(X[600:800]), expected[:, labels.argsort()], atol=1e-6
    )
    assert model.predict(X[600:800]).tolist() == labels[expected.argmax(axis=1)].tolist()


def test_announced_classes_get_a_column_and_others_may_still_come():
    model = GLNClassifier().partial_fit(X[:2], ["b", "d"], classes=["a", "b", "d"])
    model.partial_fit(X[2:3], pd.Series(["c"], dtype="category"))
    assert model.classes_.tolist() == ["a", "b", "c", "d"]
    assert model.predict(X[:3]).tolist() == ["b", "d", "c"]
    assert not model.predict_proba(X[:3])[:, 0].any()


def test_explaining_and_forgetting_speak_the_users_labels():
    model = GLNClassifier().fit(X[:600], NAMES[Y[:600]]).forget("three").forget(["zero"])
    assert len(model.classes_) == 8
    assert model.novelty(X[:600][Y[:600] == 3]).min() > model.novelty(X[:600][Y[:600] == 4]).max()
    model.partial_fit(X[600:900], NAMES[Y[600:900]])
    found = model.explain(X[900:950])
    assert found.targets.tolist() == model.predict(X[900:950]).tolist()
    assert (found.labels == NAMES[Y[found.positions]]).all()
    assert found.labels[0, 0] in found.plot(shape=(8, 8)).axes[1].get_title()
    with pytest.raises(ValueError, match="no class 'ten'"):
        model.forget(["one", "ten"])
    with pytest.raises(NotFittedError):
        model.forget(model.classes_).predict(X)
    assert model.partial_fit(X[:1, :5], [7]).predict(X[:1, :5]).tolist() == [7]


def test_a_refused_call_changes_nothing():
    model = GLNClassifier().fit(X[:100], NAMES[Y[:100]])
    before = pickle.dumps(model)
    for method, rows, labels in [
        (model.partial_fit, X[:2], [1, 2]),
        (model.partial_fit, X[:2, :5], ["new", "newer"]),
        (model.partial_fit, 1e20 * X[:2], ["new", "newer"]),
        (model.partial_fit, X[:2], np.array(["new", None], object)),
        (model.fit, X[:2, :5], [0.5, 1.7]),
    ]:
        with pytest.raises(ValueError):  # noqa: PT011
            method(rows, labels)
        assert pickle.dumps(model) == before


def test_at_its_memory_limit_it_keeps_the_classes_that_it_has_learned():
    model = GLNClassifier(HalfspaceGating(2), max_memory="1MiB", random_state=0)
    with pytest.raises(MemoryLimitError):
        model.partial_fit(X, NAMES[Y])
    learned = NAMES[: len(model.network_.classes)]
    assert 0 < len(learned) < 10
    assert set(model.predict(X)) <= set(learned)


def test_a_label_and_its_confidence_belong_together_while_classes_arrive():
    model, done = GLNClassifier().fit(X[Y == 9], ["z"] * sum(Y == 9)), threading.Event()

    def ask():
        answers = set()
        while not done.is_set():
            labels, confidence = model.predict_with_confidence(X[Y == 9][:1])
            answers.add((labels[0], bool(confidence[0] > 0.5)))
        return answers

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(ask) for _ in range(3)]
        try:
            for digit in range(9):  # Each label sorts ahead of the others.
                model.partial_fit(X[digit == Y], ["ihgfedcba"[digit]] * sum(digit == Y))
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [{("z", True)}] * 3


def test_a_target_a_mask_and_a_new_budget():
    model = GLNClassifier().fit(X[:900], Y[:900] - 1)
    assert model.explain(X[:2], target=-1).targets.tolist() == [-1, -1]
    with pytest.raises(ValueError, match="no class"):
        model.forget(model.classes_ == 7)
    model.set_params(max_memory="64KiB").partial_fit(X[900:901], Y[900:901] - 1)
    assert model.network_.nbytes <= 2**16
