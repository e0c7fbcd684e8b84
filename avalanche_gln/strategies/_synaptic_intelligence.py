"""Avalanche's Synaptic Intelligence, mended so that it also works on the CPU."""

from typing import Any

from avalanche.training.plugins import SynapticIntelligencePlugin


class SIPlugin(SynapticIntelligencePlugin):
    """``SynapticIntelligencePlugin``, with the same arguments and its behaviour on a GPU.

    Avalanche 0.6 remembers weights with ``.cpu()``, which copies them only from another device.
    On the CPU the "old" weights follow the live ones, every importance stays 0, and training is
    that of ``Naive`` whatever ``si_lambda`` is. This plugin takes real copies.

    Avalanche caps each importance at 0.001, so useful values of ``si_lambda`` are much larger
    than in Zenke et al. (2017).
    """

    def before_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        super().before_training_exp(strategy, **kwargs)
        _detach_from_model(self.ewc_data[0])

    def before_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        super().before_training_iteration(strategy, **kwargs)
        _detach_from_model(self.syn_data["old_theta"])


def _detach_from_model(weights: dict[str, Any]) -> None:
    for entry in weights.values():
        entry.data = entry.data.clone()
