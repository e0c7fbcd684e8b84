"""Giving a run the same global state wherever, and after whatever, it executes."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# Generators and thread counts belong to the process, and a Dask worker may have many threads.
_LOCK = threading.RLock()


@contextmanager
def isolated(seed: int, threads: int | None = None) -> Iterator[None]:
    """Seed the global generators and set PyTorch's threads; put both back afterwards."""
    with _LOCK, torch.random.fork_rng(devices=[]):
        python, numpy, before = random.getstate(), np.random.get_state(), torch.get_num_threads()
        try:
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            torch.set_num_threads(threads or before)
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
            torch.set_num_threads(before)
