"""Time AdaptivePGLN on MNIST, on one thread, beside an earlier version of the package.

    git worktree add ../before 66ff9c6
    python benchmarks/adaptive_speed.py split single halving permuted --beside ../before

Times are processor time. The other version runs right after each part, in a process of its own.
"""

import argparse
import os
import subprocess
import sys
import time

import numpy as np
import torch
from torchvision.datasets import MNIST

from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork


def seconds(function, size, *tensors):
    started = time.process_time()
    for batch in zip(*(tensor.split(size) for tensor in tensors), strict=True):
        function(*batch)
    return time.process_time() - started


def tested(network, x, y):
    """The accuracy in %, and the seconds that predicting took."""
    started = time.process_time()
    right = network(x).argmax(dim=1) == y
    return 100 * right.double().mean().item(), time.process_time() - started


def by_class(x, y):
    return x[order := (y // 2).argsort(stable=True)], y[order]


def split(train, test, args):
    """Class-incremental Split MNIST: in 8 MiB, and the other version in 512 MiB."""
    network = GatedLinearNetwork(AdaptiveGating(), max_memory="512MiB" if args.other else "8MiB")
    learning = seconds(network.learn, 1024, *by_class(*train))
    accuracy, predicting = tested(network, *test)
    print(f"learn {learning:.1f} s, predict {predicting:.1f} s, {accuracy:.2f} %")


def single(train, test, args):
    """Microseconds a sample in batches of 1,024 and of 1, after a third of MNIST in 8 MiB."""
    (x, y), n = train, len(train[1]) // 3
    for size in (1024, 1):
        network = GatedLinearNetwork(AdaptiveGating(), max_memory="8MiB")
        network.learn(x[:n], y[:n])
        learning = seconds(network.learn, size, x[n : n + n // 5], y[n : n + n // 5]) / (n // 5)
        predicting = seconds(network, size, test[0][: n // 10]) / (n // 10)
        print(f"batch {size}: learn {1e6 * learning:.0f}, predict {1e6 * predicting:.0f}")


def halving(train, test, args):
    """Seconds to halve the memory of a model that has learned a quarter, a half or all of MNIST."""
    network = GatedLinearNetwork(AdaptiveGating())
    for end in (len(train[1]) // share for share in (4, 2, 1)):
        network.learn(*(part[network.n_samples_seen : end] for part in train))
        twin = GatedLinearNetwork(AdaptiveGating())
        twin.load_state_dict(network.state_dict())
        started = time.process_time()
        twin.max_memory = network.nbytes // 2
        print(f"{network.n_prototypes:,} held: {time.process_time() - started:.2f} s")


def permuted(train, test, args):
    """Permuted MNIST with 8 tasks in 1 GiB, and the search beside Faiss's flat index."""
    random, (x, y) = np.random.RandomState(0), train
    orders = [torch.from_numpy(random.permutation(784)) for _ in range(8)]
    network, times = GatedLinearNetwork(AdaptiveGating()), []
    for order in orders:
        for part in zip(x[:, order].tensor_split(10), y.tensor_split(10), strict=True):
            times.append(seconds(network.learn, 1024, *part))
    accuracy = np.mean([tested(network, test[0][:, order], test[1])[0] for order in orders])
    print(f"learn {sum(times):.0f} s, {accuracy:.2f} %, {network.nbytes / 2**20:.0f} MiB")
    for end in (8, 80):
        each = np.mean(times[end // 2 : end]) * 10 / len(y)
        print(f"samples {end * len(y) // 20:,} to {end * len(y) // 10:,}: {1e6 * each:.0f} µs each")
    if not args.other:
        queries = torch.cat([test[0][:32, order] for order in orders]).numpy()
        search(network._engine.learner, (x[:, order].numpy() for order in orders), queries)


def search(learner, tasks, queries):
    """Faiss gets the exact samples in the network's own metric."""
    import faiss

    faiss.omp_set_num_threads(1)
    store, index = learner._store, faiss.IndexFlatL2(784)
    metric = store.metrics[0]
    for rows in tasks:
        index.add(metric.whiten(rows * metric.scale))
    started = time.process_time()
    regions = learner.regions(metric.lift(np.ascontiguousarray(queries)), store.n_open)
    ours = time.process_time()
    exact = index.search(metric.whiten(queries * metric.scale), regions.shape[1])[1]
    each = np.diff([started, ours, time.process_time()]) * 1e6 / len(queries)
    found = np.cumsum([0, *map(len, store.blocks)])[regions >> 32] + regions % 2**32
    recall = np.mean([np.isin(*pair).mean() for pair in zip(exact, found, strict=True)])
    print(f"search: {each[0]:.0f} µs, Faiss {each[1]:.0f} µs; {recall:.1%} of its nearest found")


def main():
    parts = {part.__name__: part for part in (split, single, halving, permuted)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--beside", metavar="FOLDER", help="a checkout of the other version")
    parser.add_argument("--root", default=os.environ.get("AVALANCHE_GLN_DATA", "."))
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    parser.add_argument("--other", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    sets = [MNIST(args.root, train) for train in (True, False)]
    size = 60 if args.tiny else None
    train, test = ((data.data[:size].flatten(1) / 255, data.targets[:size]) for data in sets)
    warm = GatedLinearNetwork(AdaptiveGating(), max_memory="1MiB")  # Compiling is not timed.
    warm.learn(train[0][:900], train[1][:900])
    warm(test[0][:9])
    for name in args.parts:
        print("The other version:" if args.other else f"\n{parts[name].__doc__}", flush=True)
        parts[name](train, test, args)
        if args.beside:
            sys.stdout.flush()
            command = [sys.executable, __file__, name, "--other", "--root", args.root]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": args.beside}, check=True)


if __name__ == "__main__":
    main()
