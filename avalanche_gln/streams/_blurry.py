"""A stream in which each task fades into the next."""

from functools import reduce
from typing import Any

import numpy as np

from avalanche_gln._common.checks import real_number, whole_number
from avalanche_gln._reading.regrouped import Regrouped


def blurry(benchmark: Any, overlap: float = 0.5, seed: int = 0) -> Any:
    """The benchmark with its training samples reordered, so that neighbouring tasks overlap.

    Each sample of experience i gets a random time from i to i + 1, which is then shifted by up to
    half of ``overlap`` either way. The samples are sorted by time, and cut into experiences of the
    original sizes. So the change is gradual if they are read in order, with ``shuffle=False``.
    Each sample comes once, with its own task label, and the other streams stay as they are.

    Args:
        benchmark: any Avalanche benchmark with a ``train_stream`` and a ``test_stream``.
        overlap: how long the fade from one task to the next lasts, in tasks. At 0 the tasks stay
            apart, at 1 each fade ends as the next begins, and beyond that more tasks mix.
        seed: fixes the order.

    Example:
        >>> from avalanche_gln.streams import split_digits
        >>> stream = blurry(split_digits(scenario="class")).train_stream
        >>> stream[1].classes_in_this_experience
        [0, 1, 2, 3, 4, 5]
    """
    overlap = real_number("overlap", overlap, zero=True)
    # NumPy promises that RandomState's output never changes; Generator's may.
    random = np.random.RandomState(whole_number("seed", seed, 0, 2**32 - 1))
    if not (hasattr(benchmark, "train_stream") and hasattr(benchmark, "test_stream")):
        raise ValueError(f"{type(benchmark).__name__} has no train_stream and test_stream.")
    datasets = [experience.dataset for experience in benchmark.train_stream]
    starts = np.cumsum([0, *map(len, datasets)])
    origins = np.repeat(np.arange(len(datasets)), np.diff(starts))
    times = origins + random.rand(len(origins)) + overlap * (random.rand(len(origins)) - 0.5)
    train = []
    for picks in np.split(times.argsort(), starts[1:-1]):
        parts = [
            datasets[i].subset((np.sort(picks[origins[picks] == i]) - starts[i]).tolist())
            for i in np.unique(origins[picks])
        ]
        joined = reduce(lambda first, second: first.concat(second), parts)
        train.append(joined.subset(picks.argsort().argsort().tolist()))
    streams = {"test": benchmark.test_stream, **getattr(benchmark, "streams", {})}
    others = {
        name: [one.dataset for one in own] for name, own in streams.items() if name != "train"
    }
    return Regrouped(benchmark, train, **others)
