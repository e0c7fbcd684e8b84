"""Second moments ``E[h hᵀ]`` of a layer's inputs, whole or as their leading directions."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

_POWER_STEPS = 6
#: The current task's directions that a wide layer damps. The weaker ones share one factor.
_DAMPED = 32


@dataclass
class Dense:
    """A symmetric matrix ``[width, width]``."""

    matrix: Tensor

    def times(self, rows: Tensor) -> Tensor:
        """``rows`` ``[n, width]`` times the matrix."""
        return rows @ self.matrix

    def mix_in(self, rows: Tensor, share: float) -> None:
        """Move by ``share`` of the way to ``rowsᵀ rows``."""
        self.matrix.addmm_(rows.T, rows, beta=1 - share, alpha=share)

    def multiply(self, factor: float) -> None:
        """Scale the moment."""
        self.matrix *= factor

    def add(self, other: Self) -> None:
        """Add another moment to this one."""
        self.matrix += other.matrix

    def largest(self) -> Tensor:
        """The largest eigenvalue. Any error is on the low side, which only slows the steps."""
        vector = self.matrix.diagonal()
        for _ in range(_POWER_STEPS):
            vector = self.matrix @ (vector / vector.norm())
        return vector.norm()

    def mean_eigenvalue(self) -> float:
        """The mean of the diagonal."""
        return float(self.matrix.diagonal().mean())

    def spectrum(self) -> Tensor:
        """All eigenvalues ``[width]``, largest first."""
        return torch.linalg.eigvalsh(self.matrix).clamp(min=0).flip(0)

    def inverse(self, weight: Tensor, old: Self | None, b: float, ridge: float) -> "Dense":
        """``(ridge I + weight self + b old)⁻¹``."""
        total = self.matrix * weight
        if old is not None:
            total.add_(old.matrix, alpha=b)
        total.diagonal().add_(_above_rounding(ridge, total))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(total))
        return Dense(inverse.T.contiguous())  # It is symmetric, and comes column by column.


@dataclass
class LowRank:
    """The matrix ``level I + sign rowsᵀ rows``, with at most ``rank`` rows ``[n, width]``.

    A moment keeps its strongest directions as orthogonal rows, strongest first. What it has no
    room for is spread evenly over all directions, so its trace stays right.
    """

    rows: Tensor
    level: Tensor
    rank: int
    sign: int = 1

    def times(self, rows: Tensor) -> Tensor:
        """``rows`` ``[n, width]`` times the matrix."""
        return torch.addmm(rows * self.level, rows @ self.rows.T, self.rows, alpha=self.sign)

    def mix_in(self, rows: Tensor, share: float) -> None:
        """Move by ``share`` of the way to ``rowsᵀ rows``."""
        both = torch.cat([self.rows * (1 - share) ** 0.5, rows * share**0.5])
        self._keep_strongest(both, self.level * (1 - share))

    def multiply(self, factor: float) -> None:
        """Scale the moment."""
        self.rows, self.level = self.rows * factor**0.5, self.level * factor

    def add(self, other: Self) -> None:
        """Add another moment to this one."""
        self._keep_strongest(torch.cat([self.rows, other.rows]), self.level + other.level)

    def largest(self) -> Tensor:
        """The largest eigenvalue."""
        return self.level + self.rows[0].square().sum()

    def mean_eigenvalue(self) -> float:
        """The mean of the diagonal."""
        return float(self.spectrum().mean())

    def spectrum(self) -> Tensor:
        """All eigenvalues ``[width]``, largest first."""
        values = self.level.repeat(self.rows.shape[1])
        values[: len(self.rows)] += self.rows.square().sum(dim=1)
        return values

    def inverse(self, weight: Tensor, old: Self | None, b: float, ridge: float) -> "LowRank":
        """``(ridge I + weight self + b old)⁻¹``, by Woodbury's identity."""
        # Each weaker direction is damped as the strongest of them needs.
        tail = self.level + self.rows[_DAMPED : _DAMPED + 1].square().sum()
        rows, level = self.rows[:_DAMPED] * weight.sqrt(), ridge + weight * tail
        if old is not None:
            rows, level = torch.cat([rows, old.rows * b**0.5]), level + b * old.level
        gram = rows @ rows.T
        level = _above_rounding(level, gram)
        gram.diagonal().add_(level)
        rows = torch.linalg.solve_triangular(torch.linalg.cholesky(gram), rows, upper=False)
        return LowRank(rows / level.sqrt(), 1 / level, len(rows), sign=-1)

    def _keep_strongest(self, rows: Tensor, level: Tensor) -> None:
        values, vectors = torch.linalg.eigh(rows @ rows.T)
        self.rows = vectors[:, -self.rank :].flip(1).T @ rows
        self.level = level + values[: -self.rank].clamp(min=0).sum() / rows.shape[1]


Moment = Dense | LowRank


def empty(like: Tensor, rank: int) -> Moment:
    """The moment of no rows like ``like``, in the form that is cheaper to multiply by."""
    width = like.shape[1]
    if width <= 4 * rank + 1:  # The last column is the bias's.
        return Dense(like.new_zeros(width, width))
    return LowRank(like.new_zeros(0, width), like.new_zeros(()), rank)


def from_fields(fields: dict[str, Any]) -> Moment:
    """The inverse of ``vars``."""
    return (Dense if "matrix" in fields else LowRank)(**fields)


def _above_rounding(ridge: float | Tensor, matrix: Tensor) -> Tensor:
    """A ridge below the matrix's rounding error would not keep it positive definite."""
    return (4 * torch.finfo(matrix.dtype).eps * torch.linalg.matrix_norm(matrix)).clamp(min=ridge)
