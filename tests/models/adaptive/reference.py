"""The method of docs/adaptive.md, one sample at a time in float64, with exact samples."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork
from avalanche_gln.models._learners.adaptive.design import Design


def network_with(half_life=None, options=None, **design):
    gating = type("Varied", (AdaptiveGating,), {"_design": Design(**design)})
    return GatedLinearNetwork(gating(half_life), **options or {})


def kriging(offsets, noise):
    """The weights of stored samples that lie at ``offsets`` from the one to predict."""
    offsets = offsets / np.linalg.norm(offsets, axis=1).max()
    lengths = np.linalg.norm(offsets, axis=1)
    covariance = lengths[:, None] + lengths - cdist(offsets, offsets)
    weights = np.linalg.solve(covariance + np.diag(noise), np.ones(len(offsets)))
    return weights / weights.sum()


class Distances:
    """Matrices that whiten differences: ``mild`` for the local neurons, ``full`` for the global."""

    def __init__(self, x, y, design):
        n, width = x.shape
        scale = np.diag(1 / np.ptp(x, axis=0))
        residuals = np.vstack([x[y == c] - x[y == c].mean(axis=0) for c in set(y)]) @ scale
        freedom = n - len(set(y))
        variances, axes = np.linalg.eigh(residuals.T @ residuals / freedom)

        def whitening(added):
            return scale @ axes / np.sqrt(variances + added * variances.mean())

        def retrieval(matrix):
            distances = cdist(x @ matrix, x @ matrix) + np.diag(np.full(n, np.inf))
            nearest = np.where(y[:, None] == y, distances, np.inf).min(axis=1, keepdims=True)
            return np.mean(1 / (1 + (distances < nearest).sum(axis=1)))

        doubt = width / freedom
        options = [scale if m == np.inf else whitening(m + doubt) for m in design.mildness]
        scores = np.array([retrieval(matrix) for matrix in options])
        self.mild = options[np.argmax(scores >= scores.max() - design.margin)]
        self.full = whitening(design.shrinkage + doubt**2 / 8)


class Reference:
    """It takes over after ``start`` samples, when the metric no longer rests on a handful."""

    def __init__(self, x, z, y, start, output, due, design, half_life=None):
        self.x, self.z, self.y, self.now, self.due = x, z, y, start, due
        self.weights, self.squares = output
        self.design, self.half_life = design, half_life
        self.measure()

    def measure(self):
        seen = slice(self.now)
        self.inputs, self.contexts = (
            Distances(values[seen], self.y[seen], self.design) for values in (self.x, self.z)
        )

    def experts(self, x, z):
        design, n_classes, y = self.design, self.y.max() + 1, self.y[: self.now]
        ages, horizon = self.now - np.arange(self.now), 5 * (self.half_life or np.inf)
        fading = 0.5 ** (ages / (self.half_life or np.inf))
        distances = np.linalg.norm((self.z[: self.now] - z) @ self.contexts.mild, axis=1)
        order = distances.argsort()
        region = order[ages[order] <= horizon][: design.neighbours + design.bonus + 2 * n_classes]
        noise = design.ridge + design.fade * (1 / fading[region] - 1)
        weights = kriging((self.x[region] - x) @ self.inputs.mild, noise)

        means = [
            np.average(self.x[: self.now][y == c], 0, fading[y == c]) for c in range(n_classes)
        ]
        squares = np.square((means - x) @ self.inputs.full).sum(axis=1)
        density = -(10 + len(x)) / 2 * np.log1p(squares / 10)
        counts = np.bincount(y, fading / fading[-1])
        return np.array(
            [np.bincount(y[region], weights, n_classes), density - density.max()]
        ), counts

    def learn_next(self):
        design, label = self.design, self.y[self.now]
        experts, counts = self.experts(self.x[self.now], self.z[self.now])
        logits = self.weights @ experts
        if counts[label] >= max(design.established[0], design.established[1] * counts.mean()):
            slopes = self.weights * (experts[:, label] - experts @ softmax(logits))
            slopes, decay = slopes.clip(-5, 5), 0.5 ** (1 / (self.half_life or np.inf))
            self.squares = decay * self.squares + slopes**2
            steps = 0.05 * slopes * 10 / np.sqrt(25 + self.squares)
            self.weights = (self.weights * np.exp(steps)).clip(1e-3, 1e2)
        self.now += 1
        if self.now == self.due:
            self.measure()
            self.due += max(self.now // 4 * self.now // 1024, self.now // 32)
        return logits
