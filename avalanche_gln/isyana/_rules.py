"""The rules' constants, and how two of them turn relevance into a factor for each neuron."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from avalanche_gln._common.checks import finite_number, one_of, real_number, whole_number

# Each rule's own b, and whether it uses task similarity.
_DEFAULTS = {"published": (1.0, True), "protective": (0.5, False), "directional": (2.0, False)}
_MOST_RANK = 4096


@dataclass(frozen=True)
class Rule:
    """A rule with its constants."""

    name: str
    a: float
    b: float
    c: float
    similarity: bool
    boost: float = 10.0
    rank: int = 256

    @classmethod
    def checked(
        cls,
        name: str,
        a: float,
        b: float | None,
        c: float,
        similarity: bool | None,
        boost: float,
        rank: int,
    ) -> "Rule":
        """Validate the user's arguments and fill in the rule's defaults."""
        if similarity not in (None, True, False):
            raise ValueError(f"similarity must be True, False or None, but is {similarity!r}.")
        default_b, default_similarity = _DEFAULTS[one_of("rule", name, list(_DEFAULTS))]
        if name == "directional" and similarity:
            raise ValueError("similarity must be off for the directional rule, which it harms.")
        if real_number("boost", boost) < 1:
            raise ValueError(f"boost must be at least 1, which turns it off, not {boost!r}.")
        return cls(
            name,
            real_number("a", a),
            default_b if b is None else real_number("b", b, zero=True),
            finite_number("c", c),
            default_similarity if similarity is None else bool(similarity),
            float(boost),
            whole_number("rank", rank, 1, _MOST_RANK),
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
