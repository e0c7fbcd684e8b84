import copy

import pytest
import torch
from avalanche.training.plugins import ReplayPlugin
from torch import nn

from avalanche_gln.strategies import ISYANAPlugin, XdGPlugin
from tests.isyana.helpers import is_clean
from tests.strategies.gradient_cases import assert_same_weights, digits, make_strategy

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")


def active_in_evaluation(strategy, task):
    """The neurons of the last hidden layer that reach the classifier. A sigmoid is never 0."""
    seen = []
    with strategy.model.classifier.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        strategy.eval(digits("task").test_stream[task], pin_memory=False)
    return (seen[-1] != 0).any(dim=0).flatten()


@pytest.mark.parametrize("head", ["single", "multi"])
def test_a_task_trains_and_uses_its_own_neurons_only(head):
    strategy, gates = make_strategy(head, [XdGPlugin(0.7)]), []
    for task in range(3):
        gates.append(active_in_evaluation(strategy, task))
        before = strategy.model.features[3].weight.clone()
        strategy.train(digits("task").train_stream[task], pin_memory=False)
        assert torch.equal((strategy.model.features[3].weight != before).any(dim=1), gates[-1])
    assert [int(gate.sum()) for gate in gates] == [3, 3, 3]
    assert len({tuple(gate.tolist()) for gate in gates}) == 3
    assert torch.equal(active_in_evaluation(strategy, 0), gates[0])
    assert is_clean(strategy.model)


def test_the_seed_fixes_the_gates_and_one_neuron_always_stays():
    def gates(*arguments, seed=0):
        return active_in_evaluation(make_strategy("single", [XdGPlugin(*arguments, seed=seed)]), 1)

    assert torch.equal(gates(seed=1), gates(seed=1))
    assert not torch.equal(gates(seed=1), gates(seed=2))
    assert gates(0.999).sum() == 1


def test_replayed_samples_keep_their_own_tasks_gates():
    runs = []
    for head in ("multi", "shared pass"):
        runs.append(make_strategy(head, [XdGPlugin(0.5), ReplayPlugin(40)]))
        runs[-1].train(digits("task").train_stream[0], pin_memory=False)
        before = runs[-1].model.features[3].weight.clone()
        runs[-1].train(digits("task").train_stream[1], pin_memory=False)
    assert_same_weights(*runs, 1e-5)
    either = active_in_evaluation(runs[1], 0) | active_in_evaluation(runs[1], 1)
    assert torch.equal((runs[1].model.features[3].weight != before).any(dim=1), either)


def test_channels_are_gated_after_their_norm_which_the_survey_leaves_alone():
    strategy = make_strategy("single", [XdGPlugin(0.5)])
    strategy.model.features = nn.Sequential(
        nn.Conv2d(1, 10, 8), norm := nn.BatchNorm2d(10), nn.Sigmoid(), nn.Flatten()
    )
    strategy.train(digits("task").train_stream[0], pin_memory=False)
    assert norm.num_batches_tracked == strategy.clock.train_iterations
    assert norm.running_mean.all()
    assert active_in_evaluation(strategy, 0).sum() == 5


@pytest.mark.parametrize(
    "activate",
    [
        lambda h: (h.sigmoid_(), nn.functional.dropout(h, 0.0))[1],  # In place, not reassigned.
        lambda h: torch.maximum(h, torch.full_like(h, 0.1)),
        lambda h: h.square() + h * h,  # Unknown, and used more than once.
    ],
)
def test_gates_hold_however_the_model_activates(activate):
    strategy = make_strategy("single", [XdGPlugin(0.7)])
    strategy.model.features[4].forward = activate
    strategy.train(digits("task").train_stream[0], pin_memory=False)
    assert active_in_evaluation(strategy, 0).sum() == 3


def test_it_combines_with_isyana_in_either_order():
    plugins, runs = [XdGPlugin(0.5), ISYANAPlugin()], []
    for order in (1, -1):
        runs.append(make_strategy("multi", copy.deepcopy(plugins)[::order]))
        runs[-1].train(digits("task").train_stream[:2], pin_memory=False)
        assert is_clean(runs[-1].model)
    assert_same_weights(*runs)


def test_a_stream_without_task_labels_warns():
    with pytest.warns(UserWarning, match="gates by task label"):
        make_strategy("single", [XdGPlugin()]).train(digits().train_stream[:2], pin_memory=False)


@pytest.mark.parametrize("arguments", [{"gated_fraction": 1}, {"gated_fraction": -1}, {"seed": ""}])
def test_senseless_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        XdGPlugin(**arguments)
