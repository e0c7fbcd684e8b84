"""What the strategies, Lightning and Avalanche's loaders add, per sample of Permuted MNIST.

With --against-ewc it times GrowPGLN against one epoch of EWC instead, both on Avalanche's own
PermutedMNIST and its loader. The exit status is then 1 if GrowPGLN takes the longer.
"""

import argparse
import logging
import time
import warnings

import torch
from avalanche.benchmarks.classic import PermutedMNIST
from avalanche.benchmarks.utils.data_loader import TaskBalancedDataLoader
from avalanche.models import SimpleMLP
from avalanche.training import EWC
from lightning.pytorch import Trainer

from avalanche_gln._reading.batches import Batches
from avalanche_gln.lightning import GLNModule, StreamDataModule
from avalanche_gln.strategies import GLN, GrowPGLN
from avalanche_gln.streams import permuted_mnist, split_digits
from avalanche_gln.streams._root import data_root


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def added_cost(label, network, job, *arguments):
    """The time that ``job`` spends in ``network.learn``, and outside it.

    Both come from one run: between two runs a model's own time varies by more than the overhead.
    """
    learn, inside = network.learn, []

    def timed_learn(*batch):
        start = time.perf_counter()
        logits = learn(*batch)
        inside.append(time.perf_counter() - start)
        return logits

    network.learn = timed_learn
    added, scale = timed(job, *arguments) - sum(inside), 1e6 / network.n_samples_seen
    return (
        f"{label}: {sum(inside) * scale:.1f} µs in the model, "
        f"{added * scale:.1f} µs added ({added / sum(inside):.1%})"
    )


def frameworks(benchmark):
    experience = benchmark.train_stream[0]
    for kind, options in ((GLN, {}), (GrowPGLN, {"threshold": 10.16})):
        warm, strategy, other = (kind(**options, seed=0) for _ in range(3))
        warm.model.learn(*next(iter(Batches(experience.dataset, 1024)))[:2])
        trainer = Trainer(max_epochs=1, limit_val_batches=0, barebones=True, accelerator="cpu")
        fit = trainer.fit, GLNModule(other.model), StreamDataModule(benchmark)
        yield added_cost(f"{kind.__name__}, Avalanche", strategy.model, strategy.train, experience)
        yield added_cost(f"{kind.__name__}, Lightning", other.model, *fit)


def loaders(ours, root):
    classic = PermutedMNIST(1, dataset_root=root).train_stream[0].dataset
    if len(ours) < len(classic):
        classic = classic.subset(range(len(ours)))
    for name, loader in (
        ("Direct read, our stream", Batches(ours, 128, seed=0)),
        ("Avalanche's loader, our stream", TaskBalancedDataLoader(ours, 128, shuffle=True)),
        ("Avalanche's loader, its stream", TaskBalancedDataLoader(classic, 128, shuffle=True)),
    ):
        yield f"{name}: {timed(sum, (1 for _ in loader)) * 1e6 / len(ours):.1f} µs"


def slower_than_ewc(stream):
    torch.manual_seed(0)
    GrowPGLN(evaluator=None).train(split_digits().train_stream)  # Compiles the kernels.
    model = SimpleMLP(hidden_size=500, hidden_layers=2, drop_rate=0)
    sgd, loss = torch.optim.SGD(model.parameters(), lr=0.03), torch.nn.CrossEntropyLoss()
    options = {"ewc_lambda": 100, "train_mb_size": 128, "evaluator": None}
    ewc, seconds = EWC(model=model, optimizer=sgd, criterion=loss, **options), []
    for strategy in (GrowPGLN(seed=0, evaluator=None), ewc):
        start = time.process_time()
        seconds.append(timed(strategy.train, stream))
        cpu = time.process_time() - start
        print(f"{type(strategy).__name__}: {seconds[-1]:.1f} s, {cpu:.1f} s of processor time")
    return seconds[0] > seconds[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="the folder that holds MNIST/raw")
    parser.add_argument("--against-ewc", type=int, metavar="EXPERIENCES")
    parser.add_argument("--tiny", action="store_true", help="run it all on a few hundred samples")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    root = data_root(args.root, "mnist")
    print(f"Threads: {torch.get_num_threads()}")
    if args.against_ewc and not args.tiny:
        classic = PermutedMNIST(args.against_ewc, seed=0, dataset_root=root)
        return int(slower_than_ewc(classic.train_stream))
    benchmark = permuted_mnist(1, root=root, validation=0.995 if args.tiny else 0)
    print("", *frameworks(benchmark), *loaders(benchmark.train_stream[0].dataset, root), sep="\n")
    if args.tiny:
        slower_than_ewc(benchmark.train_stream)


if __name__ == "__main__":
    raise SystemExit(main())
