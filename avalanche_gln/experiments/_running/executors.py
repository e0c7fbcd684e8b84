"""Carrying out jobs on local processes or a Dask cluster. Each yields runs as they finish."""

import pickle
import signal
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from avalanche_gln.experiments._measurements import Run
from avalanche_gln.experiments._names import ConfigurationError
from avalanche_gln.experiments._running.job import Job, execute

_IGNORE_INTERRUPT = (signal.SIGINT, signal.SIG_IGN)


def on_processes(jobs: Sequence[Job], n_processes: int) -> Generator[Run, None, None]:
    """Each process is a pool of its own, because a pool dies with any one of its workers."""
    # Unlike the standard library's, these workers take lambdas and do not rerun the user's script.
    from joblib.externals.loky import ProcessPoolExecutor

    waiting, pools = list(reversed(jobs)), []
    running: dict[Future[Run], tuple[Job, Any]] = {}

    def start(pool: Any = None) -> None:
        if pool is None:
            # Ctrl-C reaches every process of the terminal; this one stops the others.
            pool = ProcessPoolExecutor(1, initializer=signal.signal, initargs=_IGNORE_INTERRUPT)
            pools.append(pool)
        job = waiting.pop()
        running[pool.submit(execute, job)] = job, pool

    try:
        for _ in range(min(n_processes, len(jobs))):
            start()
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                error = future.exception()
                yield future.result() if error is None else _lost(job, error)
                if waiting:
                    start(pool if error is None else None)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the Dask scheduler at ``address``."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ConfigurationError(
            "A scheduler needs Dask: in a clone of this project, run pip install '.[dask]'."
        ) from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise ConfigurationError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            warnings.warn(f"The cluster at {address} has no workers yet: waiting.", stacklevel=2)
        yield client


def on_cluster(jobs: Sequence[Job], client: Any) -> Generator[Run, None, None]:
    """Results come back over the connection. Dask gives a dead worker's job to another."""
    import cloudpickle
    from distributed import as_completed

    # A local function travels by value and the job as bytes, so the scheduler
    # needs neither this package nor the user's code.
    def run_packed(packed: bytes) -> Any:
        return pickle.loads(packed)()

    futures = {
        client.submit(run_packed, cloudpickle.dumps(partial(execute, job)), pure=False): job
        for job in jobs
    }
    try:
        for future in as_completed(futures, loop=client.loop):
            try:
                run = future.result()
            except Exception as error:
                run = _lost(futures[future], error)
            yield run
    finally:
        client.cancel(list(futures))


def _lost(job: Job, error: BaseException) -> Run:
    reason = " ".join(str(error).split())
    return Run(job.seed, job.key, error=f"{type(error).__name__}: {reason}")
