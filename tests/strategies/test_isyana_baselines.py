"""The baselines that differ from Avalanche's plugins are held to those, or to a plain loop."""

import pytest
import torch
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin, EWCPlugin
from torch import nn
from torch.nn.functional import cross_entropy

from avalanche_gln.strategies import MergedEWCPlugin, SIPlugin
from avalanche_gln.streams import from_tensors
from tests.strategies.gradient_cases import assert_same_weights, digits, make_strategy

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")


@pytest.mark.parametrize(
    ("head", "scenario", "strength"),
    [("single", "task", 4), ("shared pass", "task", 100), ("incremental", "class", 1)],
)
def test_merged_ewc_is_avalanches_ewc(head, scenario, strength):
    def trained(plugin):
        strategy = make_strategy(head, [plugin])
        strategy.train(digits(scenario).train_stream[:4], pin_memory=False)
        return strategy

    expected = trained(EWCPlugin(strength))
    assert_same_weights(trained(MergedEWCPlugin(strength)), expected, 1e-5)
    for other in (MergedEWCPlugin(strength / 2), EWCPlugin(strength, "online", 1.0)):
        with pytest.raises(AssertionError):
            assert_same_weights(trained(other), expected, 1e-5)


def test_si_without_a_cap_is_the_papers_algorithm():
    torch.manual_seed(0)
    pairs = [(torch.randn(12, 4), torch.arange(12) % 3) for _ in range(3)]
    first = torch.randn(3, 4)

    def trained(plugin):
        model = nn.Linear(4, 3, bias=False)
        model.weight.data.copy_(first)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        loop = {"train_mb_size": 12, "train_epochs": 4, "evaluator": EvaluationPlugin()}
        strategy = Naive(model=model, optimizer=optimizer, plugins=[plugin], **loop)
        strategy.train(from_tensors(pairs, pairs).train_stream)
        return model.weight.detach()

    weight, importance = first, 0
    for x, y in pairs:
        start, path = weight, 0
        for _ in range(4):
            live = weight.clone().requires_grad_()
            penalty = 5 * (importance * (live - start) ** 2).sum()
            (gradient,) = torch.autograd.grad(cross_entropy(x @ live.T, y) + penalty, live)
            weight, path = weight - 0.1 * gradient, path + 0.1 * gradient**2
        importance = importance + path / ((weight - start) ** 2 + 0.1)
    torch.testing.assert_close(trained(SIPlugin(10, 0.1, max_importance=None)), weight)
    for other in (SIPlugin(10, 0.1), SIPlugin(0, 0.1, max_importance=None)):
        assert (trained(other) - weight).abs().max() > 1e-3
