"""Work on a batch that is compiled for the CPU, where one pass replaces many small calls."""

from functools import partial

import numpy as np

from avalanche_gln._common.compiling import compiled

_kernel = partial(compiled, error_model="numpy", fastmath={"contract", "reassoc"})


@_kernel
def extend(inputs: np.ndarray, rows: np.ndarray) -> float:
    """The twin of `inputs._extended`, which fills ``rows`` and returns their sum of squares."""
    n, width = inputs.shape
    mean, squares = rows[n], float(n * (rows.shape[1] - width))
    mean[:width], rows[:, width:] = 0, 1
    for i in range(n):
        source, row, square = inputs[i], rows[i], np.float32(0)
        for j in range(width):
            row[j] = source[j]
            mean[j] += source[j]
            square += source[j] * source[j]
        squares += float(square)
    mean[:width] /= n
    return squares


@_kernel
def compare_gradient(
    weight: np.ndarray, bias: np.ndarray, errors: np.ndarray, rows: np.ndarray, probe: np.ndarray
) -> tuple[float, float, float]:
    """Compare a layer's gradient with ``errorsᵀ rows``, by their products with ``probe``.

    Returns:
        The gradient's length, the multiple of ``errorsᵀ rows`` that is nearest to it, and the
        share of it that this multiple misses. ``bias`` is empty if there is none.
    """
    found, expected = np.zeros(len(weight)), np.zeros(len(weight))
    squares = 0.0
    for i in range(len(weight)):
        row, product, square = weight[i], np.float32(0), np.float32(0)
        for j in range(len(row)):
            product += row[j] * probe[j]
            square += row[j] * row[j]
        own = bias[i] if len(bias) else 0.0
        found[i] = product + own * probe[-1]
        squares += float(square + own * own)
    for i in range(len(rows)):
        row, error, product = rows[i], errors[i], np.float32(0)
        for j in range(len(row)):
            product += row[j] * probe[j]
        for j in range(len(error)):
            expected[j] += product * error[j]
    multiple = (found * expected).sum() / max((expected**2).sum(), 1e-300)
    missed = ((found - multiple * expected) ** 2).sum() / max((found**2).sum(), 1e-300)
    return squares**0.5, multiple, missed**0.5
