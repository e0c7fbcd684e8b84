import socket
from types import SimpleNamespace

import pytest
import torch

from avalanche_gln.lightning import ClassParallelStrategy, GLNModule, fit_stream
from tests.adapters import assert_same, run_python
from tests.lightning import two_devices
from tests.lightning.parts import every_step, growing, options, trainer


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("devices"), growing()
    matrix = fit_stream(module, two_devices.data(), **options(every_step(folder / "one")))
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    network = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback}
    result = run_python(two_devices.__file__, folder, env=network)
    assert result.returncode == 0, result.stderr
    ranks = [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]
    return SimpleNamespace(folder=folder, module=module, matrix=matrix.compute(), ranks=ranks)


def test_two_processes_share_the_network_that_one_would_learn(runs):
    assert_same(GLNModule.load_from_checkpoint(runs.folder / "two" / "step=10.ckpt"), runs.module)
    shares = [rank["share"] for rank in runs.ranks]
    assert min(shares) > 0
    assert sum(shares) == runs.module.network.n_regions
    for rank in runs.ranks:
        assert_same(rank["matrix"], runs.matrix)


def test_two_processes_resume_and_test_the_checkpoint_of_one(runs):
    assert_same(runs.ranks[0]["resumed"], runs.module.network)
    assert runs.ranks[1]["test_acc"] == pytest.approx(runs.matrix["acc"].item())


def test_an_ordinary_loader_is_not_split_between_processes(runs):
    module = growing()
    trainer().fit(module, two_devices.shuffled(seed=0))
    assert_same(runs.ranks[0]["from_loader"], module.network)


def test_what_would_diverge_is_refused(runs):
    for rank in runs.ranks:
        assert "ClassParallelStrategy()" in rank["ddp"]
        assert "would drift apart" in rank["isyana"]
        assert "needs a GLNModule" in rank["not_gated"]
    with pytest.raises(ValueError, match="cannot spawn or fork"):
        ClassParallelStrategy(start_method="spawn")
