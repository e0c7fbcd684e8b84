"""Task-to-class similarity: the paper's TT, section 3.4."""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from avalanche_gln.isyana._autoencoder import WIDTHS
from avalanche_gln.isyana._relevance import DECAY

_VARIANCE_FLOOR = 1e-6
_no_rows = partial(torch.zeros, 0, WIDTHS[-1], dtype=torch.float32)


def gaussian_kl(mean_p: Tensor, variance_p: Tensor, mean_q: Tensor, variance_q: Tensor) -> Tensor:
    """``KL(p ‖ q)`` between every pair of diagonal Gaussians.

    Args:
        mean_p, variance_p: ``[P, dimensions]``.
        mean_q, variance_q: ``[Q, dimensions]``.

    Returns:
        ``[P, Q]``.

    >>> one = torch.ones(1, 3)
    >>> gaussian_kl(0 * one, one, 2 * one, one)
    tensor([[6.]])
    """
    # [P, dimensions, Q]: with the long axis last, many old classes cost little.
    mean_q, variance_q = mean_q.T.contiguous(), variance_q.T.contiguous()
    ratio = variance_p[:, :, None] / variance_q
    distance = (mean_p[:, :, None] - mean_q).square() / variance_q
    return (0.5 * (ratio - 1 - ratio.log() + distance).sum(dim=1)).clamp(min=0)


@dataclass
class ClassGaussians:
    """One diagonal Gaussian per class in the autoencoder's latent space.

    The current experience's rows are indexed by label, and move with the autoencoder as the
    neurons' moments do. The old rows are frozen, in the order in which they were learned.
    """

    weight: Tensor = field(default_factory=lambda: _no_rows()[:, :1])
    mean: Tensor = field(default_factory=_no_rows)
    variance: Tensor = field(default_factory=_no_rows)
    old_mean: Tensor = field(default_factory=_no_rows)
    old_variance: Tensor = field(default_factory=_no_rows)

    def update(self, codes: Tensor, y: Tensor, n_labels: int) -> None:
        """Take in ``[batch, 3]`` codes with ``[batch]`` labels below ``n_labels``."""
        if self.mean.device != codes.device:
            for name, value in list(vars(self).items()):
                setattr(self, name, value.to(codes.device))
        if (extra := n_labels - len(self.mean)) > 0:
            for name in ("weight", "mean", "variance"):
                setattr(self, name, pad(getattr(self, name), (0, 0, 0, extra)))
        members = (torch.arange(len(self.mean), device=y.device)[:, None] == y).to(codes.dtype)
        count = members.sum(dim=1, keepdim=True)
        batch_mean = members @ codes / count.clamp(min=1)
        squares = members @ (codes - batch_mean[y]).square()
        if not squares.sum().isfinite():
            return
        self.weight = torch.add(count, self.weight, alpha=DECAY)
        total = self.weight.clamp(min=1)  # Only a class missing from the batch can weigh under 1.
        new = count / total
        shift = batch_mean - self.mean
        self.mean = self.mean.lerp(batch_mean, new)
        self.variance = (1 - new) * (self.variance + new * shift.square()) + squares / total

    def to_old_classes(self, labels: list[int]) -> Tensor:
        """TT of each old class to the current classes, which have these labels: ``[old]``."""
        if not labels:
            return self.old_mean.new_zeros(len(self.old_mean))
        variance = self.variance[labels] + _VARIANCE_FLOOR
        return _similarity(self.mean[labels], variance, self.old_mean, self.old_variance)

    def between_experiences(self, sizes: list[int], labels: list[int]) -> Tensor:
        """Mean TT of each experience (row) to each earlier one's classes; NaN for later ones."""
        means = list(self.old_mean.split(sizes))
        variances = list(self.old_variance.split(sizes))
        if labels:
            means.append(self.mean[labels])
            variances.append(self.variance[labels] + _VARIANCE_FLOOR)
        matrix = torch.full((len(means), len(means)), torch.nan).fill_diagonal_(1)
        for row in range(1, len(means)):
            values = _similarity(means[row], variances[row], self.old_mean, self.old_variance)
            matrix[row, :row] = torch.stack([part.mean() for part in values.split(sizes)[:row]])
        return matrix

    def freeze(self, labels: list[int]) -> None:
        """Make the classes with these labels old, and start afresh."""
        self.old_mean = torch.cat([self.old_mean, self.mean[labels]])
        self.old_variance = torch.cat([self.old_variance, self.variance[labels] + _VARIANCE_FLOOR])
        self.weight, self.mean, self.variance = self.weight[:0], self.mean[:0], self.variance[:0]


def _similarity(mean: Tensor, variance: Tensor, old_mean: Tensor, old_variance: Tensor) -> Tensor:
    return 1 / gaussian_kl(mean, variance, old_mean, old_variance).mean(dim=0).clamp(min=1)
