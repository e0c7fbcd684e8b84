"""The per-batch statistics, compiled for the CPU.

The tensors are so small that torch spends its time on dispatch: about fifty calls per layer and
batch, which is a third of a small model's training step. On other devices the neurons' moments
use their twin in torch, and the classes' few numbers come to the CPU.
"""

import math
from functools import partial

import numpy as np

from avalanche_gln._common.compiling import compiled

_kernel = partial(compiled, error_model="numpy", fastmath={"contract"})


@_kernel
def merge_batch(
    activations: np.ndarray,
    logits: np.ndarray,
    weight: float,
    mean: np.ndarray,
    variance: np.ndarray,
    covariance: np.ndarray,
) -> bool:
    """``Moments._merge``. ``weight`` is the total, this batch included."""
    n_samples, n_neurons = activations.shape
    n_logits = logits.shape[1]
    batch_mean = np.zeros_like(mean)
    for i in range(n_samples):
        for j in range(n_neurons):
            batch_mean[j] += activations[i, j]
        for k in range(n_logits):
            batch_mean[n_neurons + k] += logits[i, k]
    batch_mean /= np.float32(n_samples)

    squares, products, row = np.zeros_like(mean), np.zeros_like(covariance), np.empty_like(mean)
    for i in range(n_samples):
        for j in range(n_neurons):
            row[j] = activations[i, j] - batch_mean[j]
        for k in range(n_logits):
            logit = logits[i, k] - batch_mean[n_neurons + k]
            row[n_neurons + k] = logit
            for j in range(n_neurons):
                products[k, j] += logit * row[j]
        for j in range(len(row)):
            squares[j] += row[j] * row[j]
    if not math.isfinite(squares.sum()):
        return False

    new, share = np.float32(n_samples / weight), np.float32(1 / weight)
    old = np.float32(1) - new
    shift = batch_mean - mean
    for j in range(len(mean)):
        mean[j] += new * shift[j]
        variance[j] = old * (variance[j] + new * shift[j] * shift[j]) + share * squares[j]
    for k in range(n_logits):
        logit = new * shift[n_neurons + k]
        for j in range(n_neurons):
            covariance[k, j] = old * (covariance[k, j] + logit * shift[j]) + share * products[k, j]
    return True


@_kernel
def relevance_terms(
    mean: np.ndarray, variance: np.ndarray, covariance: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``-ρ²`` and minus the denominator of ST, ``[labels, neurons]`` each.

    The logarithm between them is left to a library that vectorises it.
    """
    n_neurons = covariance.shape[1]
    scale, entropy = np.zeros_like(mean), np.zeros_like(mean)
    for j in range(len(mean)):
        if variance[j] > (np.float32(1e-6) * mean[j]) ** 2:
            scale[j] = np.float32(1) / np.sqrt(variance[j])
            spread = np.float32(2 * math.pi * math.e) * variance[j]
            if spread > 1:
                entropy[j] = np.float32(0.5) * np.log(spread)
    squares = np.empty((len(labels), n_neurons), dtype=np.float32)
    denominators = np.empty_like(squares)
    for k, label in enumerate(labels):
        logit_scale = scale[n_neurons + label]
        logit_entropy = entropy[n_neurons + label] + np.float32(0.01)
        for j in range(n_neurons):
            correlation = covariance[label, j] * scale[j] * logit_scale
            squares[k, j] = -min(correlation * correlation, np.float32(1))
            denominators[k, j] = -(entropy[j] + logit_entropy)
    return squares, denominators


@_kernel
def merge_codes(
    codes: np.ndarray,
    y: np.ndarray,
    decay: float,
    weight: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Age each class's Gaussian by one batch, and add the batch's codes by Welford's method."""
    if not np.isfinite(codes).all():
        return
    weight *= decay
    for i, label in enumerate(y):
        weight[label] += 1
        new = 1 / weight[label]
        for d in range(codes.shape[1]):
            shift = codes[i, d] - mean[label, d]
            mean[label, d] += new * shift
            variance[label, d] = (1 - new) * (variance[label, d] + new * shift * shift)


@_kernel
def similarity(
    mean: np.ndarray, variance: np.ndarray, old_mean: np.ndarray, old_variance: np.ndarray
) -> np.ndarray:
    """``min(1, 1 / mean KL(current class ‖ old class))`` for each old class.

    The mean KL depends on the current classes through three averages only, so each old class
    costs the same however many there are.
    """
    n_current, n_dimensions = mean.shape
    centre = mean.sum(axis=0) / n_current
    spread = (variance + (mean - centre) ** 2).sum(axis=0) / n_current
    constant = np.log(variance).sum() / n_current + n_dimensions
    result = np.empty(len(old_mean), dtype=np.float32)
    for o in range(len(old_mean)):
        total, volume = -constant, 1.0
        for d in range(n_dimensions):
            total += (spread[d] + (centre[d] - old_mean[o, d]) ** 2) / old_variance[o, d]
            volume *= old_variance[o, d]
        result[o] = 1 / max(0.5 * (total + np.log(volume)), 1.0)
    return result
