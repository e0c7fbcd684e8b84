"""Accuracy all along a stream, and not only where its tasks end."""

import copy
import statistics
from typing import Any

import torch
from avalanche.core import SupervisedPlugin
from avalanche.evaluation.metric_results import MetricValue
from avalanche.models import DynamicModule

from avalanche_gln._common.checks import whole_number
from avalanche_gln.metrics import AccuracyMatrix
from avalanche_gln.strategies._experiences import whole_experience


class AnytimeAccuracyPlugin(SupervisedPlugin):
    """Tests the strategy at regular intervals in training, wherever its tasks begin and end.

    Each test covers the experiences up to the one in training, which all weigh the same. The
    anytime accuracy is the mean over the tests. The loggers get ``Anytime/accuracy`` and
    ``Anytime/mean`` after each. Testing leaves the training as it would have been.

    Args:
        test_stream: one test experience for each training experience.
        every: the number of training batches between tests, counted across experiences and across
            the pieces of an online stream.

    Attributes:
        curve: the accuracy at each test, by the number of batches trained.
    """

    def __init__(self, test_stream: Any, every: int = 100) -> None:
        super().__init__()
        self.every = whole_number("every", every, 1)
        self.curve: dict[int, float] = {}
        self._tests = list(test_stream)
        self._n_batches = 0
        self._counts: AccuracyMatrix | None = None
        self._column = 0

    def compute(self) -> float:
        """The anytime accuracy so far, as a fraction."""
        if not self.curve:
            raise RuntimeError(f"The first test comes after {self.every} training batches.")
        return statistics.fmean(self.curve.values())

    def before_training_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self._n_begun = whole_experience(strategy.experience).current_experience + 1
        if self._n_begun > len(self._tests):
            raise ValueError(
                f"Anytime accuracy needs a test experience for each training experience, but has "
                f"{len(self._tests)} for experience {self._n_begun - 1}."
            )

    def after_training_iteration(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self._n_batches += 1
        if self._n_batches % self.every:
            return
        counts = self._counts = AccuracyMatrix(self._n_begun, sync_on_compute=False)
        self._column, batch = -1, (strategy.mbatch, strategy.mb_output, strategy.loss)
        model = strategy.model
        try:
            # Evaluation would grow such a module, and so take it away from the optimizer.
            if any(isinstance(module, DynamicModule) for module in model.modules()):
                strategy.model = copy.deepcopy(model)
            with torch.random.fork_rng(devices=[]):  # A loader draws a seed.
                strategy.eval(self._tests[: self._n_begun])
        finally:
            self._counts, strategy.model = None, model
            strategy.mbatch, strategy.mb_output, strategy.loss = batch
        accuracy = self.curve[self._n_batches] = float(counts.compute()["untrained"].mean())
        for name, value in {"accuracy": accuracy, "mean": self.compute()}.items():
            step = strategy.clock.train_iterations
            strategy.evaluator.publish_metric_value(
                MetricValue(self, f"Anytime/{name}", value, step)
            )

    def before_eval_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self._column += 1

    def after_eval_iteration(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self._counts is not None:
            cell = {"n_trained": 0, "experience": self._column}
            self._counts.update(strategy.mb_output, strategy.mb_y, **cell)
