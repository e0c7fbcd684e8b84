import pytest
import torch
from avalanche.benchmarks.scenarios.online import split_online_stream
from avalanche.core import SupervisedPlugin

from avalanche_gln import models
from avalanche_gln.strategies import GLN, AdaptivePGLN, GrowPGLN, ProtoGLN
from avalanche_gln.streams import read_tensors, split_digits
from tests.adapters import SMALL, assert_same, differ, silent, stream_accuracy

DIGITS = split_digits()
SAMPLES = read_tensors(DIGITS.train_stream[0].dataset)[0]
CASES = [
    (GLN, models.HalfspaceGating, {"n_hyperplanes": 4}),
    (ProtoGLN, models.PrototypeGating, {"n_prototypes": 8, "prototypes": SAMPLES}),
    (GrowPGLN, models.GrowingGating, {"threshold": 2.0, "dropout": 0.25}),
]


@pytest.mark.parametrize(("kind", "gating", "own"), CASES)
def test_a_strategy_is_its_bare_network(kind, gating, own):
    options = SMALL | {"n_classes": 3, "standardize": "global", "statistics_from": SAMPLES}
    strategy = kind(**own, **options, shuffle=False, train_mb_size=100, evaluator=silent())
    network = models.GatedLinearNetwork(gating(**own), **options)
    for experience in DIGITS.train_stream:
        strategy.train(experience)
        network.learn(*read_tensors(experience.dataset))
    x, y = read_tensors(DIGITS.test_stream[4].dataset)
    expected = (network(x).argmax(1) == y).double().mean().item()
    assert stream_accuracy(strategy, DIGITS.test_stream[4]) == pytest.approx(expected)
    assert_same(strategy.model, network)


@pytest.mark.parametrize("kind", [GLN, ProtoGLN, GrowPGLN])
def test_the_seed_fixes_the_result_whatever_the_batch_size(kind):
    def train(global_seed, **options):
        torch.manual_seed(global_seed)
        strategy = kind(**SMALL | options, train_epochs=2, evaluator=silent())
        strategy.train(DIGITS.train_stream[:2], eval_streams=[DIGITS.test_stream])
        return strategy.model

    model = train(1)
    assert_same(model, train(2, train_mb_size=37, eval_every=3, peval_mode="iteration"))
    assert differ(model, train(1, shuffle=False))


def test_adaptive_learns_classes_within_its_budget():
    benchmark = split_digits("class")
    strategy = AdaptivePGLN("8MiB", seed=0, evaluator=silent())
    strategy.train(benchmark.train_stream)
    assert stream_accuracy(strategy, benchmark.test_stream) > 0.9
    assert strategy.model.nbytes <= 8 * 2**20


def test_features_run_in_front():
    backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 16), torch.nn.Dropout())
    strategy = GLN(**SMALL, features=backbone, shuffle=False, evaluator=silent())
    strategy.train(DIGITS.train_stream[0])
    x, y = read_tensors(DIGITS.train_stream[0].dataset)
    network = models.GatedLinearNetwork(models.HalfspaceGating(), **SMALL, features=backbone)
    network.learn(x, y)
    assert_same(strategy.model, network)


class SizeAtEvaluation(SupervisedPlugin):
    def before_eval(self, strategy, **kwargs):
        self.n_regions = strategy.model.n_regions


def test_pruning_follows_each_experience_and_precedes_its_evaluation():
    options = SMALL | {"threshold": 1.5, "evaluator": silent}
    size = SizeAtEvaluation()
    pruned, by_hand = (
        GrowPGLN(prune=True, eval_every=1, plugins=[size], **options),
        GrowPGLN(**options),
    )
    for experience in DIGITS.train_stream[:2]:
        pruned.train(experience)
        by_hand.train(experience)
        assert by_hand.model.prune() > 0
        assert size.n_regions == by_hand.model.n_regions
    assert_same(pruned.model, by_hand.model)


def test_an_online_stream_is_pruned_at_task_boundaries_only():
    tasks = DIGITS.train_stream[:2]
    size = len(tasks[0].dataset) // 10
    assert len(tasks[0].dataset) % size == 0, "Avalanche misses the boundary only in this case"
    options = SMALL | {"threshold": 1.5, "prune": True, "shuffle": False, "evaluator": silent}
    whole, online, blind = (GrowPGLN(**options) for _ in range(3))
    whole.train(tasks)
    online.train(split_online_stream(tasks, size, shuffle=False, access_task_boundaries=True))
    assert_same(online.model, whole.model)
    with pytest.warns(UserWarning, match="hides its task boundaries"):
        blind.train(split_online_stream(tasks, size, shuffle=False))
    assert blind.model.n_regions > whole.model.n_regions


@pytest.mark.filterwarnings("error")
def test_a_methods_own_arguments_may_be_positional_and_no_others():
    assert GLN(3, evaluator=None).model.gating.n_hyperplanes == 3
    with pytest.raises(TypeError, match="positional"):
        GLN(3, 10)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"treshold": 1}, TypeError, "GrowPGLN.*'treshold'"),
        ({"optimizer": None}, TypeError, "GrowPGLN.*'optimizer'"),
        ({"train_mb_size": 0}, ValueError, "train_mb_size"),
        ({"train_epochs": 1.5}, ValueError, "train_epochs"),
        ({"peval_mode": "step"}, ValueError, "peval_mode"),
        ({"prune": "no"}, ValueError, "prune"),
        ({"dropout": 1}, ValueError, "dropout"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        GrowPGLN(**options)
