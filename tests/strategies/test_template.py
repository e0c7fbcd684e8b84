"""The gated training loop inside Avalanche."""

import copy
import math
import pickle
from types import SimpleNamespace

import pytest
import torch
from avalanche.benchmarks import benchmark_from_datasets, nc_benchmark
from avalanche.benchmarks.scenarios.online import split_online_stream
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.core import SupervisedPlugin
from avalanche.evaluation import metrics
from avalanche.models import SimpleMLP
from avalanche.training import Naive, plugins
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import TensorDataset

from avalanche_gln import strategies
from avalanche_gln.models import GatedLinearNetwork, HalfspaceGating
from avalanche_gln.strategies import GLN, GLNStrategy, GrowPGLN
from avalanche_gln.streams import from_tensors, read_tensors, split_digits
from tests.adapters import SMALL, assert_same, silent, stream_accuracy

pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated function")

DIGITS, CLASSES = split_digits(), split_digits("class")


def gln(**options):
    return GLN(**{"evaluator": silent} | SMALL | options)


class HookLog:
    def __init__(self):
        self.hooks = []

    def __getattr__(self, name):
        if not name.startswith(("before_", "after_")):
            raise AttributeError(name)
        return lambda *args, **kwargs: self.hooks.append(name)


class Labels(SupervisedPlugin):
    def __init__(self):
        self.seen = []

    def after_training_iteration(self, strategy, **kwargs):
        self.seen += strategy.mb_y.tolist()


def test_hooks_fire_in_avalanches_order():
    ours, theirs, model = HookLog(), HookLog(), SimpleMLP(2, 64, 4)
    options = {"train_mb_size": 100, "eval_mb_size": 50, "train_epochs": 2, "eval_every": 1}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    naive = Naive(model=model, optimizer=optimizer, plugins=[theirs], evaluator=silent, **options)
    for strategy in (gln(plugins=[ours], **options), naive):
        strategy.train(DIGITS.train_stream[:2], eval_streams=[DIGITS.test_stream[:2]])
    assert ours.hooks == [name for name in theirs.hooks if "backward" not in name]


def test_classes_not_yet_learned_count_as_wrong_with_a_finite_loss():
    strategy = gln(evaluator=silent(metrics.loss_metrics(experience=True)))
    for _ in ("untrained", "trained"):
        results = strategy.eval(CLASSES.test_stream)
        assert results["Top1_Acc_Exp/eval_phase/test_stream/Task000/Exp004"] == 0
        assert all(map(math.isfinite, results.values()))
        strategy.train(CLASSES.train_stream[0])


def test_a_test_label_past_n_classes_is_refused():
    with pytest.raises(ValueError, match="label 3 is too large for n_classes=2"):
        gln(n_classes=2).eval(CLASSES.test_stream[1])


def test_avalanches_metrics_work():
    evaluator = silent(
        metrics.forgetting_metrics(stream=True),
        metrics.bwt_metrics(stream=True),
        metrics.forward_transfer_metrics(stream=True),
        metrics.class_accuracy_metrics(stream=True),
        metrics.timing_metrics(epoch=True),
        metrics.confusion_matrix_metrics(num_classes=10, save_image=False, stream=True),
    )
    strategy = gln(evaluator=evaluator, eval_every=0)
    results = strategy.train(CLASSES.train_stream, eval_streams=[CLASSES.test_stream])
    confusion = results["ConfusionMatrix_Stream/eval_phase/test_stream"]
    accuracy = results["Top1_Acc_Stream/eval_phase/test_stream/Task000"]
    assert confusion.trace() / confusion.sum() == pytest.approx(accuracy)
    assert results["StreamBWT/eval_phase/test_stream"] < 0


@pytest.mark.parametrize("eval_every", [-1, 0])
def test_a_generator_of_experiences_is_learned(eval_every):
    strategy = gln(eval_every=eval_every)
    strategy.train(experience for experience in DIGITS.train_stream)
    assert strategy.model.n_samples_seen == sum(len(part.dataset) for part in DIGITS.train_stream)


def test_an_online_stream_gives_the_model_of_the_whole_experiences():
    whole, online = (
        gln(shuffle=False),
        gln(shuffle=False, evaluator=plugins.evaluation.default_evaluator),
    )
    whole.train(DIGITS.train_stream[:2])
    for experience in split_online_stream(DIGITS.train_stream[:2], 25, shuffle=False):
        online.train(experience)
    assert_same(whole.model, online.model)


def test_a_class_sorted_benchmark_is_shuffled_and_its_transforms_run():
    x, y = read_tensors(CLASSES.train_stream[0].dataset)
    data = TensorDataset(x, y)
    benchmark = nc_benchmark(data, data, 1, False, shuffle=False, train_transform=torch.neg)
    labels = Labels()
    strategy, twin = gln(plugins=[labels]), gln()
    strategy.train(benchmark.train_stream)
    assert sorted(labels.seen) == list(benchmark.train_stream[0].dataset.targets) != labels.seen
    order = y.argsort(stable=True)
    twin.train(from_tensors([(-x[order], y[order])], [(x, y)]).train_stream)
    assert_same(strategy.model, twin.model)


def test_a_benchmark_without_task_labels_or_targets():
    x, y = read_tensors(DIGITS.train_stream[0].dataset)
    data = AvalancheDataset([TensorDataset(x.double(), y.int())])
    benchmark = benchmark_from_datasets(train=[data], test=[data])
    strategy = gln()
    strategy.train(benchmark.train_stream)
    assert stream_accuracy(strategy, benchmark.test_stream) > 0.95


def test_mixed_task_labels_are_not_oversampled():
    first, second = split_digits("task").train_stream[:2]
    first.dataset = first.dataset.subset(range(16)).concat(second.dataset.subset(range(4)))
    strategy = gln(train_mb_size=8)
    strategy.train(first)
    assert strategy.model.n_samples_seen == 20


@pytest.mark.parametrize("plugin", [plugins.ReplayPlugin, plugins.GDumbPlugin])
def test_replay_prevents_forgetting(plugin):
    def accuracy(*chosen):
        torch.manual_seed(0)
        strategy = gln(plugins=chosen, train_mb_size=16, lr=0.3, n_hyperplanes=1)
        strategy.train(CLASSES.train_stream)
        return stream_accuracy(strategy, CLASSES.test_stream)

    assert accuracy(plugin(300)) > accuracy() + 0.2


def test_early_stopping_returns_to_a_smaller_model():
    stopping = plugins.EarlyStoppingPlugin(2, "test_stream", margin=2.0)
    strategy = GrowPGLN(
        2.0, **SMALL, evaluator=silent, plugins=[stopping], eval_every=1, train_epochs=9
    )
    with pytest.warns(UserWarning, match="not computed yet"):
        strategy.train(DIGITS.train_stream[0], eval_streams=[DIGITS.test_stream[0]])
    assert strategy.clock.train_exp_epochs == 2
    assert strategy.model.n_regions == 0  # Nothing beats the first state by such a margin.


class Penalty(SupervisedPlugin):
    def before_backward(self, strategy, **kwargs):
        strategy.loss += 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: plugins.EWCPlugin(1.0),
        lambda: plugins.AGEMPlugin(10, 10),
        lambda: plugins.SynapticIntelligencePlugin(1.0),
        plugins.LwFPlugin,
        lambda: plugins.LRSchedulerPlugin(StepLR(torch.optim.SGD([torch.ones(1)]), 1)),
        plugins.FromScratchTrainingPlugin,
        strategies.ISYANAPlugin,
        lambda: strategies.ConstantRatePlugin(0.5),
        strategies.FallingRatePlugin,
        strategies.XdGPlugin,
        Penalty,
    ],
)
def test_a_plugin_that_needs_gradients_is_refused_by_name(make):
    plugin, strategy = make(), gln()
    message = f"GLN cannot use {type(plugin).__name__}:"
    with pytest.raises(ValueError, match=message):
        gln(plugins=[plugins.ReplayPlugin(), plugin])
    strategy.plugins.append(plugin)
    with pytest.raises(ValueError, match=message):
        strategy.train(DIGITS.train_stream[0])


def test_data_parallel_training_is_refused(monkeypatch):
    helper = SimpleNamespace(is_distributed=True)
    monkeypatch.setattr("avalanche_gln.strategies._template.DistributedHelper", helper)
    with pytest.raises(NotImplementedError, match="ClassParallelStrategy"):
        gln().train(DIGITS.train_stream[0])


def test_copies_go_on_alike():
    network = GatedLinearNetwork(HalfspaceGating(), **SMALL)
    strategy = GLNStrategy(model=network, evaluator=silent)
    strategy.train(DIGITS.train_stream[0])
    copies = [copy.deepcopy(strategy), pickle.loads(pickle.dumps(strategy))]
    for each in (strategy, *copies):
        each.train(DIGITS.train_stream[1])
    for each in copies:
        assert_same(each.model, network)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_loader_workers_change_nothing(start_method):
    experience = DIGITS.train_stream[1]
    # Without a transform the strategy would read directly and start no worker.
    experience.dataset = experience.dataset.replace_current_transform_group(torch.neg)
    alone, helped = (gln(train_mb_size=64, train_epochs=2) for _ in range(2))
    alone.train(experience)  # First, so that the kernels' threads exist at the fork.
    helped.train(
        experience, num_workers=1, multiprocessing_context=start_method, persistent_workers=True
    )
    assert_same(alone.model, helped.model)
