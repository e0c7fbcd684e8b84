"""Compiling kernels and running them on as many threads as PyTorch uses."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import numba
import torch

from avalanche_gln._common.compiling import compiled

#: Below about this many multiplications, waking a thread costs more than it saves.
_WORTH_A_THREAD = 3_000_000
_SLICES_PER_THREAD = 8
#: Without reference counting (_nrt) a row view is free; with it, threads fight over the count.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function`` on first use, and cache the machine code on disk."""
    return compiled(function, nogil=True, **_OPTIONS)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function`` into the kernels that call it."""
    return numba.jit(forceinline=True, **_OPTIONS)(function)


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="avalanche-gln")


# Plain threads, unlike OpenMP's, can simply be started again in a forked data loader worker.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def in_parallel(
    job: Callable[..., Any],
    n_items: int,
    cost: int,
    *arguments: Any,
    scratch: Callable[[], tuple[Any, ...]] = tuple,
) -> None:
    """Call ``job(start, stop, *arguments, *scratch())`` on slices that cover ``range(n_items)``.

    ``cost`` is roughly the number of multiplications in the whole job. Each thread makes its own
    ``scratch``, once.
    """
    n_threads = min(torch.get_num_threads(), n_items)
    if n_threads <= 1 or cost < _WORTH_A_THREAD:
        job(0, n_items, *arguments, *scratch())
        return

    step = -(-n_items // (n_threads * _SLICES_PER_THREAD))
    starts = iter(range(0, n_items, step))

    def work() -> None:
        own = scratch()
        for start in starts:
            job(start, min(start + step, n_items), *arguments, *own)

    helpers = _helpers(torch.get_num_threads() - 1)
    futures = [helpers.submit(work) for _ in range(n_threads - 1)]
    try:
        work()
    finally:
        wait(futures)
    for future in futures:
        future.result()
