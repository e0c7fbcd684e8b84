"""A memory limit or Ctrl-C leaves exactly the model of the samples taken so far."""

import signal
import tracemalloc

import pytest
import torch

from avalanche_gln.models import (
    GatedLinearNetwork,
    GrowingGating,
    HalfspaceGating,
    MemoryLimitError,
    PrototypeGating,
)
from avalanche_gln.models._kernels import launch
from avalanche_gln.models._runtime import budget, engine
from tests.models.cases import EVERY_GATING, assert_same_state, blobs, build, trained


def assert_is_a_prefix(network, name, x, y):
    taken, expected = network.n_samples_seen, build(name, network.n_classes)
    assert 0 < taken < len(x)
    expected.learn(x[:taken], y[:taken])
    assert_same_state(network, expected)
    assert torch.equal(network(x), expected(x))


@pytest.mark.parametrize("n_classes", [3, None])
@pytest.mark.parametrize("name", ["halfspace", "data prototypes", "growing", "growing auto"])
def test_growth_stops_at_the_limit(name, n_classes):
    x, y = blobs(300)
    limit = int(0.9 * trained(name, 300, n_classes=n_classes).nbytes)
    taken = set()
    for size in (300, 7):
        network = build(name, n_classes, max_memory=limit)
        with pytest.raises(MemoryLimitError, match=r"stopped after \d+ samples.*max_memory"):
            list(map(network.learn, x.split(size), y.split(size)))
        assert network.nbytes <= limit
        assert_is_a_prefix(network, name, x, y)
        taken.add(network.n_samples_seen)
    assert len(taken) == 1


def test_pruning_makes_room_again():
    x, y = blobs(300)
    network = build("growing", max_memory=trained("growing", 100).nbytes)
    with pytest.raises(MemoryLimitError, match="prune"):
        network.learn(x, y)
    taken = network.n_samples_seen
    network.prune(5)
    network.learn(x[taken : taken + 3], y[taken : taken + 3])
    assert network.n_samples_seen == taken + 3


@pytest.mark.parametrize(
    ("gating", "n_classes"),
    [(HalfspaceGating(30), 10), (PrototypeGating(10**8), 10), (HalfspaceGating(12), 2**20)],
)
def test_an_impossible_configuration_allocates_nothing(gating, n_classes):
    network = GatedLinearNetwork(gating, n_classes)
    tracemalloc.start()
    with pytest.raises(MemoryLimitError, match=r"available memory.*fewer"):
        network.learn(*blobs(2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29
    assert network.n_samples_seen == network.nbytes == 0


def test_the_default_limit_follows_the_available_memory(monkeypatch):
    network = GatedLinearNetwork(GrowingGating(1.0), layers=(20, 1))
    monkeypatch.setattr(budget, "available_bytes", lambda device: 200_000)
    with pytest.raises(MemoryLimitError):
        network.learn(*blobs(1000))
    assert 50_000 < network.nbytes <= 200_000


@pytest.mark.parametrize("name", EVERY_GATING)
@pytest.mark.parametrize("moment", [9, 14, 21])
def test_ctrl_c_in_the_middle_of_a_step(name, moment, monkeypatch):
    x, y = blobs(400)
    network, calls, threads = build(name), iter(range(10**6)), torch.get_num_threads()

    def interrupt_once():  # Every parallel kernel asks for the number of threads.
        if next(calls) == moment:
            signal.raise_signal(signal.SIGINT)
        return threads

    monkeypatch.setattr(engine, "_MOST_SAMPLES", 32)
    monkeypatch.setattr(launch.torch, "get_num_threads", interrupt_once)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            network.learn(x, y)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_is_a_prefix(network, name, x, y)


def test_raising_the_limit_goes_on_as_if_there_had_been_none():
    x, y = blobs(300)
    network = build("growing", max_memory=trained("growing", 100).nbytes)
    with pytest.raises(MemoryLimitError):
        network.learn(x, y)
    network.max_memory = "1GiB"
    network.learn(x[network.n_samples_seen :], y[network.n_samples_seen :])
    assert_same_state(network, trained("growing", 300))
