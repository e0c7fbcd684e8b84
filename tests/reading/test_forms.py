"""Strategies, Lightning and compare read a data set alike, whatever its samples look like."""

from collections import namedtuple

import pytest
import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.training.plugins import ReplayPlugin
from torch import nn
from torch.utils.data import default_collate

from avalanche_gln._reading.fields import unpack
from avalanche_gln.experiments import ConfigurationError, compare
from avalanche_gln.lightning import GLNModule, StreamDataModule, fit_stream
from avalanche_gln.models import GatedLinearNetwork, HalfspaceGating, NearestMeanClassifier
from avalanche_gln.strategies import GLNStrategy
from avalanche_gln.streams import read_tensors, with_features
from tests.adapters import SMALL, assert_same, silent, stream_accuracy
from tests.lightning.parts import options

pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated function")

Y = torch.arange(24) % 2
X = torch.eye(4)[Y] + 0.1 * torch.randn(24, 4, generator=torch.Generator().manual_seed(0))
Backwards = namedtuple("Backwards", "y x")


def pick(samples):
    return default_collate([(sample["image"], sample["label"]) for sample in samples])


def as_numpy(samples):
    return tuple(part.numpy() for part in default_collate(samples))


def undo(samples):
    x, y = default_collate(samples)
    return -x, 1 - y


FORMS = {
    "dict": (lambda x, y: {"y": y, "x": x, "file": "a.png"}, None),
    "namedtuple": (lambda x, y: Backwards(y, x), None),
    "extra fields": (lambda x, y: (x, y, "a.png", 0.5, 0), None),
    "column of labels": (lambda x, y: (x, torch.tensor([y])), None),
    "arrays": (lambda x, y: (x.numpy(), y), as_numpy),
    "own keys, collated": (lambda x, y: {"image": x, "label": y}, pick),
    "changed by collating": (lambda x, y: (-x, 1 - y), undo),
}


class Source:
    def __init__(self, form):
        self.form = form

    def __getitem__(self, place):
        return self.form(X[place], int(Y[place]))

    def __len__(self):
        return len(X)


def benchmark_of(form, collate=None):
    data = AvalancheDataset([Source(form)], collate_fn=collate)
    return benchmark_from_datasets(train=[data, data], test=[data, data])


def compared(benchmark):
    methods = ["ncm", "replay(hidden=[4], batch_size=4)"]
    result = compare(methods, benchmark, seeds=[0], progress=False)
    assert result.failures == []
    return [row.runs[0].matrix for row in result.methods]


@pytest.mark.parametrize("name", FORMS)
def test_every_reader_sees_the_same_samples(name, tmp_path, monkeypatch):
    monkeypatch.setenv("AVALANCHE_GLN_CACHE", str(tmp_path))
    benchmark, expected = benchmark_of(*FORMS[name]), NearestMeanClassifier(seed=0)
    embedded = with_features(benchmark, nn.Identity(), progress=False)
    for source in (benchmark, embedded):
        x, y = read_tensors(source.train_stream[0].dataset)
        assert (x.tolist(), y.tolist()) == (X.tolist(), Y.tolist())
    for _ in range(2):
        expected.learn(X, Y)

    strategy = GLNStrategy(model=NearestMeanClassifier(seed=0), shuffle=False, evaluator=silent)
    strategy.train(benchmark.train_stream)
    assert_same(strategy.model, expected)
    assert stream_accuracy(strategy, benchmark.test_stream) == 1

    module = GLNModule(NearestMeanClassifier(seed=0))
    matrix = fit_stream(module, StreamDataModule(benchmark, shuffle=False), **options())
    assert_same(module.network, expected)
    assert matrix.compute()["acc"] == 1

    assert compared(benchmark) == compared(benchmark_of(lambda x, y: (x, y, 0)))


def test_dicts_are_replayed():
    strategy = GLNStrategy(model=NearestMeanClassifier(), plugins=[ReplayPlugin(8)], evaluator=None)
    strategy.train(benchmark_of(*FORMS["dict"]).train_stream)
    assert strategy.model.n_samples_seen == 24 + 24 + 8


def test_a_context_reaches_the_network_or_is_refused():
    benchmark = benchmark_of(lambda x, y: {"x": x, "y": y, "context": x[:2]})
    network, expected = (GatedLinearNetwork(HalfspaceGating(), **SMALL) for _ in range(2))
    strategy = GLNStrategy(model=network, shuffle=False, evaluator=silent)
    strategy.train(benchmark.train_stream[0])
    expected.learn(X, Y, X[:, :2])
    assert_same(network, expected)
    hits = expected(X, X[:, :2]).argmax(1) == Y
    assert stream_accuracy(strategy, benchmark.test_stream) == pytest.approx(hits.float().mean())
    with pytest.raises(ConfigurationError, match="'context'"):
        compared(benchmark)


@pytest.mark.parametrize(
    ("form", "said"),
    [
        (FORMS["own keys, collated"][0], "A batch must be.*with the keys 'image', 'label'"),
        (lambda x, y: ({"pixels": x}, y), "A batch must be|must be tensors, not dict"),
        (lambda x, y: (x, "ab"[y]), "labels of a batch must be numbers"),
    ],
)
def test_every_reader_says_what_a_batch_must_be(form, said):
    benchmark = benchmark_of(form)
    strategy = GLNStrategy(model=NearestMeanClassifier(), evaluator=None)
    for read in (
        lambda: read_tensors(benchmark.train_stream[0].dataset),
        lambda: strategy.train(benchmark.train_stream),
        lambda: strategy.eval(benchmark.test_stream),
        lambda: fit_stream(GLNModule(strategy.model), StreamDataModule(benchmark), **options()),
        lambda: compared(benchmark),
    ):
        with pytest.raises(ValueError, match=said):
            read()


def test_the_task_is_the_last_field_or_under_either_key():
    tasks = Y + 5
    for batch in (
        [X, Y, Y, tasks],
        {"x": X, "y": Y, "task": tasks},
        {"x": X, "y": Y, "targets_task_labels": tasks},
    ):
        assert unpack(batch).task is tasks
