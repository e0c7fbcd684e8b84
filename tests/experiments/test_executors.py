import os
import socket
from dataclasses import replace
from functools import partial

import psutil
import pytest

from avalanche_gln import experiments
from avalanche_gln.experiments import ConfigurationError, Method
from avalanche_gln.experiments._running import job as _job
from tests.experiments import own

OWN = "tests.experiments.own:method"
OTHERS = ["growpgln", "replay(epochs=1)", Method(lambda context: own.method(context), label="own")]
compare = partial(experiments.compare, seeds=[0, 1], progress=False)
pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def serial():
    return [own.measurements(row) for row in compare([OWN, *OTHERS]).methods]


def test_local_processes_give_the_serial_results_and_outlive_a_crash(serial, tmp_path):
    struck = tmp_path / "struck"
    result = compare([*OTHERS, Method(OWN, mishap="kill", once=str(struck))], jobs=2)
    *others, killed = map(own.measurements, result.methods)
    assert others == serial[1:]
    assert killed[0] == serial[0][0]
    assert "SIGKILL" in killed[1][0]
    assert int(struck.read_text()) != os.getpid()
    children = [" ".join(child.cmdline()) for child in psutil.Process().children()]
    assert not any("LokyProcess" in child for child in children)


def test_a_cluster_gives_the_serial_results_although_a_worker_is_killed(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    struck = tmp_path / "struck"
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path / "workers",
        memory_limit=0,
    ) as cluster:
        workers = [nanny.pid for nanny in cluster.workers.values()]
        methods = [Method(OWN, mishap="kill", once=str(struck)), *OTHERS]
        result = compare(methods, scheduler=cluster.scheduler_address, out=tmp_path / "out")
    assert int(struck.read_text()) in workers
    assert [own.measurements(row) for row in result.methods] == serial
    assert len(list((tmp_path / "out" / "runs").iterdir())) == 8


def test_a_scheduler_that_does_not_answer_is_named():
    pytest.importorskip("distributed")
    import dask

    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ConfigurationError, match="Cannot reach"):
            compare("naive", scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize(
    ("change", "cause"), [({"data": "0"}, "other data"), ({"versions": {"torch": "0"}}, "torch 0")]
)
def test_a_worker_with_other_data_or_libraries_refuses_the_job(change, cause, monkeypatch):
    execute = _job.execute
    monkeypatch.setattr(
        _job, "execute", lambda job, *_: replace(execute(replace(job, **change)), key=job.key)
    )
    assert cause in compare("naive", seeds=[0])["naive"].runs[0].error
