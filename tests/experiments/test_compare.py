import os
import random
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import torch
from avalanche.training import EWC
from avalanche.training.plugins import EvaluationPlugin
from torch import nn

from avalanche_gln import experiments
from avalanche_gln.experiments import Comparison, ConfigurationError, Method
from avalanche_gln.experiments._running import job as _job
from avalanche_gln.streams import read_tensors, split_digits
from tests.experiments import own

BLOBS, OWN = "tests.experiments.own:blobs", "tests.experiments.own:method"
compare = partial(experiments.compare, seeds=[0], progress=False)


def test_gives_what_a_script_written_by_hand_gives():
    benchmark = split_digits()
    torch.manual_seed(7)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 20), nn.ReLU(), nn.Linear(20, 2))
    strategy = EWC(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.2),
        criterion=nn.CrossEntropyLoss(),
        ewc_lambda=5.0,
        train_mb_size=32,
        eval_mb_size=1024,
        evaluator=EvaluationPlugin(),
    )
    tests, rows = [read_tensors(test.dataset) for test in benchmark.test_stream], []
    for experience in [None, *benchmark.train_stream]:
        if experience is not None:
            strategy.train(experience)
        strategy.eval(benchmark.test_stream)  # Its loaders advance the global generator.
        rows.append([int((model(x).argmax(1) == y).sum()) / len(y) for x, y in tests])

    (row,) = compare("ewc(hidden=[20], lr=0.2, epochs=1, ewc_lambda=5)", seeds=[7]).methods
    assert [row.runs[0].untrained, *row.runs[0].matrix] == rows
    # The weights, and a copy and an importance of each.
    weights = 4 * sum(weight.numel() for weight in model.parameters())
    assert row.mean("bytes") == pytest.approx(3 * weights, abs=16)
    assert row.settings == "custom"


def test_looking_at_future_tasks_is_declared():
    methods = ["protogln(prototypes=data, n_prototypes=65)", "gln(standardize=offline)", "gln", OWN]
    traits = [(row.sees_future, row.keeps_samples) for row in compare(methods, BLOBS).methods]
    assert traits == [(True, True), (True, False), (False, False), (None, False)]


def test_a_run_depends_on_its_seed_alone_and_leaves_the_process_as_it_was():
    before = torch.get_rng_state(), random.getstate(), torch.get_num_threads()
    together = compare(["naive", "agem(epochs=1)"], seeds=[3, 4])["agem(epochs=1)"]
    alone = compare("agem(epochs=1)", seeds=[4])["agem(epochs=1)"]
    assert own.measurements(together)[1:] == own.measurements(alone)
    assert together.std("acc") > 0
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1:] == (random.getstate(), torch.get_num_threads())


@pytest.mark.parametrize(("task_labels", "scenario"), [(False, "class"), (True, "task")])
def test_runs_on_a_benchmark_that_avalanche_built(task_labels, scenario):
    benchmark = f"tests.experiments.own:avalanches_own(task_labels={task_labels})"
    first, second = compare("slda", benchmark), compare("naive", benchmark)
    assert first.configuration == second.configuration
    assert (first.configuration["scenario"], first["slda"].mean("acc")) == (scenario, 1)


def test_validation_data_replaces_the_test_data():
    sizes = [len(test.dataset) for test in split_digits(validation=0.1).test_stream]
    result = compare("slda", validation=0.1)
    counts = np.array(result["slda"].mean_matrix()) * sizes
    np.testing.assert_allclose(counts, counts.round())


def test_divergence_is_reported():
    result = compare("naive(lr=1e30)")
    assert result.methods[0].mean("acc") == 0
    assert "1 (1 diverged)" in result.table()
    assert "failed or diverged" in result.table("latex")


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"methods": ["growgln"]}, "Did you mean 'growpgln'"),
        ({"methods": ["ewc(lambda_=1)"]}, "Did you mean 'ewc_lambda'"),
        ({"methods": ["ewc(lr=-1)"]}, "lr must be"),
        ({"methods": ["growpgln(dropout=2)"]}, "dropout"),
        ({"methods": ["agem(sample_size=4)"]}, "sample_size"),
        ({"methods": ["naive"]}, "twice"),
        ({"methods": ["xdg"]}, "task id"),
        ({"methods": ["no_such_module:method"]}, "Cannot import"),
        ({"methods": ["tests.experiments.own:metod"]}, "Did you mean 'method'"),
        ({"methods": [f"{OWN}(lrr=1)"]}, "Did you mean 'lr'"),
        ({"benchmark": "split_mnist"}, "Did you mean 'split-mnist'"),
        ({"benchmark": "permuted-mnist(n_experience=2)"}, "Did you mean 'n_experiences'"),
        ({"benchmark": "split-cifar10"}, "was not found"),
        ({"benchmark": "builtins:object"}, "Cannot build"),
        ({"benchmark": BLOBS, "validation": 1.5}, "validation"),
        ({"benchmark": BLOBS, "orders": "shuffled"}, "cannot be shuffled"),
        ({"benchmark": "digits(seed=1)", "orders": "shuffled"}, "seed already settles"),
        ({"benchmark": __file__}, "is a path"),
        ({"tune": "yes"}, "tune must be"),
        ({"tune": True, "trials": 0}, "trials must be"),
        ({"tune": {"niave": {"lr": [1]}}}, "Did you mean 'naive'"),
        ({"tune": {"naive": {"lrr": [1]}}}, "Did you mean 'lr'"),
        ({"tune": {"naive": {"lr": 0.1}}}, "must list the values"),
        ({"tune": {"naive": {"lr": [0.1, -1]}}}, "lr must be"),
        ({"benchmark": own.blobs("class"), "scenario": "task"}, "scenario is 'class'"),
        ({"scenario": "clas"}, "Did you mean 'class'"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"seeds": 3}, "seeds must list"),
        ({"device": "cuda:99"}, "device"),
        ({"jobs": 0}, "jobs"),
        ({"jobs": 2, "scheduler": "unused"}, "not both"),
    ],
)
def test_what_cannot_work_is_refused_before_any_run(request_, cause, executed, tmp_path):
    request_ = request_ | {"methods": ["naive", *request_.get("methods", [])]}
    with pytest.raises(ConfigurationError, match=cause):
        compare(**request_, root=tmp_path)
    assert executed == []


def test_an_unwritable_folder_is_refused_before_any_run(executed, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigurationError, match="Cannot write"):
        compare("naive", out=tmp_path / "file" / "results")
    assert executed == []


@pytest.mark.usefixtures("no_report")
class TestSweeps:
    def test_only_missing_and_damaged_runs_are_repeated(self, executed, tmp_path):
        first = compare("naive", BLOBS, seeds=[0, 1], out=tmp_path)["naive"]
        (tmp_path / "runs" / f"{first.runs[1].key}.json").write_text('{"version": 1, "ru')
        second = compare("naive(label=other)", BLOBS, seeds=[0, 1, 2], out=tmp_path)["other"]
        assert executed == [0, 1, 1, 2]
        assert second.runs[0] == first.runs[0]

    def test_no_run_is_reused_for_another_configuration(self, executed, tmp_path, monkeypatch):
        def with_rate(lr):
            return lambda context: own.method(context, lr)

        base = {"methods": "naive", "benchmark": own.blobs(), "out": tmp_path}
        changes = [{}, {"methods": "naive(lr=0.5)"}, {"methods": "cumulative"}, {"threads": 2}]
        changes += [{"benchmark": own.blobs(shift=1.0)}, {"benchmark": own.blobs("task")}]
        changes += [{"methods": with_rate(0.1)}, {"methods": with_rate(0.2)}]
        for change in changes * 2:
            compare(**base | change)
        assert len(executed) == len(changes)
        monkeypatch.setitem(_job.versions(), "torch", "99")
        compare(**base)
        assert len(executed) == len(changes) + 1

    def test_editing_a_users_method_runs_it_again(self, executed, tmp_path, monkeypatch):
        monkeypatch.syspath_prepend(tmp_path)
        for lr in (0.1, 0.1, 0.2):
            (tmp_path / "edited.py").write_text(
                f"from tests.experiments import own\ndef method(c): return own.method(c, {lr})\n"
            )
            compare("edited:method", BLOBS, out=tmp_path)
        assert len(executed) == 2

    def test_a_changed_global_or_package_runs_it_again(self, executed, tmp_path, monkeypatch):
        for rate, source in [(0.1, "old"), (0.1, "old"), (0.2, "old"), (0.2, "new")]:
            monkeypatch.setattr(own, "RATE", rate)
            monkeypatch.setattr(_job, "package_digest", source.upper)
            compare(own.at_the_global_rate, BLOBS, out=tmp_path)
        assert len(executed) == 3

    def test_a_method_that_cannot_be_pickled_always_runs(self, executed, tmp_path):
        lock = threading.Lock()
        for _ in range(2):
            compare(lambda context: lock and own.method(context), BLOBS, out=tmp_path)
        assert len(executed) == 2

    def test_a_users_method_is_recognised_by_another_process(self, tmp_path):
        (tmp_path / "mine.py").write_text(
            "import json\nclass Rate:\n    def get(self): return super().__hash__ and 0.1\n"
            "def method(context, name='lr'): return json.dumps({name: Rate().get()})\n"
        )
        script = (
            "import mine; from avalanche_gln.experiments._running.digests import code_digest\n"
            "print(code_digest(mine.method)); mine.Rate.get = len; print(code_digest(mine.method))"
        )
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
        first, second = (
            subprocess.check_output([sys.executable, "-c", script], env=env).split() for _ in "12"
        )
        assert first == second
        assert first[0] != first[1]

    def test_a_failed_run_loses_no_other_and_is_tried_again(self, executed, tmp_path):
        flaky = Method(OWN, label="flaky", mishap="error", once=str(tmp_path / "struck"))
        result = compare(flaky, BLOBS, seeds=[0, 1, 2], out=tmp_path)
        assert [(label, run.seed) for label, run in result.failures] == [("flaky", 1)]
        assert "2 of 3" in result.table()
        assert compare(flaky, BLOBS, seeds=[0, 1, 2], out=tmp_path).failures == []
        assert executed == [0, 1, 2, 1]

    def test_ctrl_c_loses_only_the_run_in_progress(self, executed, tmp_path):
        method = Method(OWN, mishap="interrupt", once=str(tmp_path / "struck"))
        with pytest.raises(KeyboardInterrupt):
            compare(method, BLOBS, seeds=[0, 1, 2], out=tmp_path)
        compare(method, BLOBS, seeds=[0, 1, 2], out=tmp_path)
        assert executed == [0, 1, 1, 2]


@pytest.mark.parametrize("evaluate", ["seen", "last"])
def test_less_evaluation_gives_the_same_entries_and_leaves_the_rest_empty(evaluate, tmp_path):
    options = {"scenario": "class"}
    whole = np.array(compare("ncm", **options)["ncm"].runs[0].matrix)
    compare("ncm", evaluate=evaluate, out=tmp_path, **options)
    assert "NaN" not in (tmp_path / "results.json").read_text()

    loaded = Comparison.load(tmp_path)
    run = loaded["ncm"].runs[0]
    measured = np.tri(len(whole), dtype=bool)
    measured[:-1] &= evaluate == "seen"
    np.testing.assert_array_equal(run.matrix, np.where(measured, whole, np.nan))
    assert run.figures()["acc"] == pytest.approx(whole[-1].mean())
    assert np.isnan(run.figures()["fwt"])
    assert np.isnan(run.figures()["a"]) == (evaluate == "last")
    assert "nan" not in loaded.table()
