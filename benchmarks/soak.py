"""Stream five million awkward samples through each gating, and check that it stays sound.

    python benchmarks/soak.py [--samples 5000000]

The stream has 12 features, of which 2 are constant, lies 10,000 from the origin, and a tenth of it
are exact duplicates. A second, shorter stream has 1,000 classes that arrive one after another.
Each run has a process of its own. The script fails if a weight or logit is not finite, or if the
process grows by much more, or much less, than the model says that it holds.
"""

import argparse
import ctypes
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil

from avalanche_gln.models import (
    AdaptiveGating,
    GatedLinearNetwork,
    GrowingGating,
    HalfspaceGating,
    PrototypeGating,
)

WIDTH, BATCH, OFFSET = 12, 2000, 1e4
#: Memory that the process may gain beside the model: the allocator's leftovers and huge pages.
SLACK = 32e6
NAMES = ["halfspace", "prototype", "growing", "adaptive"]


def batches(n_samples, n_classes, seed=0):
    centres = 3 * np.random.default_rng(0).normal(size=(n_classes, WIDTH))
    random = np.random.default_rng(seed + 1)
    for start in range(0, n_samples, BATCH):
        arrived = min(n_classes, max(4, 2 * n_classes * (start + BATCH) // n_samples))
        y = random.integers(arrived, size=BATCH)
        x = (centres[y] + random.normal(size=(BATCH, WIDTH)) + OFFSET).astype(np.float32)
        x[:, :2] = 0, OFFSET
        x[::10], y[::10] = x[1::10], y[1::10]
        yield x, y


def build(name, n_classes):
    if name == "adaptive":
        budget = "128KiB" if n_classes < 10 else "512KiB"
        return GatedLinearNetwork(AdaptiveGating(), max_memory=budget)
    gating = {
        "halfspace": HalfspaceGating(6),
        "prototype": PrototypeGating(16),
        "growing": GrowingGating(threshold=4.5 if n_classes < 10 else 12.0),
    }[name]
    return GatedLinearNetwork(gating, layers=(4, 2, 1), seed=0)


def resident_bytes():
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Freed memory that the allocator sits on is not ours.
    return psutil.Process().memory_info().rss


def soak(name, n_samples, n_classes):
    warm = build(name, n_classes)  # Compiled code is no part of the model.
    for x, y in batches(3 * BATCH, 4):
        warm.learn(x, y)
    del warm

    network, before, started = build(name, n_classes), resident_bytes(), time.process_time()
    finite, follows = True, True
    for index, (x, y) in enumerate(batches(n_samples, n_classes)):
        finite &= bool(network.learn(x, y).isfinite().all())
        if index % 10 == 0:
            grown = resident_bytes() - before
            follows &= 0.5 * network.nbytes - SLACK <= grown <= 1.5 * network.nbytes + SLACK
    elapsed, grown = time.process_time() - started, resident_bytes() - before
    finite &= all(value.isfinite().all() for value in network.state_dict().values())
    x, y = next(batches(BATCH, n_classes, seed=1))
    accuracy = (network(x).argmax(dim=1).numpy() == y).mean()
    print(
        f"| {name} | {n_samples:,} | {n_classes:,} | {network.nbytes / 1e6:.2f} "
        f"| {grown / 1e6:.1f} | {100 * accuracy:.1f} | {elapsed:.0f} | {finite} | {follows} |",
        flush=True,
    )
    return finite and follows


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--samples", type=int, default=5_000_000)
    parser.add_argument("--gatings", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    args = parser.parse_args()
    print(
        "| Gating | Samples | Classes | Model, MB | Process growth, MB | Accuracy, % "
        "| Processor s | Finite | Memory follows |\n" + "| --- " * 9 + "|",
        flush=True,
    )
    sizes = [(args.samples, 4), (max(args.samples // 100, BATCH), 1000)]
    runs = [(name, *size) for name in args.gatings for size in sizes]
    if args.tiny:
        soak(args.gatings[0], BATCH, 4)
        return
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        sound = [pool.submit(soak, *run).result() for run in runs]
    sys.exit(0 if all(sound) else "A run was not sound.")


if __name__ == "__main__":
    main()
