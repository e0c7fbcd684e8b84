"""What runs where. The ``meta`` device, which holds shapes and no numbers, stands in for a GPU."""

import io
import pickle
import sys

import pytest
import torch
from torch import nn

from avalanche_gln.models import GatedLinearNetwork
from avalanche_gln.models._data import devices
from avalanche_gln.models._runtime import budget
from tests.models.cases import CLOSED_FORM, EVERY_GATING, assert_same_state, blobs, build, trained

#: A device that no machine has.
ABSENT = torch.device("cuda", 99)


class Backbone(nn.Module):
    """Follows the model with a buffer, but keeps its numbers where they can be read."""

    def __init__(self):
        super().__init__()
        self.register_buffer("marker", torch.zeros(1), persistent=False)

    def forward(self, x):
        return 2 * x


@pytest.mark.filterwarnings("ignore:threshold")
@pytest.mark.parametrize("name", EVERY_GATING)
def test_auto_moves_the_backbone_and_the_logits_and_leaves_the_network_alone(name):
    network, plain = trained(name, features=Backbone()), trained(name, features=Backbone())
    engine = network._engine
    network.to("meta")
    assert network._engine is engine
    assert network.features.marker.is_meta
    x, y = blobs(seed=1)
    assert network.learn(x, y).is_meta
    assert network(x).is_meta
    plain.learn(x, y)
    assert_same_state(network, plain)


@pytest.mark.parametrize("name", EVERY_GATING)
def test_auto_learns_the_same_bits_on_any_device_and_within_the_hosts_memory(name, monkeypatch):
    asked = []
    monkeypatch.setattr(budget, "available_bytes", lambda device: asked.append(device) or 2**30)
    network = build(name).to("meta")
    network.learn(*blobs())
    assert_same_state(network, trained(name))
    assert set(asked) <= {torch.device("cpu")}


def test_the_pytorch_path_does_follow_the_network():
    network = trained("halfspace", backend="torch").to("meta")
    assert all(rows.values.is_meta for rows in network._engine.learner.regions.weights)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("device", [ABSENT, torch.device("xla"), torch.device("hpu")], ids=str)
def test_a_pickle_from_a_device_that_is_not_here_loads_onto_the_cpu(device, backend):
    network = trained("growing", backend=backend)
    x = blobs(seed=1)[0]
    expected, network._device = network(x), device
    assert torch.equal(pickle.loads(pickle.dumps(network))(x), expected)


def test_a_pickle_returns_to_its_device_unless_its_backbone_was_mapped_away():
    x = blobs()[0]
    assert pickle.loads(pickle.dumps(trained("halfspace").to("meta")))(x).is_meta
    network = trained("halfspace", features=nn.Linear(21, 21))
    expected, network._device = network(x), torch.device("meta")
    torch.save(network, file := io.BytesIO())
    file.seek(0)
    assert torch.equal(torch.load(file, "cpu", weights_only=False)(x), expected)


@pytest.mark.parametrize("cause", ["needs a CUDA device", r"avalanche-gln\[triton\]"])
def test_where_triton_cannot_run_the_network_says_why_and_keeps_its_state(
    cause, monkeypatch, tmp_path
):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    if "CUDA" in cause:
        pytest.importorskip("triton")
    else:
        monkeypatch.setitem(sys.modules, "triton", None)
    x, y = blobs()
    with pytest.raises(RuntimeError, match=cause):
        build("halfspace", backend="triton").learn(x, y)

    network = trained("halfspace")
    network.backend = "triton"
    network.save(tmp_path / "network.pt")
    network = GatedLinearNetwork.load(tmp_path / "network.pt")
    for call in (lambda: network(x), lambda: network.learn(x, y)):
        with pytest.raises(RuntimeError, match=cause):
            call()
    network.backend = "auto"
    assert_same_state(network, trained("halfspace"))
    assert torch.equal(network(x), trained("halfspace")(x))


def test_a_backend_that_does_not_suit_is_refused():
    with pytest.raises(ValueError, match="no kernels for AdaptiveGating"):
        build("adaptive", backend="triton")
    network = trained("adaptive")
    for name, message in (("triton", "no kernels"), ("cuda", "backend must be")):
        with pytest.raises(ValueError, match=message):
            network.backend = name
    assert network.backend == "auto"


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_float64_sums_stay_on_the_cpu_when_the_device_has_no_such_type(name, monkeypatch):
    assert devices.for_float64(torch.device("mps", 0)) == torch.device("cpu")
    monkeypatch.setattr(devices, "_WITHOUT_FLOAT64", ("meta",))
    model, plain = build(name, features=Backbone()).to("meta"), build(name, features=Backbone())
    x, y = blobs()
    assert model.features.marker.is_meta
    assert model(x).is_meta
    assert model.learn(x, y).is_meta
    assert model.float()(x).is_meta
    plain.learn(x, y)
    assert_same_state(model, plain)
    model._elsewhere = ABSENT
    assert torch.equal(pickle.loads(pickle.dumps(model))(x), plain(x))


def test_a_closed_form_leaves_no_solved_weights_behind_on_its_old_device():
    model = trained("ncm")
    model(blobs()[0])
    assert model.to("meta")._weights is None
