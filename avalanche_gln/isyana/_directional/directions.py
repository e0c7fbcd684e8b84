"""What the directional rule knows about one layer."""

import copy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from avalanche_gln.isyana._directional import moments
from avalanche_gln.isyana._directional.inputs import spread_over
from avalanche_gln.isyana._directional.moments import Moment
from avalanche_gln.isyana._rules import Rule

_MOMENTS = ("old", "current", "inverse")
#: The boost may lengthen a step only up to this share of the weight's own length.
_LONGEST_STEP = 0.02
#: A moment's trace is the layer's width, so a narrow layer would be the less protected.
_NARROW = 500
#: A step moves a response by the inputs' squared length. Below this the optimizer is slow already,
#: and an experience counts for as much less.
_SHORT = 20.0
#: So many rows stand for a batch, since the cost of a wide layer's moment is cubic in them.
_MOST_ROWS = 256


@dataclass
class Directions:
    """A layer's steps are multiplied by ``M = (ε I + (1 - ε) C / λmax(C) + b A)⁻¹``.

    ``C`` is the second moment of the layer's inputs in the current experience, scaled to a mean
    diagonal of 1. ``A`` is the sum of the old experiences' moments, and ``ε`` is ``1 / boost``.

    Attributes:
        width: that of the inputs, with a 1 for the bias.
        old: ``A``, but for ``resting``.
        resting: a multiple of the identity in ``A``: all that a layer keeps once it has not run
            for a whole experience. So the heads of old tasks take no memory.
        current: ``C``.
        inverse: ``M``, as last worked out.
        largest: ``λmax(C)``, from the same time.
        stretch: by how much ``M`` lengthened the next batch's inputs.
        weight_norm: the weight's length then.
        squared_length: that of the inputs in ``C``, before they were scaled.
        has_run: whether the layer has run in this experience, be it frozen or not.
        n_batches: those of the current experience.
        last_measured: the number of the last batch that went into ``C``.
    """

    width: int
    old: Moment | None = None
    resting: float = 0.0
    current: Moment | None = None
    inverse: Moment | None = None
    largest: float = 1.0
    stretch: float = 1.0
    weight_norm: float = 0.0
    squared_length: float = 0.0
    has_run: bool = False
    n_batches: int = 0
    last_measured: int = 0
    _spectrum: Tensor | None = field(default=None, repr=False)

    def strength(self, rule: Rule) -> float:
        """This layer's ``b``."""
        return rule.b * max(_NARROW / self.width, 1)

    def learn(self, rows: Tensor, size: float, weight: Tensor, rule: Rule) -> None:
        """Take in a batch's inputs ``[n, width]``, whose mean square is ``size``.

        Measuring and inverting each cost about as much as a training step, so they are done often
        while the experience is young, and seldom later.
        """
        self.follow(rows)
        n = self.n_batches = self.n_batches + 1
        is_many = len(rows) >= 64
        if len(rows) > _MOST_ROWS:
            rows = rows[spread_over((len(rows),), _MOST_ROWS, n)[0].to(rows.device)]
        if self.current is None:
            self.current = moments.empty(rows, rule.rank)
        if n <= 4 or n % (8 if is_many else 4) == 0:
            # A batch weighs as much as it is late, since hidden layers' inputs drift.
            share, self.last_measured = 1 - (self.last_measured / n) ** 2, n
            self.current.mix_in(rows * (size * len(rows)) ** -0.5, share)
            # A convolution's step adds up over all its positions, so it is never a slow one.
            squares = size * self.width if weight.ndim == 2 else _SHORT
            self.squared_length += share * (squares - self.squared_length)
        if _inverts(n):
            largest, ridge = self.current.largest(), 1 / rule.boost
            damping, b = (1 - ridge) / largest, self.strength(rule)
            self.inverse = self.current.inverse(damping, self.old, b, ridge + b * self.resting)  # type: ignore[arg-type]
            self.largest, self.weight_norm = float(largest), float(weight.detach().float().norm())
        if n == 1 or _inverts(n - 1):  # M damps the batch that it was made from more than others.
            assert self.inverse is not None
            self.stretch = float(self.inverse.times(rows).norm() / rows.norm())

    def apply(self, rows: Tensor, length: float, size: float, rule: Rule) -> Tensor:
        """``rows`` ``[n + 1, width]`` but for the last, times ``a M``, less those rows.

        Two limits keep the boost from making a stable optimizer unstable. Neither shortens a
        step that ``M`` does not lengthen.

        Args:
            rows: the last is the batch's mean input. ``M`` lags behind inputs that change, but the
                layer's response to these never moves further than the optimizer could move it.
            length: that of the optimizer's step. One that is already long is not made longer.
            size: the mean square of the batch's inputs.
        """
        assert self.inverse is not None
        product, mean = self.inverse.times(rows), rows[-1]
        own, turned = float(mean.dot(mean)) / size, float(mean.dot(product[-1])) / size
        allowed, room = max(own, self.largest), _LONGEST_STEP * self.weight_norm
        stretch = max(room / length, 1) if length > 0 else 1
        scale = min(allowed / max(turned, allowed), stretch / self.stretch)
        return product.mul_(rule.a * scale).sub_(rows)[:-1]

    def freeze(self) -> None:
        """End the experience."""
        if self.current is not None:
            self.current.multiply(min(self.squared_length / _SHORT, 1))
            if self.old is None:
                self.old = self.current
            else:
                self.old.add(self.current)  # type: ignore[arg-type]
        elif self.old is not None and not self.has_run:
            self.resting, self.old = self.resting + self.old.mean_eigenvalue(), None
        self.current = self.inverse = self._spectrum = None
        self.n_batches, self.last_measured, self.has_run = 0, 0, False

    def spectrum(self) -> Tensor:
        """The eigenvalues of ``A``, largest first: ``[width]``."""
        if self.old is None:
            return torch.full((self.width,), self.resting)
        if self._spectrum is None:
            self._spectrum = self.old.spectrum().cpu().float() + self.resting
        return self._spectrum

    def state_dict(self) -> dict[str, Any]:
        """A copy, in tensors and plain values."""
        state = {name: value for name, value in vars(self).items() if name != "_spectrum"}
        return copy.deepcopy(state | {k: state[k] and vars(state[k]) for k in _MOMENTS})

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Directions":
        """The inverse of `state_dict`."""
        state = copy.deepcopy(state)
        state |= {k: state[k] and moments.from_fields(state[k]) for k in _MOMENTS}
        return cls(**state)

    def follow(self, like: Tensor) -> None:
        """Move to the device and the precision of a model that has moved."""
        for moment in filter(None, (self.old, self.current, self.inverse)):
            fields = vars(moment)
            fields.update({k: v.to(like) for k, v in fields.items() if isinstance(v, Tensor)})


def _inverts(n_batches: int) -> bool:
    return n_batches in (1, 32) or n_batches % 192 == 0
