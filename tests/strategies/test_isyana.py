import copy
import random

import pytest
import torch
from avalanche.benchmarks.scenarios.online import split_online_stream
from avalanche.core import SupervisedPlugin
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.logging import TensorboardLogger
from avalanche.models import MTSimpleCNN, SimpleMLP, SlimResNet18
from avalanche.training import MER, Naive
from avalanche.training import plugins as theirs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from avalanche_gln import ISYANA, ISYANAPlugin
from avalanche_gln.isyana import RateController
from avalanche_gln.strategies import (
    ConstantRatePlugin,
    FallingRatePlugin,
    SIPlugin,
    XdGPlugin,
    load_checkpoint,
    save_checkpoint,
)
from avalanche_gln.streams import from_tensors, split_mnist
from tests.isyana.helpers import assert_identical, is_clean, tensors_in
from tests.strategies.gradient_cases import assert_same_weights, digits, make_strategy

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")

HIDDEN = ["features.1", "features.3"]
PARTNERS = {
    "alone": list,
    "replay": lambda: [theirs.ReplayPlugin(40)],
    "ewc": lambda: [theirs.EWCPlugin(1.0)],
    "si": lambda: [SIPlugin(100.0)],
    "lwf": lambda: [theirs.LwFPlugin()],
    "agem": lambda: [theirs.AGEMPlugin(20, 20)],
}
SETTINGS = [
    ("single", "domain"),
    ("single", "class"),
    ("incremental", "class"),
    ("multi", "task"),
]


def trained(strategy, scenario, n_experiences=3):
    torch.manual_seed(1)
    random.seed(1)
    strategy.train(digits(scenario).train_stream[:n_experiences], pin_memory=False)
    return strategy


class Witness(SupervisedPlugin):
    """Checks each step against the factors, and that no hook is left for other plugins to meet."""

    def __init__(self, controller):
        super().__init__()
        self.controller, self.n_steps = controller, 0

    def before_backward(self, strategy, **kwargs):
        assert is_clean(strategy.model)

    def after_backward(self, strategy, **kwargs):
        self.before = copy.deepcopy(strategy.model.state_dict())

    def after_training_iteration(self, strategy, **kwargs):
        assert is_clean(strategy.model)
        factors = {f"{name}.weight": f[:, None] for name, f in self.controller.factors.items()}
        for name, weight in strategy.model.named_parameters():
            gradient = 0 if weight.grad is None else weight.grad
            expected = self.before[name] - 0.1 * factors.get(name, 1) * gradient
            assert (weight - expected).abs().max() < 1e-6
        self.n_steps += 1


@pytest.mark.parametrize("partner", PARTNERS)
@pytest.mark.parametrize(("head", "scenario"), SETTINGS)
def test_each_hidden_row_gets_its_factor_beside_other_plugins(head, scenario, partner):
    plugin = ISYANAPlugin(a=5)
    witness = Witness(plugin.controller)
    trained(make_strategy(head, [plugin, *PARTNERS[partner](), witness]), scenario)
    state = plugin.state_dict()
    assert witness.n_steps >= 15
    assert list(state["widths"]) == HIDDEN
    assert state["sizes"] == [2, 2, 2]  # Replayed classes are not current again.
    assert all(old.amax(dim=1).all() for old in state["old_relevance"].values())
    assert all(tensor.isfinite().all() for tensor in tensors_in(state))


def test_a_plain_loop_over_the_same_batches_gives_the_same_model():
    class Batches(SupervisedPlugin, list):
        __hash__ = None

        def before_training_exp(self, strategy, **kwargs):
            self.append([])

        def before_forward(self, strategy, **kwargs):
            self[-1].append((strategy.mb_x, strategy.mb_y))

    batches, options = Batches(), {"rule": "protective", "similarity": True, "b": 3}
    strategy = make_strategy("single", [batches], ISYANA, torch.optim.AdamW, 0.01, **options)
    trained(strategy, "class")
    plain, controller = make_strategy("single", []), RateController(**options)
    optimizer = torch.optim.AdamW(plain.model.parameters(), 0.01)
    for experience in batches:
        for x, y in experience:
            optimizer.zero_grad()
            controller.watch(plain.model)
            loss = nn.functional.cross_entropy(plain.model(x), y)
            controller.observe(x, y)
            loss.backward()
            controller.before_step(plain.model)
            optimizer.step()
            controller.after_step()
        controller.end_experience()
    assert_same_weights(strategy, plain)
    assert_identical(strategy.controller.state_dict(), controller.state_dict())


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
def test_a_factor_of_one_is_exactly_naive(optimizer):
    plugins = [ISYANAPlugin("protective", b=0, similarity=True)]
    runs = [trained(make_strategy("multi", p, optimizer=optimizer), "task") for p in (plugins, [])]
    assert_same_weights(*runs)


def test_a_trunk_run_once_per_replayed_task_is_measured_like_a_shared_one():
    factors = []
    for head in ("multi", "shared pass"):
        strategy = make_strategy(head, [theirs.ReplayPlugin(40)], ISYANA, rule="protective")
        torch.manual_seed(1)
        strategy.train([digits("task").train_stream[i] for i in (2, 0, 1)], pin_memory=False)
        factors.append(strategy.controller.factors)
    torch.testing.assert_close(*factors, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("make", "shape", "n_hidden"),
    [
        (lambda: SimpleMLP(hidden_size=8, hidden_layers=2), (1, 28, 28), 2),
        (MTSimpleCNN, (3, 32, 32), 5),
        (lambda: SlimResNet18(2, nf=2), (3, 32, 32), 20),
    ],
)
def test_avalanches_own_models(make, shape, n_hidden):
    torch.manual_seed(0)
    model, pairs = make(), [(torch.rand(9, *shape), torch.arange(9) % 2) for _ in range(2)]
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    strategy = ISYANA(model=model, optimizer=optimizer, rule="protective", b=1, train_mb_size=9)
    strategy.train(from_tensors(pairs, pairs, "task").train_stream, pin_memory=False)
    assert len(strategy.controller.factors) == n_hidden
    # After two experiences a measured layer's P averages 2.
    for factors in strategy.controller.factors.values():
        assert float((1 / factors - 1).mean()) == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize("size", [30, 50])
def test_an_online_stream_is_cut_at_its_tasks(size):
    pairs = [(torch.rand(100, 64), torch.arange(100) % 2) for _ in range(3)]
    stream = split_online_stream(from_tensors(pairs, pairs).train_stream, size)
    falling = FallingRatePlugin()
    strategy = make_strategy("single", [falling], ISYANA)
    for piece in stream:
        strategy.train(piece, pin_memory=False)
    assert strategy.controller.task_similarity.shape == (3, 3)
    assert falling.factor == pytest.approx(1 / 3)


def test_evaluation_changes_nothing():
    strategy = trained(make_strategy("incremental", [], ISYANA), "class", 2)
    before = strategy.controller.state_dict()
    strategy.eval(digits("class").test_stream, pin_memory=False)
    assert_identical(strategy.controller.state_dict(), before)


@pytest.mark.parametrize(
    "make",
    [
        ISYANAPlugin,
        lambda: ISYANAPlugin("protective", similarity=True),
        lambda: ConstantRatePlugin(2),
        FallingRatePlugin,
        lambda: XdGPlugin(0.5),
    ],
)
def test_a_checkpoint_resumes_bit_identically(make, tmp_path):
    def build():
        return make_strategy("multi", [make()], optimizer=torch.optim.Adam, lr=0.01)

    unbroken = trained(build(), "task", 4)
    save_checkpoint(trained(build(), "task", 2), tmp_path / "run.pt")
    resumed, n_done = load_checkpoint(build(), tmp_path / "run.pt")
    resumed.train(digits("task").train_stream[n_done:4], pin_memory=False)
    assert_same_weights(resumed, unbroken)


def test_tensorboard_gets_histograms_means_and_a_heat_map(tmp_path):
    logger = TensorboardLogger(tmp_path)
    evaluator = theirs.EvaluationPlugin(loggers=[logger])
    strategy = trained(
        make_strategy("single", [], ISYANA, evaluator=evaluator, log_every=10), "class"
    )
    logger.writer.close()
    events = EventAccumulator(str(tmp_path), {"histograms": 0, "images": 0}).Reload()
    for name, width in zip(HIDDEN, (20, 10), strict=True):
        means = events.Scalars(f"ISYANA/mean_factor/{name}")
        assert [event.step for event in means] == [0, 5, 10, 10, 15]
        histogram = events.Histograms(f"ISYANA/factors/{name}")[-1].histogram_value
        assert histogram.num == width
        assert histogram.sum / width == pytest.approx(means[-1].value)
    assert len(events.Images("ISYANA/task_similarity")) == 3
    assert not evaluator.get_last_metrics()
    assert strategy.controller.n_experiences == 3


def test_mistakes_are_reported_before_any_step():
    with pytest.raises(ValueError, match=r"'features\.5' is not in the model"):
        make_strategy("single", [], ISYANA, layers=["features.5"])
    with pytest.raises(ValueError, match="scale steps twice"):
        make_strategy("single", [ISYANAPlugin()], ISYANA)
    with pytest.raises(ValueError, match="log_every"):
        ISYANAPlugin(log_every=0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match="no hidden layer"):
        trained(ISYANA(model=model, optimizer=torch.optim.SGD(model.parameters(), 1)), "domain")
    assert_identical(dict(model.state_dict()), dict(before))


@pytest.mark.parametrize("plugin", [ISYANAPlugin, FallingRatePlugin, XdGPlugin])
def test_a_meta_learner_is_refused_untouched(plugin):
    strategy = make_strategy("single", [plugin()], MER)
    with pytest.raises(ValueError, match=f"{plugin.__name__} would do nothing in MER"):
        trained(strategy, "domain")
    assert_same_weights(strategy, make_strategy("single", []))


def test_the_protective_rule_forgets_less_of_real_mnist(data_root):
    benchmark, accuracies = split_mnist("task", data_root), []
    for plugin in (ISYANAPlugin("protective", a=70, b=2), ConstantRatePlugin(70)):
        model = make_strategy("shared pass", []).model
        model.features = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU())
        model.classifier = type(model.classifier)(64)
        strategy = Naive(
            model=model,
            optimizer=torch.optim.SGD(model.parameters(), 0.01),
            criterion=nn.CrossEntropyLoss(),
            train_mb_size=128,
            eval_mb_size=1000,
            plugins=[plugin],
            evaluator=theirs.EvaluationPlugin(accuracy_metrics(experience=True), loggers=[]),
        )
        strategy.train(benchmark.train_stream, pin_memory=False)
        accuracies.append(sum(strategy.eval(benchmark.test_stream, pin_memory=False).values()) / 5)
    assert accuracies[0] > max(0.95, accuracies[1])
