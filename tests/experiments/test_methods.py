"""What holds for every built-in method. A new file in the methods folder is tested by itself."""

import sys
from functools import partial

import numpy as np
import pytest
import torch

from avalanche_gln import experiments
from avalanche_gln.experiments import Context, Method
from avalanche_gln.experiments._catalog import gated, methods
from avalanche_gln.experiments._catalog.registry import DEFAULT_METHODS, method_names, record
from avalanche_gln.experiments._catalog.settings import SHIPPED, resolve
from avalanche_gln.streams import read_tensors, split_digits
from tests.experiments import own

compare = partial(experiments.compare, seeds=[0], progress=False)
#: The shared network's defaults need more than the 33 samples of these experiences.
QUICK = {"hidden": [32], "epochs": 4, "batch_size": 8, "lr": 0.2, "a": 1.0, "n_features": 64}
QUICK |= {"ewc_lambda": 1.0, "si_lambda": 1.0, "alpha": 0.1, "b": 0.01, "sample_size": 8}


@pytest.mark.parametrize("name", method_names())
def test_a_method_learns_in_every_scenario_that_it_accepts(name):
    method = Method(name, **{k: v for k, v in QUICK.items() if k in record(name).defaults})
    for scenario in record(name).scenarios:
        result = compare(method, own.blobs, scenario=scenario)
        assert result.failures == []
        assert min(np.diag(result.methods[0].mean_matrix())) >= 0.7


@pytest.mark.parametrize("name", method_names())
def test_a_record_speaks_of_its_own_hyperparameters(name):
    method = record(name)
    for named in (method.search, *method.by_input.values()):
        assert named.keys() <= method.defaults.keys()


def test_the_traits_follow_the_scenario():
    for scenario in ("class", "task"):
        rows = compare(["ewc", "gln", "replay"], own.blobs, scenario=scenario).methods
        assert [row.uses_task_ids for row in rows] == [
            scenario == "task",
            False,
            scenario == "task",
        ]
        assert [row.keeps_samples for row in rows] == [False, False, True]


def test_one_new_file_is_a_method_with_defaults_for_each_kind_of_input(tmp_path, monkeypatch):
    (tmp_path / "my_sgd.py").write_text(
        "from avalanche_gln.experiments._catalog.record import Record\n"
        "from tests.experiments.own import method\n"
        "METHOD = Record(method, {'lr': 0.3}, by_input={'table': {'lr': 0.2}})\n"
    )
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    benchmark = own.blobs()
    try:
        for benchmark.input_kind, lr in ((None, 0.3), ("table", 0.2)):
            row = compare("my-sgd", benchmark)["my-sgd"]
            assert (row.params, row.settings, len(row.finished)) == ({"lr": lr}, "untuned", 1)
    finally:
        sys.modules.pop(f"{methods.__name__}.my_sgd", None)


def test_the_shipped_settings_are_known_ones_and_say_where_they_come_from():
    for origin in ("tuned", "thesis"):
        for benchmark, scenarios in SHIPPED[origin].items():
            for scenario, settings in scenarios.items():
                for name, chosen in settings.items():
                    assert resolve(name, benchmark, scenario, chosen)[1] == origin
    assert set(DEFAULT_METHODS) - {"adaptivepgln"} <= SHIPPED["tuned"]["digits"]["domain"].keys()
    assert resolve("ewc", "split-cifar10", "domain", {})[1] == "untuned"
    assert resolve("isyana", "omniglot", "task", {})[0]["a"] == 100


@pytest.mark.parametrize(
    ("scenario", "distill"), [("task", False), ("task", True), ("domain", True)]
)
def test_generative_replay_teaches_each_old_head_what_it_said(scenario, distill):
    benchmark, method = own.blobs(scenario, 3), record("generative-replay")
    params = method.defaults | {"hidden": [8], "distill": distill}
    strategy = method.build(Context(benchmark, scenario, (8,), 2, 3), **params)
    strategy.train(benchmark.train_stream)
    plugin, x = strategy.plugins[0], torch.randn(5, 8)
    plugin.old_generator.generate = lambda count: x
    strategy.mbatch, strategy.loss, strategy.clock.train_exp_counter = [x, None], 0.6, 2
    plugin.before_backward(strategy)

    losses = []
    for task in [[0], [1]] if scenario == "task" else [[]]:
        new, old = strategy.model(x, *task), plugin.old_model(x, *task)
        if distill:
            losses.append(-4 * ((old / 2).softmax(1) * (new / 2).log_softmax(1)).sum(1).mean())
        else:
            losses.append(-new.log_softmax(1)[range(5), old.argmax(1)].mean())
    torch.testing.assert_close(strategy.loss, 0.6 / 3 + 2 / 3 * torch.stack(losses).mean())


def test_xdg_can_share_one_head():
    rows = compare(["xdg(hidden=[5])", "xdg(hidden=[5], one_head=True)"], own.blobs("task")).methods
    assert rows[0].mean("bytes") - rows[1].mean("bytes") >= 4 * (5 * 2 + 2)
    assert rows[1].uses_task_ids


def test_statistics_may_come_from_all_samples_in_their_order():
    context = Context(benchmark := split_digits(), "domain", (1, 8, 8), 2, 5)
    everything = torch.cat([read_tensors(one.dataset)[0] for one in benchmark.train_stream])
    assert torch.equal(gated.all_tasks(context, None), everything)
    assert 100 <= len(gated.all_tasks(context, 100)) <= 105


@pytest.mark.parametrize(
    ("kind", "given", "scale"),
    [
        ("embeddings", {}, "auto"),
        ("own images", {"threshold": "auto", "lr": 0.1}, "auto"),
        ("table", {"threshold": 2}, None),
        ("pixels", {}, None),
    ],
)
def test_the_users_data_gets_an_automatic_scale_unless_a_threshold_is_in_its_units(
    kind, given, scale
):
    assert resolve("growpgln", "", "class", given, kind)[0]["scale"] == scale
