"""Training runs that kill their own process: ``python killed_run.py FOLDER``."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import torch
from avalanche.core import SupervisedPlugin
from avalanche.models import SimpleMLP
from avalanche.training import plugins

from avalanche_gln import strategies
from avalanche_gln.streams import split_digits
from tests.adapters import SMALL, silent

CASES = [(name, moment) for name in ("gated", "optimizer") for moment in ("training", "saving")]


class Killer(SupervisedPlugin):
    """Strikes in the third experience, or while the checkpoint after it is being written."""

    moment = None

    def __init__(self):
        self.due = False

    def after_training_iteration(self, strategy, **kwargs):
        self.due = strategy.clock.train_exp_counter == 2
        if self.due and Killer.moment == "training":
            die()

    def __getstate__(self):
        if self.due and Killer.moment == "saving":
            torch._C.PyTorchFileWriter.write_end_of_file = die
        return vars(self)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def run(name, path):
    """The resumable script that the manual recommends."""
    torch.manual_seed(0)
    options = {"plugins": [plugins.ReplayPlugin(50), Killer()], "train_mb_size": 64}
    if name == "gated":
        strategy = strategies.GrowPGLN(2.0, **SMALL, **options, evaluator=silent)
    else:
        model = SimpleMLP(2, 64, 16)
        optimizer = torch.optim.Adam(model.parameters())
        strategy = strategies.ISYANA(model=model, optimizer=optimizer, evaluator=silent, **options)
    strategy, finished = strategies.load_checkpoint(strategy, path, missing_ok=True)
    for experience in split_digits().train_stream[finished:4]:
        strategy.train(experience)
        strategies.save_checkpoint(strategy, path)
    return strategy, finished


def main(folder):
    torch.set_num_threads(1)
    for name, moment in CASES:
        Killer.moment = moment
        # Forked, so that Avalanche is imported once for all the victims.
        path = Path(folder, f"{name}-{moment}.pt")
        process = multiprocessing.get_context("fork").Process(target=run, args=(name, path))
        process.start()
        process.join()
        print("exit code", process.exitcode)


if __name__ == "__main__":
    from tests.strategies import killed_run  # So that checkpoints name an importable module.

    killed_run.main(sys.argv[1])
