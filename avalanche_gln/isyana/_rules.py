"""The two rules that turn relevance and similarity into a factor for each neuron's step."""

import math
from dataclasses import dataclass
from numbers import Real

import torch
from torch import Tensor

# Each rule's own b, and whether it uses task similarity.
_DEFAULTS = {"published": (1.0, True), "protective": (0.5, False)}


def checked_number(name: str, value: object, *, minimum: float = -math.inf) -> float:
    """``value`` as a float, if it is a finite number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, but is {value!r}.")
    if float(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum:g}, but is {value!r}.")
    return float(value)


def checked_scale(a: object) -> float:
    """The overall scale ``a`` as a float, if it is positive."""
    if (scale := checked_number("a", a)) <= 0:
        raise ValueError(f"a must be positive, but is {a!r}.")
    return scale


def checked_seed(seed: object) -> int:
    """``seed`` as an int, if a torch generator takes it."""
    if (
        isinstance(seed, bool)
        or not hasattr(seed, "__index__")
        or not 0 <= seed.__index__() < 2**63
    ):
        raise ValueError(f"seed must be an integer from 0 to 2**63 - 1, but is {seed!r}.")
    return seed.__index__()


@dataclass(frozen=True)
class Rule:
    """A rule with its constants."""

    name: str
    a: float
    b: float
    c: float
    similarity: bool

    @classmethod
    def checked(
        cls, name: str, a: float, b: float | None, c: float, similarity: bool | None
    ) -> "Rule":
        """Validate the user's arguments and fill in the rule's defaults."""
        if not isinstance(name, str) or name not in _DEFAULTS:
            raise ValueError(f"rule must be 'published' or 'protective', but is {name!r}.")
        if similarity not in (None, True, False):
            raise ValueError(f"similarity must be True, False or None, but is {similarity!r}.")
        default_b, default_similarity = _DEFAULTS[name]
        return cls(
            name,
            checked_scale(a),
            default_b if b is None else checked_number("b", b, minimum=0),
            checked_number("c", c),
            default_similarity if similarity is None else bool(similarity),
        )

    @property
    def uses_current_classes(self) -> bool:
        """Whether the factors depend on the current classes' relevance."""
        return self.name == "published"

    def stored(self, relevance: Tensor) -> Tensor:
        """What the rule keeps of a finished experience's ``[classes, neurons]`` relevance."""
        if self.name == "published":
            return relevance
        # ST / (C mean(ST)). A layer that was dead throughout has nothing to protect.
        total = len(relevance) * relevance.mean()
        return relevance / total if total > 1e-30 else torch.zeros_like(relevance)

    def weights(self, similarity: Tensor) -> Tensor:
        """The weight of each old class in the rule's sum, from its TT."""
        return similarity if self.name == "published" else 1 - similarity

    def factors(self, total: Tensor) -> Tensor:
        """The ``[neurons]`` factors, from each neuron's weighted sum of relevance."""
        if self.name == "published":  # a exp(c - b exp(-total)), with one allocation.
            return total.neg().exp_().mul_(-self.b).add_(self.c + math.log(self.a)).exp_()
        return self.a / (1 + self.b * total)
