"""Neuron-to-class relevance: the paper's ST, section 3.3."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from avalanche_gln.isyana import _kernels

DECAY = 0.99


def symmetric_uncertainty(
    covariance: Tensor, neuron_variance: Tensor, logit_variance: Tensor
) -> Tensor:
    """How much each neuron says about each class's logit, from 0 to 1.

    ``ST = 2 I / (H(neuron) + H(logit) + 0.01)``, capped at 1, with the Gaussian mutual
    information ``I = -log(1 - ρ²) / 2`` and entropy ``H = (1 + log 2πσ²) / 2``, clipped at 0.
    A constant neuron or logit gets 0.

    Args:
        covariance: ``[neurons, classes]``.
        neuron_variance: ``[neurons]``.
        logit_variance: ``[classes]``.

    Returns:
        ``[neurons, classes]``.

    >>> symmetric_uncertainty(torch.tensor([[0.8], [0.0]]), torch.tensor([1.0, 0.0]), torch.ones(1))
    tensor([[0.3587],
            [0.0000]])
    """
    neuron_scale, neuron_entropy = _scale_and_entropy(neuron_variance)
    logit_scale, logit_entropy = _scale_and_entropy(logit_variance)
    correlation = covariance * neuron_scale[:, None] * logit_scale
    # Rounding can push |ρ| past 1. At 1 the information is infinite, which the cap absorbs.
    twice_information = -torch.log1p(-correlation.square().clamp(max=1))
    return (twice_information / (neuron_entropy[:, None] + (logit_entropy + 0.01))).clamp(max=1)


def _scale_and_entropy(variance: Tensor) -> tuple[Tensor, Tensor]:
    scale = variance.rsqrt().nan_to_num(posinf=0)
    return scale, (0.5 * torch.log(2 * math.pi * math.e * variance)).clamp(min=0)


@dataclass
class Moments:
    """Moving moments of one layer's activations and the logits, within one experience.

    A sample's weight falls by ``DECAY`` with each later batch. The moments are central and merged
    batch by batch, so data far from the origin loses no precision and a batch of one counts.
    ``mean`` and ``variance`` are ``[neurons + logits]``; ``covariance`` is ``[logits, neurons]``.
    """

    weight: float
    mean: Tensor
    variance: Tensor
    covariance: Tensor

    @classmethod
    def empty(cls, n_neurons: int, n_logits: int) -> "Moments":
        """Moments of no samples."""
        size = n_neurons + n_logits
        zeros = torch.zeros(size, dtype=torch.float32)
        return cls(0.0, zeros, zeros.clone(), zeros.new_zeros(n_logits, n_neurons))

    def update(self, activations: Tensor, logits: Tensor) -> None:
        """Take in ``[batch, neurons]`` and ``[batch, logits]``, unless something is not finite."""
        n_samples, n_neurons = activations.shape
        width = self.covariance.shape[0]
        if logits.shape[1] > width or self.mean.device != logits.device:
            self._fit(logits[:, width:].mean(dim=0).nan_to_num(0, 0, 0))
        if logits.shape[1] < width:
            missing = self.mean[n_neurons + logits.shape[1] :]
            logits = torch.cat([logits, missing.expand(n_samples, -1)], dim=1)
        weight = DECAY * self.weight + n_samples
        # Beyond a few dozen logits, the matrix product outweighs the dispatch.
        if _compiled(logits) and logits.shape[1] <= 32:
            batch = activations.contiguous().numpy(), logits.contiguous().numpy()
            merged = _kernels.merge_batch(*batch, weight, *self._arrays())
        else:
            merged = self._merge(activations, logits, weight)
        if merged:
            self.weight = weight

    def relevance(self, labels: list[int]) -> Tensor:
        """ST for the classes with these labels, ``[len(labels), neurons]``."""
        width, n_neurons = self.covariance.shape
        if (extra := max(labels, default=-1) + 1 - width) > 0:
            self._fit(self.mean.new_zeros(extra))
        if _compiled(self.mean):
            rows = np.array(labels, dtype=np.int64)
            squares, denominators = _kernels.relevance_terms(*self._arrays(), rows)
            with np.errstate(divide="ignore"):
                return torch.from_numpy(np.minimum(np.log1p(squares) / denominators, 1))
        # What varies by less than its own rounding error is constant.
        variance = self.variance * (self.variance > (1e-6 * self.mean).square())
        # ST is symmetric, and faster with the long axis last.
        return symmetric_uncertainty(
            self.covariance[labels], variance[n_neurons:][labels], variance[:n_neurons]
        )

    def _merge(self, activations: Tensor, logits: Tensor, weight: float) -> bool:
        n_samples, n_neurons = activations.shape
        values = torch.cat([activations, logits], dim=1)
        batch_mean = values.mean(dim=0)
        values -= batch_mean
        products = values[:, n_neurons:].T @ values[:, :n_neurons]
        squares = values.square_().sum(dim=0)
        if not math.isfinite(squares.sum()):
            return False
        new = n_samples / weight
        old = 1 - new
        shift = batch_mean - self.mean
        self.mean.add_(shift, alpha=new)
        self.variance.addcmul_(shift, shift, value=new).mul_(old).add_(squares, alpha=1 / weight)
        self.covariance.addr_(shift[n_neurons:], shift[:n_neurons], beta=old, alpha=old * new)
        self.covariance.add_(products, alpha=1 / weight)
        return True

    def _fit(self, means: Tensor) -> None:
        """Move to the device of ``means``, and add a logit that starts at each of its values."""
        self.mean = torch.cat([self.mean.to(means.device), means])
        self.variance = pad(self.variance.to(means.device), (0, len(means)))
        self.covariance = pad(self.covariance.to(means.device), (0, 0, 0, len(means)))

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.mean.numpy(), self.variance.numpy(), self.covariance.numpy()


def _compiled(tensor: Tensor) -> bool:
    return tensor.is_cpu
