"""The digits, and Avalanche's own strategies on our streams."""

import pytest
import torch
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.evaluation.metrics import class_accuracy_metrics
from avalanche.models import IncrementalClassifier, MTSimpleMLP, SimpleMLP
from avalanche.training import AGEM, EWC, Cumulative, LwF, Replay
from avalanche.training.determinism.rng_manager import RNGManager
from sklearn.datasets import load_digits

from avalanche_gln._reading.dataset import MemoryDataset
from avalanche_gln.streams import read_tensors, split_digits
from tests.adapters import assert_same, silent

pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated function")


def test_every_digit_is_served_once_with_its_label():
    digits = load_digits()
    by_class, by_parity = split_digits("class"), split_digits()
    served = []
    for stream in ("train", "test"):
        for number, experience in enumerate(by_class.streams[stream]):
            x, y = read_tensors(experience.dataset)
            assert experience.classes_in_this_experience == [2 * number, 2 * number + 1]
            assert torch.equal(read_tensors(by_parity.streams[stream][number].dataset)[1], y % 2)
            served += zip((16 * x).flatten(1).tolist(), y.tolist(), strict=True)
    assert sorted(served) == sorted(zip(digits.data.tolist(), digits.target.tolist(), strict=True))


@pytest.mark.parametrize(
    ("kind", "options", "scenario", "model"),
    [
        (LwF, {"alpha": 1, "temperature": 2}, "task", lambda: MTSimpleMLP(64, 16)),
        (Replay, {"mem_size": 50}, "task", lambda: MTSimpleMLP(64, 16)),
        (Cumulative, {}, "domain", lambda: SimpleMLP(2, 64, 16)),
        (EWC, {"ewc_lambda": 1}, "domain", lambda: SimpleMLP(2, 64, 16)),
        (
            AGEM,
            {"patterns_per_exp": 20},
            "class",
            lambda: torch.nn.Sequential(torch.nn.Flatten(), IncrementalClassifier(64)),
        ),
    ],
)
def test_avalanche_learns_the_same_with_and_without_the_direct_read(
    kind, options, scenario, model, monkeypatch
):
    def run():
        RNGManager.set_random_seeds(0)
        benchmark, network = split_digits(scenario), model()
        strategy = kind(
            model=network,
            optimizer=torch.optim.SGD(network.parameters(), lr=0.2),
            criterion=torch.nn.CrossEntropyLoss(),
            train_mb_size=16,
            eval_mb_size=128,
            evaluator=silent(class_accuracy_metrics(stream=True)),
            **options,
        )
        strategy.train(benchmark.train_stream[:2])
        return network, strategy.eval(benchmark.test_stream[1])

    direct, results = run()
    monkeypatch.setattr(MemoryDataset, "__getitem__", AvalancheDataset.__getitem__)
    monkeypatch.delattr(MemoryDataset, "__getitems__")
    assert_same(direct, run()[0])
    per_class = [value for name, value in results.items() if "ClassAcc" in name]
    assert len(per_class) == 2
    assert sum(per_class) / 2 > 0.7
