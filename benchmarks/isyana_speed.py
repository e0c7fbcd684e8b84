"""The cost of an ISYANA training step beside Avalanche's Naive, on in-memory streams.

    OMP_NUM_THREADS=1 python benchmarks/isyana_speed.py [--benchmarks split permuted omniglot]

A step's cost is the processor time of a whole task over its batches, so it includes loading them
and all that a rule does only now and then. The strategies take turns, so that a change in the
machine's speed meets them all, and each figure is the median round's. The data is random, in the
shapes and amounts of the paper's benchmarks.
"""

import argparse
import copy
import statistics
import time
import warnings
from collections import namedtuple

import torch
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin

from avalanche_gln.experiments import Context
from avalanche_gln.strategies import ISYANAPlugin
from avalanche_gln.streams import from_tensors

Protocol = namedtuple("Protocol", ["width", "batch_size", "n_classes", "n_batches", "last_task"])
PROTOCOLS = {
    "split": Protocol(256, 128, 2, 94, 2),
    "permuted": Protocol(500, 128, 10, 469, 2),
    "omniglot": Protocol(500, 32, 10, 92, 50),
}
VARIANTS = {
    "Naive": None,
    "published": {"rule": "published"},
    "published, no similarity": {"rule": "published", "similarity": False},
    "protective": {"rule": "protective"},
    "directional": {"rule": "directional"},
    "directional, no boundaries": {"rule": "directional", "boundaries": "none"},
    "directional, rank 32": {"rule": "directional", "rank": 32},
}
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


def make_stream(protocol, timed):
    """The ``timed`` tasks have their full length, and the others one batch."""
    lengths = [protocol.n_batches if t in timed else 1 for t in range(1, timed[-1] + 1)]
    sizes = [protocol.batch_size * length for length in lengths]
    pairs = [(torch.rand(n, 1, 28, 28), torch.arange(n) % protocol.n_classes) for n in sizes]
    return from_tensors(pairs, pairs, "task").train_stream


def make_strategy(protocol, optimizer, options):
    model = Context(None, "task", (1, 28, 28), protocol.n_classes, 0).mlp([protocol.width] * 2)
    return Naive(
        model=model,
        optimizer=OPTIMIZERS[optimizer](model.parameters(), 0.001),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=protocol.batch_size,
        plugins=[ISYANAPlugin(**options)] if options else [],
        evaluator=EvaluationPlugin(loggers=[]),
    )


def seconds(strategy, experience):
    """To train a copy of the strategy."""
    trial, start = copy.deepcopy(strategy), time.process_time()
    trial.train(experience, pin_memory=False)
    return time.process_time() - start


def report(protocol, arguments):
    """Each variant's step beside Naive's, in task 2 and in the last one."""
    timed = sorted({2, protocol.last_task})
    stream, contenders = make_stream(protocol, timed), {}
    for variant in ["Naive", *arguments.variants]:
        strategy = make_strategy(protocol, arguments.optimizer, VARIANTS[variant])
        for task in timed:
            strategy.train(stream[strategy.clock.train_exp_counter : task - 1], pin_memory=False)
            contenders[variant, task] = copy.deepcopy(strategy), stream[task - 1]
    rounds = [{k: seconds(*v) for k, v in contenders.items()} for _ in range(arguments.rounds)]
    for variant, task in contenders:
        step = 1e3 * statistics.median(one[variant, task] for one in rounds) / protocol.n_batches
        ratio = statistics.median(one[variant, task] / one["Naive", task] for one in rounds)
        print(f"  {variant:28}task {task:<3}{step:6.2f} ms  {ratio:.2f} × Naive")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--benchmarks", nargs="*", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS)[1:])
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="sgd")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="only show that the script runs")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "No loggers specified")
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} thread(s)")
    if arguments.tiny:
        arguments.rounds = 1
        return report(Protocol(4, 2, 2, 3, 3), arguments)
    for name in arguments.benchmarks:
        print(f"\n{name}")
        report(PROTOCOLS[name], arguments)


if __name__ == "__main__":
    main()
