"""ACC, A, BWT and FWT (Lopez-Paz and Ranzato, 2017; Díaz-Rodríguez et al., 2018)."""

from typing import Any

import torch
from torch import Tensor


def summarize(matrix: Any, untrained: Any = None) -> dict[str, Tensor]:
    """Reduce an accuracy matrix to four figures, in which every experience weighs the same.

    With ``R = matrix`` and ``b = untrained``, over T experiences:

    - ``acc``, the final accuracy: the mean of ``R[T, i]``.
    - ``a``, the accuracy along the way: the mean of ``R[t, i]`` for ``i <= t``.
    - ``bwt``, backward transfer: the mean of ``R[T, i] - R[i, i]`` for ``i < T``.
    - ``fwt``, forward transfer: the mean of ``R[i - 1, i] - b[i]`` for ``i > 1``.

    A figure is NaN if an entry that it needs is NaN, or if it has no terms.

    Args:
        matrix: ``[T, T]``; ``matrix[t, i]`` is the accuracy on experience i after training on t.
        untrained: ``[T]``, the accuracies before any training. Only ``fwt`` needs them.

    Example:
        >>> figures = summarize([[1.0, 0.75], [0.5, 0.75]], untrained=[0.5, 0.5])
        >>> {name: value.item() for name, value in figures.items()}
        {'acc': 0.625, 'a': 0.75, 'bwt': -0.5, 'fwt': 0.25}
    """
    matrix = torch.as_tensor(matrix, dtype=torch.float64, device="cpu")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix must be square, but its shape is {list(matrix.shape)}.")
    size = len(matrix)
    if untrained is None:
        untrained = [torch.nan] * size
    untrained = torch.as_tensor(untrained, dtype=torch.float64, device="cpu")
    if untrained.shape != (size,):
        raise ValueError(f"untrained must have shape [{size}], not {list(untrained.shape)}.")
    final = matrix[-1:].flatten()
    return {
        "acc": final.mean(),
        "a": matrix[*torch.tril_indices(size, size)].mean(),
        "bwt": (final - matrix.diagonal())[:-1].mean(),
        "fwt": (matrix.diagonal(1) - untrained[1:]).mean(),
    }
