"""What the tests of the Avalanche and Lightning adapters share."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.training.plugins import EvaluationPlugin

REPOSITORY = Path(__file__).parents[1]
DATA = os.environ.get("AVALANCHE_GLN_DATA")
needs_mnist = pytest.mark.skipif(
    not DATA or not Path(DATA, "MNIST", "raw").is_dir(),
    reason="AVALANCHE_GLN_DATA does not name a folder with MNIST",
)

SMALL = {"layers": (8, 4, 1), "lr": 0.1, "seed": 0}


def silent(*metrics):
    """An evaluator that prints nothing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return EvaluationPlugin(accuracy_metrics(experience=True, stream=True), *metrics)


def stream_accuracy(strategy, stream):
    results = strategy.eval(stream)
    return [value for name, value in results.items() if name.startswith("Top1_Acc_Stream")][-1]


def assert_same(a, b):
    """Two modules, or their state_dicts, are equal bit for bit."""
    a, b = (part if isinstance(part, dict) else part.state_dict() for part in (a, b))
    torch.testing.assert_close(dict(a), dict(b), rtol=0, atol=0, equal_nan=True)


def differ(a, b):
    try:
        assert_same(a, b)
    except AssertionError:
        return True
    return False


def run_python(*arguments, env=None):
    """Run Python in a process of its own, with the tests importable."""
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)} | (env or {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
