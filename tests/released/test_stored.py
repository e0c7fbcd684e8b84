"""What users stored with a release loads, predicts as it did, and trains on."""

import csv
import pickle
from pathlib import Path

import joblib
import pytest
import torch

from avalanche_gln.experiments import Comparison
from avalanche_gln.isyana import RateController
from avalanche_gln.lightning import GLNModule
from avalanche_gln.models import OnlineClassifier
from avalanche_gln.strategies import load_checkpoint
from tests.released import cases
from tests.released.cases import X, Y

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))


def stored(*patterns):
    """Run a test on each such file of each release, with its results before and after more data."""
    files = [file for folder in RELEASES for one in patterns for file in sorted(folder.glob(one))]
    expected = [torch.load(file.with_name("expected.pt"))[file.name] for file in files]
    rows = [(file, *pair) for file, pair in zip(files, expected, strict=True)]
    ids = [f"{file.parent.name}/{file.name}" for file in files]
    assert rows
    return pytest.mark.parametrize(("file", "before", "after"), rows, ids=ids)


def assert_close(actual, expected):
    # Another kind of processor may round differently.
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def assert_learned_on(file, actual, expected):
    if "adaptive" in file.name and file.parent.name == "0.1.0":
        # It goes on by today's method, so only its answers agree.
        assert (actual.argmax(1) == expected.argmax(1)).float().mean() > 0.95
    else:
        assert_close(actual, expected)


@stored("avalanche-*.pt")
def test_an_avalanche_checkpoint(file, before, after):
    name = file.stem.partition("-")[2]
    strategy, finished = load_checkpoint(cases.STRATEGIES[name](), file)
    assert finished == 2
    assert_close(cases.train(name, strategy, slice(0)), before)
    assert_learned_on(file, cases.train(name, strategy, slice(2, 3)), after)


@stored("lightning-*.ckpt")
def test_a_lightning_checkpoint(file, before, after):
    name = file.stem.partition("-")[2]
    module = (cases.MLP if name == "isyana" else GLNModule).load_from_checkpoint(file)
    assert_close(module(X), before)
    assert_learned_on(file, cases.fit(name, ckpt_path=file), after)


@stored("*.pickle", "*.model")
def test_a_pickled_or_saved_model(file, before, after):
    model = (
        OnlineClassifier.load(file) if file.suffix == ".model" else pickle.loads(file.read_bytes())
    )
    assert_close(model(X), before)
    model.learn(X[48:], Y[48:])
    assert_learned_on(file, model(X), after)
    assert model.n_samples_seen == len(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@stored("*.joblib")
def test_an_estimator(file, before, after):
    estimator = joblib.load(file)
    assert_close(torch.from_numpy(estimator.predict_proba(X)), before)
    estimator.partial_fit(X[48:], cases.NAMES[48:])
    assert_close(torch.from_numpy(estimator.predict_proba(X)), after)


@stored("rates-*.pt")
def test_a_controllers_state(file, before, after):
    controller = RateController(file.stem.partition("-")[2])
    controller.load_state_dict(torch.load(file, weights_only=True))
    assert_close(controller.factors["0"], before)
    assert_close(cases.control(controller, slice(24, 48)), after)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_comparisons_results(folder, tmp_path):
    comparison = Comparison.load(folder)
    for row in csv.DictReader((folder / "results.csv").read_text().splitlines()):
        method = comparison[row["method"]]
        for figure in ("acc", "a", "bwt", "fwt", "seconds", "bytes"):
            assert method.mean(figure) == pytest.approx(float(row[figure]))
        assert sum(run.diverged for run in method.runs) == int(row["diverged"])
    comparison.save(tmp_path)
    assert Comparison.load(tmp_path) == comparison


def test_an_adaptive_model_is_converted_to_fit_a_smaller_budget():
    model = pickle.loads((RELEASES[0] / "adaptive.pickle").read_bytes())
    model.max_memory = model.nbytes - 1
    assert "prototypes" not in model.state_dict()
    assert model.nbytes <= model.max_memory
    assert (model(X[:48]).argmax(1) == Y[:48]).float().mean() > 0.9
