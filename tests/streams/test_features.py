from concurrent.futures import ThreadPoolExecutor

import dill
import numpy as np
import pytest
import torch
from avalanche.benchmarks import benchmark_with_validation_stream, nc_benchmark
from torch import nn
from torch.utils.data import TensorDataset

from avalanche_gln.streams import from_tensors, split_classes, split_digits, with_features
from tests.streams.contents import assert_same, served

X = torch.rand(600, 4, generator=torch.Generator().manual_seed(0))
Y = torch.arange(600) % 4


class Backbone(nn.Module):
    def __init__(self, power=1):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout())
        self.power = power
        self.seen = 0

    def forward(self, x):
        self.seen += len(x)
        return self.layers(x) ** self.power


def embedded(module, x=X, **options):
    return split_classes(x, Y, features=module, progress=False, **options)


def test_a_module_runs_in_evaluation_mode_and_is_left_as_it_was():
    module = Backbone()
    state = torch.get_rng_state()
    benchmark = with_features(split_classes(X, Y, scenario="task"), module)
    assert module.training
    assert torch.equal(state, torch.get_rng_state())
    assert_same(benchmark, split_classes(module.eval()(X), Y, scenario="task"))
    assert (benchmark.scenario, benchmark.test_stream[1].task_label) == ("task", 1)
    assert (benchmark.input_kind, benchmark.backbone_bytes) == ("embeddings", 4 * (15 + 12) + 8)
    assert_same(dill.loads(dill.dumps(benchmark)), benchmark)


def test_each_sample_is_embedded_once_whatever_the_split():
    module, twin = Backbone(), Backbone()
    first = embedded(module)
    embedded(module, seed=1, validation=0.2, n_experiences=4)
    again = with_features(split_classes(X, Y), twin)
    assert (module.seen, twin.seen) == (600, 0)
    assert again.backbone_bytes == first.backbone_bytes
    assert_same(first, again)
    embedded(module, torch.cat([X[:590], X[590:] + 1]))
    assert module.seen == 610


def test_other_weights_settings_or_code_get_other_embeddings():
    class Negated(Backbone):
        def forward(self, x):
            return -super().forward(x)

    trained = Backbone()
    embedded(trained)
    trained.layers[1].running_mean += 1
    for module in (trained, Backbone(power=2), Negated()):
        assert_same(embedded(module), split_classes(module.eval()(X), Y))


def test_an_interrupted_run_keeps_its_whole_chunks():
    def interrupt(module, inputs):
        if module.seen >= 400:
            raise KeyboardInterrupt

    first, second = Backbone(), Backbone()
    first.register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        embedded(first)
    benchmark = embedded(second)
    assert second.seen == 600 - 256
    assert_same(benchmark, split_classes(second.eval()(X), Y))


@pytest.mark.parametrize("damage", [lambda b: b[:99], lambda b: b[:6000] + b"oops" + b[6004:]])
def test_a_damaged_chunk_is_embedded_again(damage, cache):
    first, module = embedded(Backbone()), Backbone()
    chunk = max(cache.rglob("*.npz"), key=lambda path: path.stat().st_size)
    chunk.write_bytes(damage(chunk.read_bytes()))
    assert_same(embedded(module), first)
    embedded(module)
    assert module.seen == 256


def test_two_callers_at_once_share_the_work():
    modules = [Backbone(), Backbone()]
    with ThreadPoolExecutor(2) as pool:
        assert_same(*pool.map(embedded, modules))
    assert sum(module.seen for module in modules) == 600


def test_token_ids_reach_an_embedding_as_integers():
    ids, module = (X * 50).long(), nn.EmbeddingBag(50, 3)
    assert_same(embedded(module, ids), split_classes(module(ids), Y))
    benchmark = with_features(from_tensors([(ids, Y)], [(ids, Y)]), module)
    torch.testing.assert_close(served(benchmark.test_stream)[0], module(ids))


@pytest.mark.parametrize("task_labels", [False, True])
def test_avalanches_own_benchmark_keeps_its_streams_labels_and_tasks(task_labels):
    data = TensorDataset(X[:80], Y[:80])
    data.targets = Y[:80].tolist()
    theirs = nc_benchmark(data, data, 2, task_labels, seed=1, eval_transform=torch.sqrt)
    theirs = benchmark_with_validation_stream(theirs, 0.25)
    module = nn.Linear(4, 2)
    ours = with_features(theirs, module)
    assert set(ours.streams) == {"train", "valid", "test"}
    assert ours.scenario == ("task" if task_labels else "class")
    for name, stream in theirs.streams.items():
        for old, new in zip(stream, ours.streams[name], strict=True):
            x, y, task = old.dataset.eval()[3]
            torch.testing.assert_close(new.dataset[3][0], module(x))
            assert (new.dataset[3][1:], len(new.dataset)) == ([y, task], len(old.dataset))


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (nn.Flatten(0), {}, r"must return \[batch, features\]"),
        (nn.Threshold(2, np.nan), {}, "NaN"),
        (nn.Identity(), {"device": "abacus"}, "abacus"),
        (3, {}, "features must be"),
    ],
)
def test_a_bad_backbone_is_refused_and_nothing_is_stored(features, options, message, cache):
    with pytest.raises(ValueError, match=message):
        with_features(split_digits(), features, **options)
    assert list(cache.rglob("*.npz")) == []
