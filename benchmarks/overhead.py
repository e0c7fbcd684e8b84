"""What the strategies, Lightning and Avalanche's loaders add, per sample of Permuted MNIST."""

import argparse
import logging
import time
import warnings

import torch
from avalanche.benchmarks.classic import PermutedMNIST
from avalanche.benchmarks.utils.data_loader import TaskBalancedDataLoader
from lightning.pytorch import Trainer

from avalanche_gln._reading.batches import Batches
from avalanche_gln.lightning import GLNModule, StreamDataModule
from avalanche_gln.strategies import GLN, GrowPGLN
from avalanche_gln.streams import permuted_mnist
from avalanche_gln.streams._root import data_root


def timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def added_cost(network, job):
    """The seconds that ``job`` spends in ``network.learn``, and outside it.

    Both come from one run: between two runs a model's own time varies by more than the overhead.
    """
    learn, inside = network.learn, []

    def timed_learn(*batch):
        start = time.perf_counter()
        logits = learn(*batch)
        inside.append(time.perf_counter() - start)
        return logits

    network.learn = timed_learn
    total = timed(job)
    return sum(inside), total - sum(inside)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="the folder that holds MNIST/raw")
    parser.add_argument("--tiny", action="store_true", help="use a few hundred samples")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    benchmark = permuted_mnist(1, root=args.root, validation=0.995 if args.tiny else 0)
    experience = benchmark.train_stream[0]
    scale = 1e6 / len(experience.dataset)
    rows = []

    for kind, options in ((GLN, {}), (GrowPGLN, {"threshold": 10.16})):
        warm, strategy, other = (kind(**options, seed=0) for _ in range(3))
        warm.model.learn(*next(iter(Batches(experience.dataset, 1024)))[:2])
        module, data = GLNModule(other.model), StreamDataModule(benchmark)
        trainer = Trainer(max_epochs=1, limit_val_batches=0, barebones=True, accelerator="cpu")
        for framework, network, job in (
            ("Avalanche", strategy.model, lambda s=strategy: s.train(experience)),
            ("Lightning", other.model, lambda t=trainer, m=module, d=data: t.fit(m, d)),
        ):
            model, added = added_cost(network, job)
            rows.append(
                f"{kind.__name__} under {framework}: {model * scale:.1f} µs in the model, "
                f"{added * scale:.1f} µs added ({added / model:.1%})"
            )

    classic = PermutedMNIST(1, dataset_root=data_root(args.root, "mnist")).train_stream[0].dataset
    if args.tiny:
        classic = classic.subset(range(len(experience.dataset)))
    for name, loader in (
        ("Direct read, our stream", Batches(experience.dataset, 128, seed=0)),
        (
            "Avalanche's loader, our stream",
            TaskBalancedDataLoader(experience.dataset, 128, shuffle=True),
        ),
        ("Avalanche's loader, its stream", TaskBalancedDataLoader(classic, 128, shuffle=True)),
    ):
        rows.append(f"{name}: {timed(lambda it=loader: sum(1 for _ in it)) * scale:.1f} µs")
    print(f"\nThreads: {torch.get_num_threads()}", *rows, sep="\n")


if __name__ == "__main__":
    main()
