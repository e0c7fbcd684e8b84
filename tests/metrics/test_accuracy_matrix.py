import copy
import math
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from avalanche_gln.metrics import AccuracyMatrix, summarize

ZEROS = torch.zeros(4, dtype=torch.int64)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(size=st.integers(2, 5), seed=st.integers(0, 1000), batch=st.integers(1, 30))
def test_agrees_with_plain_loops_on_experiences_of_unequal_size(size, seed, batch):
    generator = torch.Generator().manual_seed(seed)
    metric, rows = AccuracyMatrix(size), []
    for n_trained in range(size + 1):
        rows.append([])
        for experience in range(size):
            scores = torch.randn(3 + 7 * experience, 3, generator=generator)
            target = torch.randint(3, (len(scores),), generator=generator)
            for part in zip(scores.split(batch), target.split(batch), strict=True):
                metric.update(*part, n_trained=n_trained, experience=experience)
            hits = [s.index(max(s)) == y for s, y in zip(scores.tolist(), target, strict=True)]
            rows[-1].append(int(sum(hits)) / len(hits))
    b, *r = rows
    seen = [r[t][i] for t in range(size) for i in range(t + 1)]
    result = metric.compute()
    assert (result["matrix"].tolist(), result["untrained"].tolist()) == (r, b)
    assert {name: result[name].item() for name in ("acc", "a", "bwt", "fwt")} == pytest.approx(
        {
            "acc": sum(r[-1]) / size,
            "a": sum(seen) / len(seen),
            "bwt": sum(r[-1][i] - r[i][i] for i in range(size - 1)) / (size - 1),
            "fwt": sum(r[i - 1][i] - b[i] for i in range(1, size)) / (size - 1),
        }
    )


def test_a_figure_that_lacks_an_entry_is_nan_rather_than_zero():
    metric = AccuracyMatrix(3)
    metric.update(ZEROS, ZEROS, n_trained=1, experience=0)
    assert metric.compute()["acc"] == 1
    metric.update(ZEROS, ZEROS, n_trained=2, experience=1)
    assert all(metric.compute()[name].isnan() for name in ("acc", "a", "bwt", "fwt"))


def test_one_experience_keeps_its_shapes_and_has_no_transfer():
    metric = AccuracyMatrix(1)
    metric.update(ZEROS, ZEROS, n_trained=1, experience=0)
    for result in (metric.compute(), metric.compute()):
        assert (result["matrix"].shape, result["untrained"].shape) == ((1, 1), (1,))
        assert result["a"] == 1
        assert math.isnan(result["bwt"])


def test_a_diverged_model_gets_no_credit():
    metric = AccuracyMatrix(1)
    metric.update(torch.full((4, 2), torch.nan), ZEROS, n_trained=1, experience=0)
    assert metric.compute()["acc"] == 0


def test_an_entry_can_be_measured_again_even_after_inference_mode():
    metric = AccuracyMatrix(2)
    with torch.inference_mode():
        metric.reset()
        metric.update(ZEROS, ZEROS, n_trained=1, experience=0)
    assert metric.compute()["acc"] == 1
    metric.discard(n_trained=1, experience=0)
    assert metric.compute()["matrix"].isnan().all()
    metric.update(ZEROS + 1, ZEROS, n_trained=1, experience=0)
    assert metric.compute()["acc"] == 0


def test_copies_are_independent():
    metric = AccuracyMatrix(2)
    metric.update(ZEROS, ZEROS, n_trained=1, experience=0)
    for twin in (copy.deepcopy(metric), pickle.loads(pickle.dumps(metric))):
        twin.update(ZEROS + 1, ZEROS, n_trained=1, experience=0)
        assert (twin.compute()["acc"], metric.compute()["acc"]) == (0.5, 1)


def test_the_plot_shows_the_measured_entries():
    metric = AccuracyMatrix(2)
    metric.update(torch.tensor([0, 0, 0, 1]), ZEROS, n_trained=2, experience=0)
    _, ax = metric.plot()
    assert [(text.get_position(), text.get_text()) for text in ax.texts] == [((0, 1), "75")]


@pytest.mark.parametrize(
    ("preds", "n_trained", "experience", "cause"),
    [
        (ZEROS, 3, 0, "n_trained"),
        (ZEROS, 0, -1, "experience"),
        (ZEROS, 0, 0.5, "experience"),
        (ZEROS[:3], 0, 0, "preds"),
        (ZEROS + 0.7, 0, 0, "labels"),
    ],
)
def test_bad_input_is_refused_and_not_counted(preds, n_trained, experience, cause):
    metric = AccuracyMatrix(2)
    with pytest.raises(ValueError, match=cause):
        metric.update(preds, ZEROS, n_trained=n_trained, experience=experience)
    assert not metric.total.any()


def test_bad_shapes_are_refused():
    with pytest.raises(ValueError, match="one column"):
        AccuracyMatrix(1).update(torch.ones(4, 1), ZEROS + 1, n_trained=0, experience=0)
    with pytest.raises(ValueError, match="n_experiences"):
        AccuracyMatrix(0)
    with pytest.raises(ValueError, match="square"):
        summarize([[1.0, 0.5]])
    with pytest.raises(ValueError, match="untrained"):
        summarize([[1.0]], [0.5, 0.5])
