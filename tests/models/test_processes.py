"""The network in forked workers, on other processors, and shared out over ranks."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from avalanche_gln.models import GatedLinearNetwork, MemoryLimitError
from avalanche_gln.models._kernels import launch
from tests.models.cases import GATINGS, assert_same_state, blobs, build, learn_in_batches, trained

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_threads_survive_a_fork(monkeypatch):
    monkeypatch.setattr(launch, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    network, x = trained("growing"), blobs(200)[0]
    expected = network(x).numpy()

    def predict():
        os._exit(0 if (network(x).numpy() == expected).all() else 1)

    child = multiprocessing.get_context("fork").Process(target=predict, daemon=True)
    child.start()
    child.join(300)
    assert child.exitcode == 0


def test_a_processor_without_wide_vectors_learns_the_same(tmp_path):
    script = (
        "import sys; from tests.models.cases import trained\n"
        "trained('growing', 300).save(sys.argv[1])"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-c", script, tmp_path / "net.pt"]
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    theirs = GatedLinearNetwork.load(tmp_path / "net.pt").state_dict()
    torch.testing.assert_close(theirs, trained("growing", 300).state_dict(), atol=1e-4, rtol=1e-4)


def act_as_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    x, y = blobs(150)
    y[:20] = 2  # Rank 1 starts without a class.
    for name in GATINGS:
        for n_classes in (3, None):
            network, alone = (
                build(name, n_classes, seed=3 + rank).distribute(),
                build(name, n_classes),
            )
            for ours, theirs in zip(
                *(learn_in_batches(n, x, y, 16) for n in (network, alone)), strict=True
            ):
                assert torch.equal(ours, theirs)
            assert torch.equal(network(x), alone(x))
            assert network.nbytes < alone.nbytes
            whole = network.gather_state_dict()
            assert (whole is None) == (rank == 1)
            if rank == 0:
                assert_same_state(whole, alone)
            assert_same_state(alone.distribute(), network)
    with pytest.raises(ValueError, match="share"):
        build("custom", None).load_state_dict(network.state_dict())
    with pytest.raises(ValueError, match="different batches"):
        network.learn(x + rank, y)
    with pytest.raises(ValueError, match="different settings"):
        build("growing", lr=0.1 + rank).distribute()
    with pytest.raises(ValueError, match="AdaptiveGating cannot be distributed"):
        build("adaptive").distribute()

    # Too large for one process, but not for two; and when one rank is full, both stop together.
    limit = int(0.85 * trained("growing", 150).nbytes)
    network = build("growing", max_memory=limit).distribute()
    network.learn(*blobs(150))
    with pytest.raises(MemoryLimitError):
        network.learn(*blobs(2000, seed=1))
    assert network(x).isfinite().all()
    dist.destroy_process_group()


def test_two_ranks_train_the_model_that_one_process_does(tmp_path):
    script = (
        "import sys; from tests.models.test_processes import act_as_rank\n"
        "act_as_rank(int(sys.argv[1]), sys.argv[2])"
    )
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    commands = [[sys.executable, "-c", script, rank, tmp_path] for rank in "01"]
    ranks = [subprocess.Popen(command, cwd=ROOT, env=env) for command in commands]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
