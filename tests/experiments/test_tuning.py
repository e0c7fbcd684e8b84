from functools import partial

import pytest

from avalanche_gln import experiments
from avalanche_gln.experiments import Method
from avalanche_gln.streams import from_tensors, read_tensors
from tests.experiments import own

compare = partial(experiments.compare, seeds=[0], progress=False)
pytestmark = pytest.mark.usefixtures("no_report")


def test_the_winner_on_validation_data_is_tested_and_a_rerun_trains_nothing(executed, tmp_path):
    rates = [1e-5, 0.1, 1e30]
    options = {"tune": {"naive": {"lr": rates}}, "seeds": [3, 4], "out": tmp_path}
    row = compare("naive(epochs=1, label=mine)", **options)["mine"]
    assert executed == [3, 3, 3, 3, 4]
    assert compare("naive(epochs=1, label=mine)", **options)["mine"] == row
    assert len(executed) == 5

    by_hand = [Method("naive", epochs=1, lr=lr) for lr in rates[:2]]
    scores = [one.mean("acc") for one in compare(by_hand, validation=0.2, seeds=[3]).methods]
    tried = {trial["params"]["lr"]: trial["acc"] for trial in row.trials}
    assert tried == dict(zip(rates, [*scores, None], strict=True))
    assert (row.params["lr"], row.settings) == (0.1, "tuned")
    assert own.measurements(row) == own.measurements(compare(by_hand[1], seeds=[3, 4]).methods[0])


def test_every_method_gets_as_many_trials_and_given_values_stay(monkeypatch):
    monkeypatch.setattr(own.method, "search", {"lr": [0.01, 0.1, 0.2, 0.3]}, raising=False)
    methods = ["ewc(lr=0.2)", "slda", own.method, "slda(shrinkage=0.5)"]
    result = compare(methods, own.blobs, tune=True, trials=3)
    ewc, slda, mine, pinned = result.methods
    assert [len({str(one["params"]) for one in row.trials}) for row in (ewc, slda, mine)] == [3] * 3
    assert ewc.trials[0]["params"] == {"ewc_lambda": 100.0}
    assert (ewc.params["lr"], pinned.trials, pinned.settings) == (0.2, [], "custom")
    assert "tuned (3)" in result.table()


def test_tuning_sees_no_test_data():
    pairs = [read_tensors(one.dataset) for one in own.blobs().train_stream]
    honest, flipped = (
        compare("naive", from_tensors(pairs, test), tune=True, trials=3).methods[0]
        for test in (pairs, [(x, 1 - y) for x, y in pairs])
    )
    assert honest.trials == flipped.trials
    assert honest.mean("acc") == pytest.approx(1 - flipped.mean("acc"))


def test_a_search_of_the_users_leaves_given_values_alone():
    tune = {"slda": {"shrinkage": [0.01, 0.02]}}
    free, pinned = compare(["slda", "slda(shrinkage=0.5)"], own.blobs, tune=tune).methods
    assert sorted(trial["params"]["shrinkage"] for trial in free.trials) == [0.01, 0.02]
    assert (pinned.params, pinned.trials, pinned.settings) == ({"shrinkage": 0.5}, [], "custom")
