"""Time GrowPGLN against one epoch of EWC, both on Avalanche's own PermutedMNIST and its loader.

    python benchmarks/against_ewc.py --root DATA --experiences 2

The exit status is 1 if GrowPGLN takes the longer.
"""

import argparse
import os
import time

import torch
from avalanche.benchmarks import PermutedMNIST
from avalanche.models import SimpleMLP
from avalanche.training import EWC
from avalanche.training.plugins import EvaluationPlugin

from avalanche_gln.strategies import GrowPGLN
from avalanche_gln.streams import split_digits


def ewc(input_size):
    model = SimpleMLP(input_size=input_size, hidden_size=500, hidden_layers=2, drop_rate=0)
    return EWC(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.03),
        criterion=torch.nn.CrossEntropyLoss(),
        ewc_lambda=100,
        train_mb_size=128,
        evaluator=EvaluationPlugin(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", default=os.environ.get("AVALANCHE_GLN_DATA"))
    parser.add_argument("--experiences", type=int, default=2)
    parser.add_argument("--tiny", action="store_true", help="use the digits, and give no verdict")
    options = parser.parse_args()
    torch.manual_seed(0)
    if options.tiny:
        benchmark, size = split_digits(), 64
    else:
        benchmark, size = PermutedMNIST(options.experiences, seed=0, dataset_root=options.root), 784
    GrowPGLN(evaluator=None).train(split_digits().train_stream)  # Compiles the kernels.
    print(f"{benchmark.n_experiences} experiences, {torch.get_num_threads()} threads")
    seconds = {}
    for name, strategy in {"GrowPGLN": GrowPGLN(seed=0, evaluator=None), "EWC": ewc(size)}.items():
        start, cpu_start = time.perf_counter(), time.process_time()
        strategy.train(benchmark.train_stream)
        seconds[name], cpu = time.perf_counter() - start, time.process_time() - cpu_start
        print(f"{name}: {seconds[name]:.1f} s, {cpu:.1f} s of processor time", flush=True)
    return int(not options.tiny and seconds["GrowPGLN"] > seconds["EWC"])


if __name__ == "__main__":
    raise SystemExit(main())
