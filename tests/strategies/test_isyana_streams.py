"""The directional rule, streams without boundaries, and models and data as users have them."""

import random

import pytest
import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.scenarios.online import split_online_stream
from avalanche.benchmarks.utils import AvalancheDataset, DataAttribute
from avalanche.logging import TensorboardLogger
from avalanche.models import SlimResNet18
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import TensorDataset

from avalanche_gln import ISYANA, ISYANAPlugin
from avalanche_gln.experiments import compare
from avalanche_gln.strategies import (
    AnytimeAccuracyPlugin,
    ConstantRatePlugin,
    XdGPlugin,
    load_checkpoint,
    save_checkpoint,
)
from avalanche_gln.streams import blurry, from_tensors, read_tensors
from tests.isyana.helpers import is_clean
from tests.isyana.test_real_models import COMPILERS, RULES, Encoder, Tagged
from tests.strategies.gradient_cases import assert_same_weights, digits, make_strategy
from tests.strategies.test_isyana import PARTNERS, SETTINGS, trained

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")


def naive(model, *plugins, criterion=None):
    return Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.1),
        criterion=criterion or nn.CrossEntropyLoss(),
        plugins=list(plugins),
        train_mb_size=8,
        evaluator=EvaluationPlugin(loggers=[]),
    )


@pytest.mark.parametrize("partner", PARTNERS)
@pytest.mark.parametrize(("head", "scenario"), SETTINGS[::3] + SETTINGS[2:3])
def test_without_protection_or_boost_the_directional_rule_changes_nothing(head, scenario, partner):
    plugin = ISYANAPlugin("directional", b=0, boost=1)
    pair = [make_strategy(head, [*own, *PARTNERS[partner]()]) for own in ([plugin], [])]
    assert_same_weights(*(trained(one, scenario) for one in pair), tolerance=1e-4)
    assert plugin.controller.n_experiences == 3
    assert len(plugin.controller.factors) == (5 if head == "multi" else 3)
    assert is_clean(pair[0].model)


def test_it_forgets_less_than_ewc_on_real_digits():
    methods = ["isyana-directional", "isyana-directional(boundaries=none)", "ewc"]
    given, none, ewc = compare(methods, seeds=[0], evaluate="last", progress=False).methods
    assert min(given.mean("acc"), none.mean("acc")) > ewc.mean("acc") + 0.05


def test_a_run_resumes_from_a_checkpoint(tmp_path):
    whole = make_strategy("single", [], ISYANA, rule="directional", boundaries="none")
    stream = digits().train_stream
    whole.train(stream[:2], shuffle=False)
    save_checkpoint(whole, tmp_path / "run.pt")
    fresh = make_strategy("single", [], ISYANA, rule="directional", boundaries="none")
    resumed, _ = load_checkpoint(fresh, tmp_path / "run.pt")
    for strategy in (whole, resumed):
        strategy.train(stream[2:], shuffle=False)
    assert_same_weights(whole, resumed)


class Blind(ISYANAPlugin):
    """Sees a strategy that has no experience, and a batch without task labels."""

    def __getattribute__(self, name):
        found = super().__getattribute__(name)
        if not name.startswith(("before_", "after_")):
            return found

        def hook(strategy, **kwargs):
            hidden = strategy.experience, strategy.mbatch
            strategy.experience, strategy.mbatch = None, strategy.mbatch and Pair(strategy.mbatch)
            try:
                found(strategy, **kwargs)
            finally:
                strategy.experience, strategy.mbatch = hidden

        return hook


class Pair(list):
    def __getitem__(self, index):
        assert index in (0, 1)
        return super().__getitem__(index)


@pytest.mark.parametrize("rule", RULES)
def test_without_boundaries_only_the_batches_matter(rule):
    x, y = (
        torch.cat(p)
        for p in zip(*(read_tensors(e.dataset) for e in digits().train_stream), strict=True)
    )
    cuts = [slice(0, 640), slice(640, 1280)]
    pairs = [(x[cut], y[cut]) for cut in cuts]
    online = split_online_stream(from_tensors(pairs, pairs, "task").train_stream, 64, shuffle=False)
    one = [(x[:1280], y[:1280])]
    strategies = [make_strategy("single", [Blind(rule, boundaries="none", window=7)]) for _ in "ab"]
    for piece in online:
        strategies[0].train(piece, shuffle=False)
    strategies[1].train(from_tensors(one, one).train_stream, shuffle=False)
    assert_same_weights(*strategies)
    assert strategies[0].plugins[0].controller.n_experiences >= 2


@pytest.mark.parametrize("boundaries", ["given", "none"])
def test_tensorboard_shows_the_capacity_used(boundaries, tmp_path):
    plugin, logger = (
        ISYANAPlugin("directional", boundaries=boundaries, window=4),
        TensorboardLogger(tmp_path),
    )
    trained(
        make_strategy("single", [plugin], evaluator=EvaluationPlugin(loggers=[logger])), "domain"
    )
    logger.writer.flush()
    events = EventAccumulator(str(tmp_path)).Reload()
    for layer, share in plugin.controller.capacity_used.items():
        curve = [point.value for point in events.Scalars(f"ISYANA/capacity_used/{layer}")]
        assert len(curve) == plugin.controller.n_experiences >= 3
        assert curve == sorted(set(curve))
        assert curve[-1] == pytest.approx(share)
        assert f"ISYANA/factors/{layer}" in events.Tags()["histograms"]


def test_a_resnet_trains():
    torch.manual_seed(0)
    pairs = [(torch.randn(8, 3, 32, 32) + i, torch.arange(8) % 2) for i in range(2)]
    model, plugin = SlimResNet18(2, nf=4), ISYANAPlugin("directional", rank=16)
    naive(model, plugin).train(from_tensors(pairs, pairs).train_stream)
    layers = {name for name, m in model.named_modules() if isinstance(m, nn.Conv2d | nn.Linear)}
    assert {name for name, used in plugin.controller.capacity_used.items() if used > 0} == layers
    assert all(parameter.isfinite().all() for parameter in model.parameters())


def stream_of(x, y, tasks, targets=None):
    datasets = []
    for rows in torch.arange(len(x)).chunk(2):
        attributes = [DataAttribute(tasks[rows].tolist(), "targets_task_labels", True)]
        attributes += [] if targets is None else [DataAttribute(targets(y[rows]), "targets")]
        datasets.append(
            AvalancheDataset([TensorDataset(x[rows], y[rows])], data_attributes=attributes)
        )
    return benchmark_from_datasets(train=datasets).train_stream


def small():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 7), nn.ReLU(), nn.Linear(7, 3))


def run(model, plugin, stream):
    strategy = naive(model, plugin)
    torch.manual_seed(0)
    random.seed(0)
    strategy.train(stream, shuffle=False)
    return [parameter.detach() for parameter in model.parameters()]


X = torch.randn(32, 8, 6, generator=torch.Generator().manual_seed(0))
Y, TASKS = torch.arange(32) % 3, torch.arange(32) // 2 % 2


@pytest.mark.parametrize("targets", [torch.Tensor.tolist, torch.Tensor.numpy, lambda y: y])
@pytest.mark.parametrize("rule", RULES)
def test_one_hot_targets_train_as_their_labels(rule, targets):
    hot = stream_of(X[:, 0], nn.functional.one_hot(Y).float(), 0 * TASKS, targets)
    plain = stream_of(X[:, 0], Y, 0 * TASKS, torch.Tensor.tolist)
    torch.testing.assert_close(*(run(small(), ISYANAPlugin(rule), one) for one in (hot, plain)))


def test_xdg_gates_a_tensor_subclass():
    class Tagging(nn.Sequential):
        def forward(self, x):
            return super().forward(x.as_subclass(Tagged)).as_subclass(torch.Tensor)

    stream = stream_of(X[:, 0], Y, TASKS)
    found, gated = (run(model, XdGPlugin(0.5), stream) for model in (Tagging(*small()), small()))
    torch.testing.assert_close(found, gated)
    assert not torch.allclose(gated[0], run(small(), XdGPlugin(0), stream)[0])


def test_xdg_gates_a_sequence_first_model_by_sample():
    stream = stream_of(X, Y, TASKS)
    torch.testing.assert_close(
        *(run(Encoder(first), XdGPlugin(0.5), stream) for first in (True, False))
    )


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    "make", [lambda: XdGPlugin(0.5), lambda: ConstantRatePlugin(3, layers=["2"])]
)
def test_xdg_and_the_controls_take_a_compiled_model(make, compiler):
    stream = stream_of(X[:, 0], Y, TASKS)
    torch.testing.assert_close(
        *(run(model, make(), stream) for model in (compiler(small()), small()))
    )
    torch.compiler.reset()


@pytest.mark.parametrize("online", [False, True])
def test_anytime_accuracy_is_the_mean_of_regular_tests_and_leaves_training_alone(online):
    benchmark, expected = blurry(digits()), {}

    class Reference(ConstantRatePlugin):
        def after_training_iteration(self, strategy, **kwargs):
            self.count = getattr(self, "count", 0) + 1
            if self.count % 3 == 0:
                tests = (read_tensors(one.dataset) for one in benchmark.test_stream[: self.begun])
                hits = [(strategy.model(x).argmax(1) == y).double().mean() for x, y in tests]
                expected[self.count] = float(sum(hits) / len(hits))

    anytime, reference = AnytimeAccuracyPlugin(benchmark.test_stream, every=3), Reference()
    strategies = [make_strategy("single", [plugin]) for plugin in (anytime, reference)]
    for strategy in strategies:
        torch.manual_seed(0)
        for reference.begun, experience in enumerate(benchmark.train_stream, 1):
            for piece in split_online_stream([experience], 50, seed=0) if online else [experience]:
                strategy.train(piece)
    assert len(expected) > 6
    assert anytime.curve == pytest.approx(expected)
    assert anytime.compute() == pytest.approx(sum(expected.values()) / len(expected))
    assert strategies[0].evaluator.get_last_metrics()["Anytime/mean"] == anytime.compute()
    assert_same_weights(*strategies, tolerance=1e-6)


def test_anytime_accuracy_does_not_grow_a_head_behind_the_optimizer():
    benchmark = digits("class")
    tests = [benchmark.test_stream[4], *benchmark.test_stream[:4]]  # With classes not yet trained.
    strategies = [
        make_strategy("incremental", own) for own in ([AnytimeAccuracyPlugin(tests, 2)], [])
    ]
    assert_same_weights(*(trained(strategy, "class", 2) for strategy in strategies))
