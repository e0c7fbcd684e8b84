"""Avalanche's EWC at a cost that does not grow with the number of experiences."""

from typing import Any

from avalanche.training.plugins import EWCPlugin


class MergedEWCPlugin(EWCPlugin):
    """Trains as ``EWCPlugin(ewc_lambda)`` does, with one penalty in place of one per experience.

    A sum of quadratic penalties is, up to a constant, one quadratic about the weighted mean of
    their anchors. So the gradient is the same, and only two copies of the weights are kept.

    Args:
        ewc_lambda: the strength of the penalty.
    """

    def __init__(self, ewc_lambda: float) -> None:
        # Without decay, the online mode sums the importances. Only its anchor is different.
        super().__init__(ewc_lambda, "online", decay_factor=1.0)

    def after_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        now = strategy.clock.train_exp_counter
        importances, anchors = self.importances.get(now - 1, {}), self.saved_params.get(now - 1, {})
        super().after_training_exp(strategy, **kwargs)
        for name, earlier in importances.items():
            total, latest = self.importances[now][name].data, self.saved_params[now][name].data
            share = (earlier.expand(total.shape) / total).nan_to_num()
            latest.lerp_(anchors[name].expand(total.shape), share)
