"""GrowPGLN beside Avalanche's EWC, SI and LwF, on Avalanche's own Split MNIST.

The five experiences hold the digits (0, 1) to (8, 9). The label is the digit's parity, there
are no task ids, and each method sees the data once. The rate and the strengths of the
baselines were chosen on a validation split.

    python examples/split_mnist.py --root ~/data
    tensorboard --logdir tb_data
"""

import argparse
import os
import time
from pathlib import Path

import torch
from avalanche.benchmarks.classic import SplitMNIST
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.logging import TensorboardLogger
from avalanche.models import SimpleMLP
from avalanche.training import EWC, LwF, Naive
from avalanche.training.plugins import EvaluationPlugin

from avalanche_gln.strategies import GrowPGLN, SIPlugin, gln_metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--root",
        default=os.environ.get("AVALANCHE_GLN_DATA"),
        help="the folder that holds MNIST/raw; Avalanche downloads the data if it is not there",
    )
    parser.add_argument("--logdir", type=Path, default="tb_data", help="for TensorBoard")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    benchmark = SplitMNIST(
        5,
        fixed_class_order=range(10),
        class_ids_from_zero_in_each_exp=True,
        # Without Avalanche's normalisation pixels are in 0..1, the scale of the threshold below.
        train_transform=None,
        eval_transform=None,
        dataset_root=args.root,
    )

    def evaluator(name, *metrics):
        accuracy = accuracy_metrics(epoch=True, experience=True, stream=True)
        return EvaluationPlugin(accuracy, *metrics, loggers=[TensorboardLogger(args.logdir / name)])

    def mlp(name):
        model = SimpleMLP(num_classes=2, hidden_size=256, hidden_layers=2, drop_rate=0)
        return {
            "model": model,
            "optimizer": torch.optim.SGD(model.parameters(), lr=0.01),
            "criterion": torch.nn.CrossEntropyLoss(),
            "train_mb_size": 128,
            "eval_mb_size": 1024,
            "evaluator": evaluator(name),
        }

    torch.manual_seed(args.seed)
    strategies = {
        "GrowPGLN": GrowPGLN(
            threshold=6.0,
            dropout=0.7,
            seed=args.seed,
            evaluator=evaluator("GrowPGLN", gln_metrics()),
        ),
        "EWC": EWC(**mlp("EWC"), ewc_lambda=100),
        # SIPlugin is Avalanche's plugin with one mend, without which it does nothing on a CPU.
        "SI": Naive(**mlp("SI"), plugins=[SIPlugin(si_lambda=10_000, eps=0.1)]),
        "LwF": LwF(**mlp("LwF"), alpha=10, temperature=2),
    }

    print("Method    Final accuracy  Seconds", flush=True)
    for name, strategy in strategies.items():
        start = time.perf_counter()
        for number, experience in enumerate(benchmark.train_stream):
            strategy.train(experience)
            results = strategy.eval(benchmark.test_stream[: number + 1])
        accuracy = results["Top1_Acc_Stream/eval_phase/test_stream/Task000"]
        print(f"{name:<10}{accuracy:>14.1%}{time.perf_counter() - start:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
