"""Which learner goes with each gating, and the defaults that suit the pair."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from avalanche_gln.models._gating.adaptive import AdaptiveGating
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._gating.custom import CustomGating
from avalanche_gln.models._gating.growing import GrowingGating
from avalanche_gln.models._gating.halfspace import HalfspaceGating
from avalanche_gln.models._gating.prototype import PrototypeGating
from avalanche_gln.models._gating.router import Layout
from avalanche_gln.models._learners.adaptive.learner import AdaptiveLearner
from avalanche_gln.models._learners.base import Learner, Training
from avalanche_gln.models._learners.growing import GrowingLearner
from avalanche_gln.models._learners.one_against_all import OneAgainstAll


@dataclass(frozen=True)
class Family:
    """A kind of network. ``advice`` says what to change when it does not fit in memory."""

    gating: type[Gating]
    advice: str
    learner: Callable[[Any, Layout, Training], Learner] = OneAgainstAll
    layers: tuple[int, ...] = (100, 25, 1)
    lr: float = 0.01
    standardize: str = "online"
    #: The default budget of a learner that fits itself into one; the others stop at their limit.
    budget: int | None = None
    #: Whether all classes share one network of two layers.
    shared: bool = False


#: The names are part of the file format.
FAMILIES = {
    "halfspace": Family(
        HalfspaceGating, "use fewer hyperplanes (each one doubles the regions) or smaller layers"
    ),
    "prototype": Family(PrototypeGating, "use fewer prototypes or smaller layers"),
    "custom": Family(CustomGating, "use fewer regions or smaller layers"),
    "growing": Family(
        GrowingGating,
        "prune it, or start again with a higher threshold or smaller layers",
        GrowingLearner,
        standardize="none",
    ),
    "adaptive": Family(
        AdaptiveGating,
        "use narrower inputs or fewer classes",
        AdaptiveLearner,
        layers=(1, 1),
        lr=0.05,
        standardize="none",
        budget=2**30,
        shared=True,
    ),
}


def family_of(gating: Gating) -> Family:
    """The family of a built-in gating, or of a subclass of one."""
    for family in FAMILIES.values():
        if isinstance(gating, family.gating):
            return family
    raise ValueError(f"gating must be a gating such as HalfspaceGating(), not {gating!r}.")
