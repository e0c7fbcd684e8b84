"""The benchmark's own baselines stand in for Avalanche's, so they are held to them."""

import runpy
from pathlib import Path

import pytest
import torch
from avalanche.training.plugins import EWCPlugin

from avalanche_gln.strategies._synaptic_intelligence import SIPlugin
from tests.strategies.gradient_cases import assert_same_weights, digits, make_strategy

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")

BASELINES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/isyana_baselines.py"))


def trained(head, plugins, n_experiences):
    strategy = make_strategy(head, plugins)
    strategy.train(digits("task").train_stream[:n_experiences], pin_memory=False)
    return strategy


@pytest.mark.parametrize(("head", "strength"), [("single", 4), ("shared pass", 100)])
@pytest.mark.parametrize("online", [False, True])
def test_merged_ewc_is_avalanches_ewc(head, strength, online):
    theirs = EWCPlugin(strength, "online", 1.0) if online else EWCPlugin(strength)
    merged, expected, weaker = (
        trained(head, [plugin], 4)
        for plugin in (
            BASELINES["MergedEWC"](strength, online),
            theirs,
            BASELINES["MergedEWC"](strength / 2, online),
        )
    )
    assert_same_weights(merged, expected, 1e-5)
    with pytest.raises(AssertionError):
        assert_same_weights(weaker, expected, 1e-5)


def test_si_has_avalanches_importances_before_its_cap():
    ours, theirs = BASELINES["SynapticIntelligence"](1, 0.1), SIPlugin(1, eps=0.1)
    for plugin in (ours, theirs):
        trained("single", [plugin], 1)
    for name, importance in ours.importances.items():
        expected = -theirs.syn_data["cum_trajectory"][name].data
        torch.testing.assert_close(importance.flatten(), expected, atol=1e-7, rtol=1e-3)
