"""Gating by prototypes that are added where the data is new (Munari 2022, section 4.3)."""

from dataclasses import dataclass
from typing import Literal

from avalanche_gln._common.checks import real_number
from avalanche_gln.models._arrays import Array
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._gating.growing_router import GrowingRouter
from avalanche_gln.models._inputs import LARGEST_VALUE
from avalanche_gln.models._learner import Blueprint, Learner
from avalanche_gln.models._one_against_all import Limits, OneAgainstAll

#: The thesis clips nothing. These lie far outside what raw pixels reach, and only stop overflow.
_UNCLIPPED = Limits(saturation=float("inf"), inputs=LARGEST_VALUE, weights=1e18)


@dataclass(frozen=True)
class GrowingGating(Gating):
    """A region is the nearest of a neuron's prototypes, and a sample far from all becomes one.

    Prototypes are raw samples, so the model keeps a part of its training data.

    Args:
        threshold: The distance from a neuron's nearest prototype at which it adds the sample.
            ``"auto"`` is the mean distance between the first 512 contexts.
        dropout: The probability that a hidden neuron sits a sample out, which makes neurons differ.
    """

    threshold: float | Literal["auto"] = "auto"
    dropout: float = 0.5

    _standardize = "none"
    _advice = "prune it, or start again with a higher threshold or smaller layers"

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, str) and self.threshold == "auto"):
            checked = real_number("threshold, unless 'auto',", self.threshold, 1e18)
            object.__setattr__(self, "threshold", checked)
        object.__setattr__(self, "dropout", real_number("dropout", self.dropout, 1, zero=True))

    def _build(self, blueprint: Blueprint) -> Learner:
        threshold = None if self.threshold == "auto" else self.threshold
        return _GrowingLearner(blueprint, GrowingRouter(blueprint, threshold, self.dropout))


class _GrowingLearner(OneAgainstAll):
    router: GrowingRouter

    def __init__(self, blueprint: Blueprint, router: GrowingRouter) -> None:
        # Only then is the sample that founds a region also that region's first input.
        founded = blueprint.context_is_input and blueprint.device is None
        super().__init__(blueprint, router, _UNCLIPPED, founders_are_inputs=founded)

    def founders(self) -> tuple[Array, Array]:
        return self.router.pool.rows, self.router.members.values

    def prune(self, max_count: int) -> int:
        visits = self.regions.visits
        keep = visits > max_count
        keep[range(len(visits)), visits.argmax(axis=1)] = True  # Every neuron keeps a region.
        before = self.n_regions
        if self.classes:
            self.router.keep(keep)
            self.regions.keep(keep, self.router.capacity)
        return before - self.n_regions

    def complaint(self, n_samples: int) -> str | None:
        if len(self.router.pool) == 0 or self.router.pool.ids[0] != 0:
            return None
        # The first class's output neuron is never dropped, so it has met every sample.
        n_prototypes = self.router.sizes[self.router.per_class - 1]
        if n_prototypes >= 0.99 * n_samples:
            finding, cure = "too small: practically every one", "raise"
        elif n_prototypes == 1:
            finding, cure = "too large: none, after the very first,", "lower"
        else:
            return None
        return (
            f"threshold={self.router.threshold:.4g} looks {finding} of the first {n_samples} "
            f"samples became a prototype. Check the scale of the data, and {cure} the threshold."
        )
