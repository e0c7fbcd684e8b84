"""The adaptive network's global neuron, and the output neuron that mixes it with the local ones."""

import math

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.launch import inline, kernel
from avalanche_gln.models._kernels.rows import dot
from avalanche_gln.models._kernels.simd import LANES, load, multiply_add, splat, subtract, total

#: The degrees of freedom of each class's Student distribution.
_TAILS = 10.0
#: A class whose faded count falls below this has been forgotten.
_FADED = 2.0**-5
#: The most that one sample can say about a weight's logarithm, and the range of the weights.
_STEEPEST, _LIGHTEST, _HEAVIEST = 5.0, 1e-3, 1e2
#: The sum of squared slopes beyond which the rate falls no further.
_SETTLED = 4e4


@kernel
def project_mean(
    mean: Array, centre: Array, scale: Array, basis: Array, out: Array, work: Array
) -> None:
    """A class's ``mean`` along the metric's ``basis``."""
    for i in range(len(mean)):
        work[i] = (mean[i] - centre[i]) * scale[i]
    for axis in range(len(basis)):
        out[axis] = dot(basis[axis], work, work)


@inline
def _squared_distance(mean: Array, centre: Array, scale: Array, scaled: Array) -> float:
    zero = sums = splat(np.float32(0), LANES)
    for i in range(0, len(mean), LANES):
        offset = subtract(load(mean, i, LANES), load(centre, i, LANES))
        offset = multiply_add(offset, load(scale, i, LANES), subtract(zero, load(scaled, i, LANES)))
        sums = multiply_add(offset, offset, sums)
    return total(sums)


@kernel
def discriminate(
    start: int,
    stop: int,
    rows: Array,
    scaled: Array,
    projections: Array,
    metric: tuple[Array, Array, Array, Array],
    spread: tuple[float, float],
    classes: tuple[Array, Array, Array],
    targets: Array,
    decay: float,
    scores: Array,
    counts_before: Array,
    work: Array,
) -> None:
    """Write each class's log density, relative to the best, in ``scores`` ``[batch, classes]``.

    Args:
        rows, scaled, projections: The samples, and what `lift` makes of them.
        metric: Its centre, scale, basis and damping.
        spread: The variance that is left in every direction after damping, and how many there are.
        classes: Their means, those along the basis, and their counts.
        targets: Unless empty, each sample then joins this class, so the range must be the whole.
        decay: What the counts are multiplied by at each sample.
        counts_before: ``[batch, 2]``, receives each target class's count, and the mean count.
    """
    centre, scale, basis, damping = metric
    variance, dimensions = spread
    means, projected, counts = classes
    for sample in range(start, stop):
        out, own, best, worst = scores[sample], projections[sample], -np.inf, 0.0
        n_classes, n_samples = 0, 0.0
        for head in range(len(counts)):
            if counts[head] >= _FADED:
                n_classes, n_samples = n_classes + 1, n_samples + counts[head]
                for axis in range(len(damping)):
                    work[axis] = damping[axis] * (own[axis] - projected[head, axis]) ** 2
                work[len(damping) : len(damping) + LANES] = 0
                damped = splat(np.float32(0), LANES)
                for i in range(0, len(damping), LANES):
                    damped = subtract(damped, load(work, i, LANES))
                square = _squared_distance(means[head], centre, scale, scaled[sample])
                square = max(square + total(damped), 0.0) / variance
                out[head] = -(_TAILS + dimensions) / 2 * math.log1p(square / _TAILS)
                best, worst = max(best, out[head]), min(worst, out[head])
        for head in range(len(out) if best > -np.inf else 0):
            out[head] = (out[head] if counts[head] >= _FADED else worst) - best
        if len(targets):
            head = targets[sample]
            counts_before[sample, 0] = counts[head]
            counts_before[sample, 1] = n_samples / max(n_classes, 1)
            for other in range(len(counts) if decay < 1 else 0):
                counts[other] = counts[other] * decay if counts[other] >= _FADED else 0
            counts[head] += 1
            mean, share = means[head], np.float32(1 / counts[head])
            for i in range(len(mean)):
                mean[i] = (
                    rows[sample, i] if share == 1 else mean[i] + share * (rows[sample, i] - mean[i])
                )
            project_mean(mean, centre, scale, basis, projected[head], work[: len(mean)])


@kernel
def mix(
    experts: Array, targets: Array, rates: Array, decay: float, neuron_state: Array, logits: Array
) -> None:
    """``logits = weights @ experts``, then for each target an AdaGrad step on the weights' logs.

    The rate falls with the slopes met and not with the samples, since errors may be few.

    Args:
        experts: ``[batch, neurons, classes]``.
        rates: ``[batch]``, or empty with ``targets``.
        decay: What the sums of squared slopes are multiplied by at each step.
        neuron_state: ``[2, neurons]``, the weights and those sums.
    """
    weights, squares = neuron_state[0], neuron_state[1]
    for sample in range(len(experts)):
        own, row, top = experts[sample], logits[sample], -np.inf
        for head in range(len(row)):
            logit = 0.0
            for neuron in range(len(weights)):
                logit += weights[neuron] * own[neuron, head]
            row[head] = logit
            top = max(top, row[head])
        if len(targets) == 0 or rates[sample] == 0:
            continue
        for neuron in range(len(weights)):
            whole, expected = 0.0, 0.0
            for head in range(len(row)):
                odds = math.exp(row[head] - top)
                whole += odds
                expected += odds * own[neuron, head]
            slope = weights[neuron] * (own[neuron, targets[sample]] - expected / whole)
            slope = min(max(slope, -_STEEPEST), _STEEPEST)
            squares[neuron] = min(decay * squares[neuron] + slope**2, _SETTLED)
            step = rates[sample] * slope * 2 / math.sqrt(1 + squares[neuron] / _STEEPEST**2)
            weights[neuron] = min(max(weights[neuron] * math.exp(step), _LIGHTEST), _HEAVIEST)
