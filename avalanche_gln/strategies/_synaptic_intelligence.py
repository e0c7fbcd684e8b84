"""Avalanche's Synaptic Intelligence, mended so that it also works on the CPU."""

import math
from collections.abc import Sequence
from typing import Any

from avalanche.training.plugins import SynapticIntelligencePlugin

from avalanche_gln._common.checks import real_number


class SIPlugin(SynapticIntelligencePlugin):
    """``SynapticIntelligencePlugin``, with the same arguments and its behaviour on a GPU.

    Avalanche 0.6 remembers weights with ``.cpu()``, which copies them only from another device.
    On the CPU the "old" weights follow the live ones, every importance stays 0, and training is
    that of ``Naive`` whatever ``si_lambda`` is. This plugin takes real copies.

    Avalanche caps each importance at 0.001, so useful values of ``si_lambda`` are much larger
    than in Zenke et al. (2017). ``max_importance=None`` lifts the cap, which gives that paper's
    algorithm, with half of ``si_lambda`` as its c.
    """

    max_importance: float | None = 0.001  # For checkpoints that are older than the argument.

    def __init__(
        self,
        si_lambda: float | Sequence[float],
        eps: float = 1e-7,
        excluded_parameters: Sequence[str] | None = None,
        device: Any = "as_strategy",
        *,
        max_importance: float | None = 0.001,
    ) -> None:
        super().__init__(si_lambda, eps, excluded_parameters, device)
        uncapped = max_importance is None
        self.max_importance = None if uncapped else real_number("max_importance", max_importance)

    def before_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        super().before_training_exp(strategy, **kwargs)
        _detach_from_model(self.ewc_data[0])

    def before_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        super().before_training_iteration(strategy, **kwargs)
        _detach_from_model(self.syn_data["old_theta"])

    def after_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        cap, excluded = self.max_importance or math.inf, self.excluded_parameters
        self.update_ewc_data(
            strategy.model, self.ewc_data, self.syn_data, cap, excluded, 1, self.eps
        )


def _detach_from_model(weights: dict[str, Any]) -> None:
    for entry in weights.values():
        entry.data = entry.data.clone()
