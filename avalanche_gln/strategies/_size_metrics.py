"""Avalanche metrics for the size of a gated network."""

from typing import Any

from avalanche.evaluation import PluginMetric
from avalanche.evaluation.metric_results import MetricValue
from avalanche.evaluation.metric_utils import get_metric_name

_ATTRIBUTES = {"Regions": "n_regions", "Prototypes": "n_prototypes", "ModelBytes": "nbytes"}


def gln_metrics(
    *, minibatch: bool = False, epoch: bool = False, experience: bool = True
) -> list[PluginMetric]:
    """Metrics for an ``EvaluationPlugin``: the network's regions, prototypes and bytes.

    Each is one curve over the whole stream, named as in ``Regions_Exp/train_phase/train_stream``.

    Args:
        minibatch: report after each training batch (``_MB``).
        epoch: report after each training epoch (``_Epoch``).
        experience: report after each training experience (``_Exp``).
    """
    moments = {"MB": minibatch, "Epoch": epoch, "Exp": experience}
    return [_Size(name, moment) for moment in moments if moments[moment] for name in _ATTRIBUTES]


class _Size(PluginMetric[float]):
    def __init__(self, name: str, moment: str) -> None:
        super().__init__()
        self._name = name
        self._moment = moment
        self._value = 0.0

    def result(self) -> float:
        return self._value

    def reset(self) -> None:
        self._value = 0.0

    def before_training(self, strategy: Any) -> None:
        if not hasattr(strategy.model, _ATTRIBUTES[self._name]):
            raise TypeError(
                f"gln_metrics needs a GatedLinearNetwork, not {type(strategy.model).__name__}."
            )

    def after_training_iteration(self, strategy: Any) -> list[MetricValue]:
        return self._report(strategy, "MB")

    def after_training_epoch(self, strategy: Any) -> list[MetricValue]:
        return self._report(strategy, "Epoch")

    def after_training_exp(self, strategy: Any) -> list[MetricValue]:
        return self._report(strategy, "Exp")

    def _report(self, strategy: Any, moment: str) -> list[MetricValue]:
        if moment != self._moment:
            return []
        # TensorboardLogger draws a tensor as a histogram and drops a NumPy scalar.
        self._value = float(getattr(strategy.model, _ATTRIBUTES[self._name]))
        name = get_metric_name(self, strategy, add_task=False)
        return [MetricValue(self, name, self._value, strategy.clock.train_iterations)]

    def __str__(self) -> str:
        return f"{self._name}_{self._moment}"
