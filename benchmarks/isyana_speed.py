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

Protocol = namedtuple("Protocol", ["width", "batch_size", "n_classes", "last_task"])
PROTOCOLS = {
    "split": Protocol(256, 128, 2, 2),
    "permuted": Protocol(500, 128, 10, 2),
    "omniglot": Protocol(500, 32, 10, 50),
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


def make_stream(protocol, timed):
    """Twenty batches for each of the ``timed`` tasks, and one for each of the others."""
    sizes = [protocol.batch_size * (20 if t in timed else 1) for t in range(1, timed[-1] + 1)]
    pairs = [(torch.rand(n, 1, 28, 28), torch.arange(n) % protocol.n_classes) for n in sizes]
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


def report(protocol, rounds):
    """Each variant's step in task 2 beside Naive's, and beside its own in the last task."""
    timed = sorted({2, protocol.last_task})
    stream, contenders = make_stream(protocol, timed), {}
    for variant, options in VARIANTS.items():
        strategy = make_strategy(protocol, options)
        for task in timed:
            strategy.train(stream[strategy.clock.train_exp_counter : task - 1], pin_memory=False)
            contenders[variant, task] = copy.deepcopy(strategy), stream[task - 1]
    steps = median_steps(contenders, rounds)
    for (variant, task), step in steps.items():
        name, base = ("Naive", steps["Naive", 2]) if task == 2 else ("task 2", steps[variant, 2])
        print(f"  {variant:28}task {task:<3}{step:6.2f} ms  {step / base:.2f} × {name}")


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
        return report(Protocol(4, 2, 2, 3), 1)
    for name in arguments.benchmarks:
        print(f"\n{name}")
        report(PROTOCOLS[name], arguments.rounds)


if __name__ == "__main__":
    main()
