"""ISYANA's quantities from stored samples, in double precision, with SciPy and plain loops."""

import numpy as np
import torch
from scipy import stats
from torch.distributions import Independent, Normal, kl_divergence


def sample_weights(sizes):
    return np.concatenate([np.full(n, 0.99 ** (len(sizes) - 1 - i)) for i, n in enumerate(sizes)])


def relevance(activations, logits):
    """ST from lists of ``[batch, neurons]`` and ``[batch, classes]`` tensors."""
    weights = sample_weights([len(batch) for batch in logits])
    h, o = (torch.cat(list(v)).detach().double().numpy() for v in (activations, logits))
    result = np.zeros((h.shape[1], o.shape[1]))
    for j, k in np.ndindex(result.shape):
        if np.ptp(h[:, j]) == 0 or np.ptp(o[:, k]) == 0:
            continue
        covariance = np.cov(h[:, j], o[:, k], aweights=weights, bias=True)
        entropies = [stats.norm(scale=v**0.5).entropy() for v in covariance.diagonal()]
        joint = stats.multivariate_normal(cov=covariance).entropy()
        information = sum(entropies) - joint
        result[j, k] = min(1, 2 * information / (sum(max(e, 0) for e in entropies) + 0.01))
    return torch.from_numpy(result).float()


def class_gaussians(codes, labels):
    weights = sample_weights([len(batch) for batch in labels])
    z, y = torch.cat(codes).double().numpy(), torch.cat(labels).numpy()
    gaussians = []
    for label in np.unique(y):
        mean = np.average(z[y == label], axis=0, weights=weights[y == label])
        variance = np.average((z[y == label] - mean) ** 2, axis=0, weights=weights[y == label])
        gaussians.append(
            Independent(Normal(torch.tensor(mean), torch.tensor(variance + 1e-6) ** 0.5), 1)
        )
    return gaussians


def similarity(current, old):
    return min(1, 1 / np.mean([float(kl_divergence(new, old)) for new in current]))
