"""Lightning runs that kill their own process: ``python killed_run.py FOLDER``."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint

from avalanche_gln.lightning import StreamDataModule, fit_stream
from avalanche_gln.streams import split_digits
from tests.lightning.parts import growing, options

MOMENTS = ("training", "saving")


class Killer(Callback):
    """Strikes after the fourth batch, or while its checkpoint is being written."""

    def __init__(self, moment):
        self.moment = moment

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 4 and self.moment == "training":
            die()
        if trainer.global_step == 4 and self.moment == "saving":
            torch._C.PyTorchFileWriter.write_end_of_file = die


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def run(folder, moment=None, ckpt_path=None):
    module, data = growing(), StreamDataModule(split_digits(), 200)
    saver = ModelCheckpoint(folder, "run", every_n_train_steps=1, enable_version_counter=False)
    fit_stream(module, data, ckpt_path=ckpt_path, **options(Killer(moment), saver))
    return module


if __name__ == "__main__":
    torch.set_num_threads(1)
    for moment in MOMENTS:
        # Forked, so that the frameworks are imported once for both victims.
        arguments = (Path(sys.argv[1], moment), moment)
        process = multiprocessing.get_context("fork").Process(target=run, args=arguments)
        process.start()
        process.join()
        print("exit code", process.exitcode)
