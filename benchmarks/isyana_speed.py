"""The cost of an ISYANA training step beside Avalanche's Naive, on in-memory streams.

    OMP_NUM_THREADS=1 python benchmarks/isyana_speed.py [--benchmarks split permuted omniglot]

A step is the time from one iteration's end to the next, so it includes loading the batch. The
strategies take turns in short bursts, so that a change in the machine's speed meets them all;
each figure is a median. The data is random, in the shapes of the paper's benchmarks.
"""

import argparse
import copy
import statistics
import time
import warnings
from collections import namedtuple
from itertools import pairwise

import torch
from avalanche.core import SupervisedPlugin
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin

from avalanche_gln.experiments import Context
from avalanche_gln.strategies import ISYANAPlugin
from avalanche_gln.streams import from_tensors

Protocol = namedtuple("Protocol", ["width", "batch_size", "n_classes"])
PROTOCOLS = {
    "split": Protocol(256, 128, 2),
    "permuted": Protocol(500, 128, 10),
    "omniglot": Protocol(500, 32, 10),
}
VARIANTS = {
    "Naive": None,
    "published, similarity on": {"rule": "published", "similarity": True},
    "published, similarity off": {"rule": "published", "similarity": False},
    "protective, similarity on": {"rule": "protective", "similarity": True},
    "protective, similarity off": {"rule": "protective", "similarity": False},
}


class Stopwatch(SupervisedPlugin):
    def before_training_exp(self, strategy, **kwargs):
        self.times = []

    def after_training_iteration(self, strategy, **kwargs):
        self.times.append(time.perf_counter())


def make_stream(protocol, n_steps):
    """One task for each entry of ``n_steps``, that many batches long."""
    pairs = []
    for size in (steps * protocol.batch_size for steps in n_steps):
        pairs.append((torch.rand(size, 1, 28, 28), torch.arange(size) % protocol.n_classes))
    return from_tensors(pairs, pairs, "task").train_stream


def make_strategy(protocol, options):
    model = Context(None, "task", (1, 28, 28), protocol.n_classes, 0).mlp([protocol.width] * 2)
    return Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.01),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=protocol.batch_size,
        plugins=[Stopwatch()] + ([ISYANAPlugin(**options)] if options else []),
        evaluator=EvaluationPlugin(loggers=[]),
    )


def median_steps(contenders, rounds):
    """Milliseconds per step of each (strategy, experience), trained afresh in every round."""
    steps = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (strategy, experience) in contenders.items():
            trial = copy.deepcopy(strategy)
            trial.train(experience, pin_memory=False)
            steps[name] += [b - a for a, b in pairwise(trial.plugins[0].times[2:])]
    return {name: 1e3 * statistics.median(values) for name, values in steps.items()}


def beside_naive(name, protocol, rounds):
    stream = make_stream(protocol, [1, 20])
    contenders = {}
    for variant, options in VARIANTS.items():
        strategy = make_strategy(protocol, options)
        strategy.train(stream[0], pin_memory=False)
        contenders[variant] = strategy, stream[1]
    steps = median_steps(contenders, rounds)
    print(f"\n{name}, task 2")
    for variant, step in steps.items():
        print(f"  {variant:28}{step:6.2f} ms  {step / steps['Naive']:.2f} × Naive")


def growth(protocol, last, rounds):
    stream = make_stream(protocol, [1, 20, *[1] * (last - 3), 20])
    contenders = {}
    for variant, options in VARIANTS.items():
        strategy = make_strategy(protocol, options)
        strategy.train(stream[0], pin_memory=False)
        contenders[variant, 2] = copy.deepcopy(strategy), stream[1]
        strategy.train(stream[1:-1], pin_memory=False)
        contenders[variant, last] = strategy, stream[last - 1]
    steps = median_steps(contenders, rounds)
    print(f"\nomniglot, task 2 and task {last}")
    for variant in VARIANTS:
        early, late = steps[variant, 2], steps[variant, last]
        print(f"  {variant:28}{early:6.2f} ms {late:6.2f} ms  {late / early:.2f} ×")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--benchmarks", nargs="*", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--tiny", action="store_true", help="only show that the script runs")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "No loggers specified")
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} thread(s)")
    if arguments.tiny:
        beside_naive("tiny", Protocol(4, 2, 2), 1)
        growth(Protocol(4, 2, 2), 3, 1)
        return
    for name in arguments.benchmarks:
        beside_naive(name, PROTOCOLS[name], arguments.rounds)
    growth(PROTOCOLS["omniglot"], 50, arguments.rounds)


if __name__ == "__main__":
    main()
