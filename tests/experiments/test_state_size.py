from types import SimpleNamespace

import numpy as np
import pytest
import torch

from avalanche_gln.experiments import compare, state_bytes
from avalanche_gln.models import GatedLinearNetwork, GrowingGating
from tests.experiments import own

WEIGHTS = 4 * (8 * 5 + 5 + 5 * 2 + 2)
#: Those, with a mean and a deviation for each input.
NETWORK = WEIGHTS + 4 * 2 * 8
SAMPLE = 4 * 8 + 8


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("naive(hidden=[5])", NETWORK),
        ("naive(hidden=[5], optimizer=adam)", NETWORK + 2 * WEIGHTS + 4 * 4),
        ("lwf(hidden=[5])", 2 * NETWORK),
        # Replay's reservoir holds on to the float32 key that it drew for every sample.
        ("replay(hidden=[5], mem_size=20)", NETWORK + 20 * SAMPLE + 66 * 4),
        ("replay(hidden=[5], mem_size=9999)", NETWORK + 66 * SAMPLE + 66 * 4),
        ("agem(hidden=[5], mem_size=20)", NETWORK + WEIGHTS + 20 * SAMPLE),
        ("cumulative(hidden=[5])", NETWORK + 66 * SAMPLE),
        ("slda", 4 * (2 * 8 * 8 + 2 * 8 + 2)),
    ],
)
def test_agrees_with_a_count_by_hand(method, expected):
    (row,) = compare(method, own.blobs, seeds=[0], progress=False).methods
    assert row.mean("bytes") == expected + 4  # The strategy's last loss.


def test_shared_memory_counts_once_and_cycles_end():
    array = np.zeros(100, np.float32)
    holder = SimpleNamespace(parts={"a": [array, array[:3]], "b": torch.from_numpy(array)[50:]})
    holder.itself = holder
    assert state_bytes(holder) == 400


def test_a_gated_network_counts_as_it_reports():
    network = GatedLinearNetwork(GrowingGating(), layers=(4, 1), seed=0)
    network.learn(torch.eye(8), torch.arange(8) % 2)
    assert state_bytes([network, network]) == network.nbytes > 0


def test_a_backbone_counts_inside_a_gated_network_as_inside_any_model():
    backbone = torch.nn.Linear(8, 4)
    network = GatedLinearNetwork(GrowingGating(), layers=(4, 1), features=backbone, seed=0)
    network.learn(torch.eye(8), torch.arange(8) % 2)
    assert state_bytes(network) - network.nbytes == state_bytes(backbone) == 4 * 9 * 4
