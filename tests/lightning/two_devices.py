"""Run by Lightning's own launcher as two gloo processes: ``python two_devices.py FOLDER``."""

import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from avalanche_gln.lightning import (
    ClassParallelStrategy,
    ISYANACallback,
    StreamDataModule,
    fit_stream,
)
from avalanche_gln.streams import split_digits
from tests.lightning.parts import MLP, every_step, growing, options, trainer


def data():
    return StreamDataModule(split_digits("class"), 200)


def shuffled(seed):
    torch.manual_seed(seed)
    return DataLoader(split_digits("class").train_stream[0].dataset, 100, shuffle=True)


def refusal(module, *callbacks, strategy="ddp"):
    try:
        trainer(*callbacks, devices=2, strategy=strategy).fit(module, data())
    except (TypeError, ValueError) as error:
        return str(error)
    return ""


def main(folder):
    def shared(*callbacks):
        return options(*callbacks, devices=2, strategy=ClassParallelStrategy())

    module, resumed, from_loader = growing(), growing(), growing()
    matrix = fit_stream(module, data(), **shared(every_step(folder / "two")))
    fit_stream(resumed, data(), ckpt_path=folder / "one" / "step=3.ckpt", **shared())
    run = trainer(**shared())
    run.fit(from_loader, shuffled(seed=run.global_rank))
    loaded = from_loader.network.gather_state_dict()
    scores = run.test(from_loader, data(), folder / "one" / "step=10.ckpt", verbose=False)
    results = {
        "matrix": matrix.compute(),
        "share": module.network.n_regions,
        "resumed": resumed.network.gather_state_dict(),
        "from_loader": loaded,
        "test_acc": scores[0]["test_acc"],
        "ddp": refusal(growing()),
        "isyana": refusal(MLP(), ISYANACallback()),
        "not_gated": refusal(MLP(), strategy=ClassParallelStrategy()),
    }
    torch.save(results, folder / f"rank{run.global_rank}.pt")
    torch.distributed.barrier()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
