"""The accuracy matrix as an Avalanche plugin."""

import math
from typing import Any

import numpy as np
import torch
from avalanche.core import SupervisedPlugin
from avalanche.evaluation.metric_results import AlternativeValues, MetricValue, TensorImage
from avalanche.training import JointTraining

from avalanche_gln.metrics import AccuracyMatrix
from avalanche_gln.strategies._experiences import whole_experience


class AccuracyMatrixPlugin(SupervisedPlugin):
    """Fills an :class:`~avalanche_gln.metrics.AccuracyMatrix` from a strategy's evaluations.

    It runs no evaluation itself. Evaluate after each experience (for FWT the whole stream, and
    also before the first): call ``eval``, or train with ``eval_every=0`` and ``eval_streams``. A
    later evaluation at the same experience replaces an earlier one. The parts of an online
    stream count as the experience that they came from. Training the experiences out of their
    order raises a ValueError.

    After each evaluation the strategy's loggers get ``AccuracyMatrix/ACC``, ``/A``, ``/BWT`` and
    ``/FWT``, each once it is defined, and after the last experience ``/HeatMap``.

    Args:
        stream: the name of the stream to record. Evaluations of other streams are ignored.

    Attributes:
        metric: the ``AccuracyMatrix``; None until the stream is first evaluated.
    """

    def __init__(self, stream: str = "test") -> None:
        super().__init__()
        if not isinstance(stream, str):
            raise ValueError(f"stream must be a name such as 'test', not {type(stream).__name__}.")
        self.stream = stream
        self.metric: AccuracyMatrix | None = None
        self._n_trained = 0
        self._column: int | None = None
        self._changed = False

    def compute(self) -> dict[str, torch.Tensor]:
        """``matrix``, ``untrained``, ``acc``, ``a``, ``bwt`` and ``fwt``, as the metric does."""
        if self.metric is None:
            raise RuntimeError(f"No stream named {self.stream!r} has been evaluated yet.")
        return self.metric.compute()

    def before_training_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(strategy, JointTraining):  # It fires this hook once, for all experiences.
            self._n_trained = len(list(strategy._experiences))
            return
        number = whole_experience(strategy.experience).current_experience
        if number not in (self._n_trained - 1, self._n_trained):
            raise ValueError(
                "An accuracy matrix needs the experiences trained in their order, but experience "
                f"{number} came when {self._n_trained} was next. Use a new plugin for each run."
            )
        # Counted from its start, so that an evaluation after its last epoch lands in its row.
        self._n_trained = number + 1

    def before_eval_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        experience = whole_experience(strategy.experience)
        self._column = None
        if experience.origin_stream.name != self.stream:
            return
        # The origin may be a slice of the stream.
        streams = getattr(experience.origin_stream.benchmark, "streams", {})
        size = len(streams.get(self.stream, experience.origin_stream))
        if self._n_trained > size:
            raise ValueError(
                f"An accuracy matrix needs a {self.stream} experience for each training "
                f"experience, but the stream has {size} and {self._n_trained} were trained."
            )
        if self.metric is None:
            # Every process of a distributed run evaluates the whole stream.
            self.metric = AccuracyMatrix(size, sync_on_compute=False)
        self._column = experience.current_experience
        if getattr(strategy.experience, "is_first_subexp", True):
            self.metric.discard(n_trained=self._n_trained, experience=self._column)
        self._changed = True

    def after_eval_iteration(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self.metric is not None and self._column is not None:
            self.metric.update(
                strategy.mb_output,
                strategy.mb_y,
                n_trained=self._n_trained,
                experience=self._column,
            )

    def after_eval(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self.metric is None or not self._changed:
            return
        self._changed = False
        result = self.compute()
        figures = {name.upper(): result[name].item() for name in ("acc", "a", "bwt", "fwt")}
        values: dict[str, Any] = {k: v for k, v in figures.items() if not math.isnan(v)}
        if strategy.evaluator.loggers and not result["matrix"][-1].isnan().any():
            values["HeatMap"] = AlternativeValues(_picture(self.metric))
        for name, value in values.items():
            strategy.evaluator.publish_metric_value(
                MetricValue(self, f"AccuracyMatrix/{name}", value, strategy.clock.train_iterations)
            )


def _picture(metric: AccuracyMatrix) -> TensorImage:
    from avalanche_gln._common.heat_map import pixels

    return TensorImage(torch.from_numpy(np.moveaxis(pixels(metric.plot()[0]), 2, 0)))
