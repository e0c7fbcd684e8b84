"""Tables, sparse matrices, outliers, sparse labels, huge sizes and tracing."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from avalanche_gln._common.logits import cover_labels
from avalanche_gln.models._data.arrays import pad
from avalanche_gln.models._kernels.bounds import BASE, SLOPE, WORST
from avalanche_gln.models._search.sketch import Query, Sketch, centre_of
from tests.models.cases import EVERY_MODEL, assert_same_state, blobs, build, trained

X, Y = (part.numpy() for part in blobs(60))
X[:, 0] = X[:, 0] > 0
FORMS = {
    "floats and bools": lambda: pd.DataFrame(X).astype({0: bool}),
    "nullable": lambda: pd.DataFrame(X).astype("Float64").astype({0: "Int64"}),
    "arrow": lambda: pd.DataFrame(X).astype("float64[pyarrow]"),
    "sparse frame": lambda: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "objects": lambda: X.astype(object),
    "csr": lambda: sparse.csr_matrix(X),
    "coo": lambda: sparse.coo_array(X),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["growing", "ncm"])
def test_tables_and_sparse_matrices_give_the_model_of_the_array(name, form):
    model, expected = build(name), build(name)
    model.learn(FORMS[form](), pd.Series(Y, dtype="Int64"))
    expected.learn(X, Y)
    assert_same_state(model, expected)


def test_a_missing_value_and_text_are_named():
    frame = FORMS["nullable"]()
    frame.iloc[3, 2] = pd.NA
    with pytest.raises(ValueError, match="NaN in sample 3"):
        build("growing").learn(frame, Y)
    names = np.array(["a", "b", "c"])[Y]
    for labels in (names, names.tolist(), pd.Series(names), pd.Categorical(names)):
        with pytest.raises(ValueError, match=r"GLNClassifier.*from_table"):
            build("growing").learn(X, labels)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("name", ["halfspace", "adaptive", "ncm"])
def test_tracing_and_exporting_are_refused(name):
    x = torch.from_numpy(X)
    tracers = [torch.jit.trace] if hasattr(torch.jit, "trace") else []  # PyTorch 2.16 has none.
    for record in (*tracers, torch.export.export):
        with pytest.raises(RuntimeError, match="cannot be traced or exported"):
            record(trained(name), (x,))


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_labels_that_would_waste_memory_are_refused(name):
    model, x = trained(name, n_classes=None), blobs(512)[0]
    with pytest.raises(ValueError, match="Renumber the labels"):
        model.learn(x, torch.arange(512) % 2 * 10**6)
    assert_same_state(model, trained(name, n_classes=None))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["adaptive", "ncm"])
def test_the_first_of_many_classes_in_a_shuffled_order_are_not(name):
    model, x = build(name, None), blobs(10_000)[0]
    model.learn(x[:2], [1622, 3])
    assert model(x).shape == (10_000, 1623)


def test_less_waste_is_only_a_warning():
    with pytest.warns(UserWarning, match="Renumber the labels"):
        build("halfspace", None).learn(blobs(40)[0], torch.arange(40) % 2 * 10**6)


def test_they_are_refused_in_predicting_and_scoring_too():
    network, x = build("halfspace", None), blobs(512)[0]
    network.learn(x[:2], [0, 10**6])
    with pytest.raises(ValueError, match="Renumber the labels"):
        network(x)
    with pytest.raises(ValueError, match="Renumber the labels"):
        cover_labels(torch.zeros(512, 2), torch.arange(512) % 2 * 10**6, None)


@pytest.mark.parametrize("layers", [(10**7, 1), (1,) * 101])
@pytest.mark.parametrize("name", ["growing", "adaptive"])
def test_huge_layers_are_refused(name, layers):
    with pytest.raises(ValueError, match="layers may have at most"):
        build(name, layers=layers)


def estimates_and_bounds(rows, contexts):
    sketch = Sketch(centre_of(pad(rows)), distances=True)
    sketch.append(pad(rows))
    query = Query(sketch, pad(contexts))
    found, bounds = query.squared_distances(), query.distance_bounds[..., None]
    return found, np.minimum(bounds[WORST], bounds[BASE] + bounds[SLOPE] * np.maximum(found, 0))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    width=st.integers(1, 70),
    n=st.sampled_from([2, 40]),
    decades=st.sampled_from([0, 3, 12]),
    unit=st.sampled_from([1e-22, 1e-6, 1.0]),
    offset=st.sampled_from([0, 1e4]),
)
def test_no_distance_is_further_off_than_its_bound(seed, width, n, decades, unit, offset):
    random = np.random.default_rng(seed)
    points = random.normal(size=(80, width)) * 10 ** random.uniform(0, decades, (80, 1))
    points = (unit * (points + offset)).astype(np.float32)
    rows, contexts = points[:60], points[-n - 19 : -19]
    found, errors = estimates_and_bounds(rows, contexts)
    assert (abs(found - cdist(contexts, rows, "sqeuclidean")) <= errors).all()


def test_one_outlier_leaves_the_others_bounds_tight():
    rows, contexts = blobs(200)[0].numpy(), blobs(20, seed=1)[0].numpy()
    clean = estimates_and_bounds(rows, contexts)[1]
    rows[0, 3] = -9999
    assert (estimates_and_bounds(rows, contexts)[1][:, 1:] < 10 * clean[:, 1:]).all()
