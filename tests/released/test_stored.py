"""What users stored with a release loads, predicts as it did, and trains on."""

import csv
import pickle
from pathlib import Path

import pytest
import torch

from avalanche_gln.experiments import Comparison
from avalanche_gln.isyana import RateController
from avalanche_gln.lightning import GLNModule
from avalanche_gln.strategies import load_checkpoint
from tests.released import cases
from tests.released.cases import X, Y

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")

FOLDER = Path(__file__).parent / "0.1.0"
EXPECTED = torch.load(FOLDER / "expected.pt", weights_only=True)


def assert_close(actual, expected):
    # Another kind of processor may round differently.
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def assert_learned_on(name, actual, expected):
    if name.startswith("adaptive"):  # It goes on by today's method, so only its answers agree.
        assert (actual.argmax(1) == expected.argmax(1)).float().mean() > 0.95
    else:
        assert_close(actual, expected)


@pytest.mark.parametrize("name", cases.STRATEGIES)
def test_an_avalanche_checkpoint(name):
    before, after = EXPECTED[file := f"avalanche-{name}.pt"]
    strategy, finished = load_checkpoint(cases.STRATEGIES[name](), FOLDER / file)
    assert finished == 2
    assert_close(cases.train(name, strategy, slice(0)), before)
    assert_learned_on(name, cases.train(name, strategy, slice(2, 3)), after)


@pytest.mark.parametrize("name", ["growing", "adaptive", "isyana"])
def test_a_lightning_checkpoint(name):
    before, after = EXPECTED[file := f"lightning-{name}.ckpt"]
    module = (cases.MLP if name == "isyana" else GLNModule).load_from_checkpoint(FOLDER / file)
    assert_close(module(X), before)
    assert_learned_on(name, cases.fit(name, ckpt_path=FOLDER / file), after)


@pytest.mark.parametrize("name", [*cases.GATINGS, "random-features"])
def test_a_pickled_model(name):
    before, after = EXPECTED[file := f"{name}.pickle"]
    model = pickle.loads((FOLDER / file).read_bytes())
    assert_close(model(X), before)
    model.learn(X[48:], Y[48:])
    assert_learned_on(name, model(X), after)
    assert model.n_samples_seen == len(X)


@pytest.mark.parametrize("rule", ["published", "protective"])
def test_a_controllers_state(rule):
    before, after = EXPECTED[file := f"rates-{rule}.pt"]
    controller = RateController(rule)
    controller.load_state_dict(torch.load(FOLDER / file, weights_only=True))
    assert_close(controller.factors["0"], before)
    assert_close(cases.control(controller, slice(24, 48)), after)


def test_a_comparisons_results(tmp_path):
    comparison = Comparison.load(FOLDER)
    for row in csv.DictReader((FOLDER / "results.csv").read_text().splitlines()):
        method = comparison[row["method"]]
        for figure in ("acc", "a", "bwt", "fwt", "seconds", "bytes"):
            assert method.mean(figure) == pytest.approx(float(row[figure]))
        assert sum(run.diverged for run in method.runs) == int(row["diverged"])
    comparison.save(tmp_path)
    assert Comparison.load(tmp_path) == comparison


def test_an_adaptive_model_is_converted_to_fit_a_smaller_budget():
    model = pickle.loads((FOLDER / "adaptive.pickle").read_bytes())
    model.max_memory = model.nbytes - 1
    assert "prototypes" not in model.state_dict()
    assert model.nbytes <= model.max_memory
    assert (model(X[:48]).argmax(1) == Y[:48]).float().mean() > 0.9
