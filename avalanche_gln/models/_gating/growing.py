"""Gating by prototypes that are added where the data is new (Munari 2022, section 4.3)."""

from dataclasses import dataclass
from typing import Literal

from avalanche_gln._common.checks import real_number
from avalanche_gln.models._gating.base import NeuronGating
from avalanche_gln.models._gating.growing_router import GrowingRouter
from avalanche_gln.models._gating.router import Layout


@dataclass(frozen=True)
class GrowingGating(NeuronGating):
    """A region is the nearest of a neuron's prototypes, and a sample far from all becomes one.

    Prototypes are raw samples, so the model keeps a part of its training data.

    Args:
        threshold: The distance from a neuron's nearest prototype at which it adds the sample.
            ``"auto"`` is the mean distance between the first 512 contexts. With ``scale="auto"``,
            a number is in the units in which samples lie 10.25 apart, as MNIST's do.
        dropout: The probability that a hidden neuron sits a sample out, which makes neurons differ.
    """

    threshold: float | Literal["auto"] = "auto"
    dropout: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, str) and self.threshold == "auto"):
            checked = real_number("threshold, unless 'auto',", self.threshold, 1e18)
            object.__setattr__(self, "threshold", checked)
        object.__setattr__(self, "dropout", real_number("dropout", self.dropout, 1, zero=True))

    def _router(self, layout: Layout) -> GrowingRouter:
        threshold = None if self.threshold == "auto" else self.threshold * layout.unit
        return GrowingRouter(layout, threshold, self.dropout)

    def _keeps_samples(self) -> bool:
        return True
