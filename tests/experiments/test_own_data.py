"""The user's data, a backbone, and orders of classes."""

import sys
from functools import partial
from itertools import chain

import numba
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine

from avalanche_gln import experiments
from avalanche_gln.experiments import Comparison, ConfigurationError, main
from avalanche_gln.experiments._catalog.record import SCENARIOS
from avalanche_gln.experiments._catalog.registry import (
    DEFAULT_METHODS,
    default_methods,
    method_names,
)
from avalanche_gln.experiments._reporting.tables import title
from avalanche_gln.experiments._running import job, plan
from avalanche_gln.streams import from_table, read_tensors, split_digits
from tests.experiments import own

compare = partial(experiments.compare, seeds=[0, 1], progress=False)
WINE = load_wine(as_frame=True).frame.replace(
    {"target": {0: "barolo", 1: "grignolino", 2: "barbera"}}
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONWARNINGS", "")


def spy(seen):
    """A method that notes the labels of each experience that it is given."""

    def method(context, number):
        streams = context.benchmark.train_stream, context.benchmark.test_stream
        seen.append([[read_tensors(one.dataset)[1].tolist() for one in s] for s in streams])
        return own.method(context)

    return method


def test_a_table_is_shuffled_by_default_unless_its_order_is_settled(tmp_path):
    WINE.assign(year=WINE.index % 2).to_csv(path := tmp_path / "wine.csv", index=False)
    for benchmark in (path, partial(from_table, WINE)):
        config = compare("slda", benchmark).configuration
        assert config["orders"] == "shuffled"
        for seed in (0, 1):
            built = from_table(WINE, seed=seed)
            groups = [sorted(one.classes_in_this_experience) for one in built.train_stream]
            names = [[built.class_names[label] for label in group] for group in groups]
            assert config["classes"][f"seed {seed}"] == names
    for benchmark in ("data(path='wine.csv', experience=year)", from_table(WINE)):
        assert compare("slda", benchmark).configuration["orders"] == "fixed"
        with pytest.raises(ConfigurationError, match=r"already settles|future task"):
            compare("slda", benchmark, orders="shuffled")


@pytest.mark.parametrize("benchmark", ["digits", split_digits("class"), own.avalanches_own(False)])
def test_each_seed_draws_one_order_for_all_methods(benchmark):
    seen = []
    methods = [experiments.Method(spy(seen), number=number) for number in (1, 2)]
    assert compare(methods, benchmark, orders="shuffled", scenario="class").failures == []
    assert seen[0] == seen[2] != seen[1] == seen[3]
    for train, test in seen:
        assert list(map(set, train)) == list(map(set, test))
        assert {len(set(labels)) for labels in train} == {2}
    assert sorted(chain(*seen[0][0])) == sorted(chain(*seen[1][0]))


def test_a_backbone_runs_once_and_counts_for_every_method():
    backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 8))
    embedded = []
    backbone.register_forward_hook(lambda _, inputs, output: embedded.append(len(output)))
    methods = ["naive(hidden=[5], epochs=1)", "randumb(n_features=16)"]
    result = compare(methods, "digits", backbone, "shuffled", True, trials=2)
    assert sum(embedded) == 1797
    assert result.configuration["features"] == "Sequential"
    assert result.methods[0].params["batch_size"] != 32, "the settings for pixels"
    plain = compare(methods, own.blobs(n_experiences=2))
    assert result.methods[0].mean("bytes") - plain.methods[0].mean("bytes") == 4 * 65 * 8
    assert result.methods[1].mean("bytes") > 4 * 65 * 8


def test_a_method_is_rehearsed_once_for_all_orders(monkeypatch):
    rehearsed, miniature = [], job.miniature
    monkeypatch.setattr(job, "_rehearsed", set())
    monkeypatch.setattr(job, "miniature", lambda one: rehearsed.append(one) or miniature(one))
    result = compare("ncm", partial(from_table, WINE), seeds=[0, 1, 2])
    assert len(set(map(str, result.configuration["classes"].values()))) > 1
    assert (len(rehearsed), result.failures) == (1, [])


def test_compiling_is_announced_only_when_it_happens(monkeypatch, capsys):
    def try_out(label, *_):
        if label == "slow":
            numba.njit(lambda: 1)()

    monkeypatch.setattr(plan, "try_out", try_out)
    compare(["ncm(label=slow)", "ncm(label=quick)"], own.blobs, seeds=[0], progress=True)
    shown = capsys.readouterr().err
    assert "Trying slow (the first use compiles" in shown
    assert "Trying quick" in shown
    assert "Trying quick (" not in shown


def test_the_training_file_is_refused_as_test_data(tmp_path, capsys):
    WINE.to_csv("wine.csv", index=False)
    assert main(["compare", "--data", "wine.csv", "--test-data", str(tmp_path / "wine.csv")]) == 2
    assert "both the training and the test data" in capsys.readouterr().err


def test_one_experience_is_singular_in_the_title():
    result = compare("ncm", partial(from_table, WINE, n_experiences=1), seeds=[0])
    assert "1 experience in" in title(result)


def test_the_values_that_a_method_chose_are_recorded():
    gated, isyana = compare(["gln", "isyana-protective"], own.blobs, seeds=[0]).methods
    assert gated.runs[0].used.items() >= {"lr": 0.01, "layers": [100, 25, 1]}.items()
    assert isyana.runs[0].used == {"b": 0.5, "similarity": False}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_default_methods_exist_and_keep_the_first_releases(scenario):
    assert set(DEFAULT_METHODS) <= set(default_methods(scenario, False))
    assert {*default_methods(scenario, False), *default_methods(scenario, True)} <= {
        *method_names()
    }


def test_part_of_banking77_with_the_real_minilm(data_root, capsys, executed, monkeypatch):
    library = pytest.importorskip("sentence_transformers")
    for name, count in (("train", 30), ("test", 10)):
        table = pd.read_csv(data_root / "banking77" / f"{name}.csv")
        table = table[table.category.isin(sorted(set(table.category))[::10])]
        table.groupby("category").head(count).to_csv(f"{name}.csv", index=False)
    command = ["compare", "--data", "train.csv", "--test-data", "test.csv", "--label", "category"]
    command += ["--features", "sentence-transformers/all-MiniLM-L6-v2", "--seeds", "0"]
    command += ["--experiences", "2"]
    assert main(command) == 0
    result = Comparison.load("results")
    assert result.table() in capsys.readouterr().out
    for name in ("adaptivepgln", "ncm", "joint"):
        assert (result[name].mean("acc") > 0.85, result[name].flags) == (True, [])
    assert min(row.mean("bytes") for row in result.methods) > 4 * 22e6
    with open("results/report.html") as report:
        page = report.read()
    assert table.category.iloc[0] in page
    assert "lr=None" not in page

    executed.clear()
    monkeypatch.setattr(library.SentenceTransformer, "encode", None)
    assert main(command) == 0
    assert (executed, Comparison.load("results")) == ([], result)


def test_values_that_come_from_the_data_are_recorded_too():
    methods = ["growpgln(threshold=auto, scale=1)", "ranpac(n_features=32, ridge=None)"]
    growing, ranpac = (row.runs[0].used for row in compare(methods, own.blobs, seeds=[0]).methods)
    x = torch.cat([read_tensors(part.dataset)[0] for part in own.blobs().train_stream])
    assert growing["threshold"] == pytest.approx(float(torch.pdist(x).mean()), rel=1e-5)
    assert 1e-4 <= ranpac["ridge"] <= 100


def test_warnings_about_the_data_reach_the_results_and_the_report(tmp_path):
    WINE.assign(**{"<id>": WINE.index}).to_csv(path := tmp_path / "wine.csv", index=False)
    for out in (None, tmp_path / "out"):  # The second time, the table is read from memory.
        with pytest.warns(UserWarning, match="looks like an id") as caught:
            result = compare("ncm", path, out=out)
        assert sum("looks like an id" in str(one.message) for one in caught) == 1
    [text] = Comparison.load(out).configuration["data_warnings"]
    assert result.configuration["data_warnings"] == [text]
    assert text.startswith("The column '<id>' looks like an id")
    assert "&lt;id&gt;&#x27; looks like an id" in (out / "report.html").read_text()
    assert compare("ncm", "digits").configuration["data_warnings"] == []
