"""Everything that ISYANA learns about a stream, and the factors that follow from it."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from avalanche_gln.isyana._autoencoder import Autoencoder
from avalanche_gln.isyana._batches import as_pairs, check_range
from avalanche_gln.isyana._relevance import Moments
from avalanche_gln.isyana._rules import Rule
from avalanche_gln.isyana._similarity import ClassGaussians


class Memory:
    """Relevance and similarity for the current experience, and frozen for the old ones.

    Classes are indexed by (experience, label). The current ones are the labels met so far.
    """

    def __init__(self, rule: Rule, seed: int) -> None:
        self.rule = rule
        self.seed = seed
        self.labels: list[int] = []
        self.sizes: list[int] = []  # The number of classes in each old experience.
        self.moments: dict[str, Moments] = {}
        self.old_relevance: dict[str, Tensor] = {}  # [old classes, neurons], as the rule stores it.
        self.autoencoder: Autoencoder | None = None
        self.gaussians = ClassGaussians()
        self.last_factors: dict[str, Tensor] = {}
        self._old_totals: dict[str, Tensor] = {}

    def update(self, x: Tensor, y: Tensor, logits: Tensor, activations: dict[str, Tensor]) -> None:
        """Learn from one batch of the current experience."""
        rows, y = as_pairs(y)
        if not (present := set(y.tolist())):
            return
        labels = sorted(present.union(self.labels))
        check_range(min(present), max(present), logits)
        if self.rule.similarity:
            x = x.detach().as_subclass(Tensor).reshape(len(x), -1).to(logits.device, torch.float32)
            if self.autoencoder is None:
                self.autoencoder = Autoencoder.create(x.shape[1], self.seed)
            if x.shape[1] != self.autoencoder.n_inputs:
                raise ValueError(
                    f"Task similarity was built for {self.autoencoder.n_inputs} input values, but "
                    f"this batch has {x.shape[1]}. Pass similarity=False if input sizes vary."
                )
            self.gaussians.update(self.autoencoder.learn(x)[rows], y)
            self._old_totals = {}
        self.labels = labels
        for name, values in activations.items():
            moments = self.moments.get(name)
            if moments is None or moments.covariance.shape[1] != values.shape[1]:
                moments = self.moments[name] = Moments.empty(values.shape[1], logits.shape[1])
            moments.update(values, logits.to(values.device))

    def freeze(self, widths: dict[str, int]) -> None:
        """Make the current classes old."""
        if not self.labels:
            return
        if self.rule.uses_current_classes or self.rule.similarity:
            # These factors are undefined until the next classes arrive, so the last ones stand.
            self.last_factors = self.factors(widths)
        for name in {**self.old_relevance, **self.moments}:
            if name in self.moments:
                new = self.rule.stored(self.moments[name].relevance(self.labels))
            else:
                old = self.old_relevance[name]
                new = old.new_zeros(len(self.labels), old.shape[1])
            old = self.old_relevance.get(name, new.new_zeros(sum(self.sizes), 0))
            self.old_relevance[name] = torch.cat([_widen(old.to(new), new.shape[1]), new])
        if self.rule.similarity:
            self.gaussians.freeze(self.labels)
        self.sizes.append(len(self.labels))
        self.labels, self.moments, self._old_totals = [], {}, {}

    def factors(self, widths: dict[str, int]) -> dict[str, Tensor]:
        """The ``[neurons]`` factors of the layers with these names and widths."""
        if not self.labels and widths == {name: len(f) for name, f in self.last_factors.items()}:
            return {name: values.clone() for name, values in self.last_factors.items()}
        if self.old_relevance and not self._old_totals:
            # Without similarity this holds for the whole experience, however many came before.
            if self.rule.similarity:
                similarity = self.gaussians.to_old_classes(self.labels)
            else:
                similarity = torch.zeros(sum(self.sizes))
            weights = self.rule.weights(similarity)
            self._old_totals = {
                name: torch.mv(old.T, weights.to(old)) for name, old in self.old_relevance.items()
            }
        factors = {}
        for name, width in widths.items():
            total = self._old_totals.get(name)
            if self.rule.uses_current_classes and name in self.moments:
                current = _widen(self.moments[name].relevance(self.labels).sum(dim=0), width)
                total = current if total is None else current + _widen(total, width).to(current)
            elif total is None:
                total = torch.zeros(width, dtype=torch.float32)
            factors[name] = self.rule.factors(_widen(total, width))
        return factors

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state, in tensors and plain Python values."""
        return copy.deepcopy(
            {
                "labels": self.labels,
                "sizes": self.sizes,
                "moments": {name: vars(moments) for name, moments in self.moments.items()},
                "old_relevance": self.old_relevance,
                "autoencoder": None if self.autoencoder is None else vars(self.autoencoder),
                "gaussians": {k: torch.from_numpy(v) for k, v in vars(self.gaussians).items()},
                "last_factors": self.last_factors,
                "seed": self.seed,
            }
        )

    @classmethod
    def from_state_dict(cls, rule: Rule, state: dict[str, Any]) -> "Memory":
        """The inverse of ``state_dict``."""
        state = copy.deepcopy(state)
        self = cls(rule, state["seed"])
        self.labels, self.sizes = state["labels"], state["sizes"]
        self.moments = {name: Moments(**values) for name, values in state["moments"].items()}
        self.old_relevance, self.last_factors = state["old_relevance"], state["last_factors"]
        if state["autoencoder"] is not None:
            self.autoencoder = Autoencoder(**state["autoencoder"])
        arrays = {key: value.numpy(force=True) for key, value in state["gaussians"].items()}
        self.gaussians = ClassGaussians(**arrays)
        return self


def _widen(values: Tensor, width: int) -> Tensor:
    """Fit the last axis to a layer that has changed its width; new neurons matter to no class."""
    return values if values.shape[-1] == width else pad(values, (0, width - values.shape[-1]))
