"""What a user might bring. It is a module so that worker processes can import it."""

import os
import signal
from pathlib import Path

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.core import SupervisedPlugin
from avalanche.training import Naive
from torch.utils.data import TensorDataset

from avalanche_gln.streams import from_tensors


def blobs(scenario="domain", n_experiences=2, shift=0.0):
    """Two well-separated classes an experience, and 33 samples: one more than a batch."""
    generator = torch.Generator().manual_seed(0)
    parts = []
    for number in list(range(n_experiences)) * 2:
        y = torch.arange(33) % 2
        x = 0.3 * torch.randn(33, 8, generator=generator) + 2 * torch.eye(8)[2 * number + y]
        parts.append((x + shift, y + 2 * number if scenario == "class" else y))
    return from_tensors(parts[:n_experiences], parts[n_experiences:], scenario)


def avalanches_own(task_labels):
    """Its class order comes from the global generator."""
    data = TensorDataset(torch.eye(6).repeat(4, 1), torch.arange(6).repeat(4))
    data.targets = data.tensors[1].tolist()
    return nc_benchmark(data, data, 3, task_labels=task_labels)


class Mishap(SupervisedPlugin):
    """Strikes in the second experience, unless the file ``once`` shows that it already has."""

    def __init__(self, kind, once):
        super().__init__()
        self.kind, self.once = kind, once

    def after_training_iteration(self, strategy, **kwargs):
        if strategy.clock.train_exp_counter == 0 or (self.once and Path(self.once).exists()):
            return
        if self.once:
            Path(self.once).write_text(str(os.getpid()))
        if self.kind == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise {"error": RuntimeError("<b>broke</b>"), "interrupt": KeyboardInterrupt()}[self.kind]


def method(context, lr=0.3, mishap=None, once=None, seed=1):
    model = context.mlp([8])
    return Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=lr),
        train_mb_size=4,
        eval_mb_size=512,
        plugins=[Mishap(mishap, once)] if mishap and context.seed == seed else [],
    )


method.keeps_samples = False
RATE = 0.1


def at_the_global_rate(context):
    return method(context, RATE)


def measurements(row):
    return [(run.error, run.untrained, run.matrix, run.sizes) for run in row.runs]
