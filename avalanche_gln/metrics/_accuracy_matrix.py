"""The accuracy on every experience, after training on every experience."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from avalanche_gln._common.checks import whole_number
from avalanche_gln.metrics._summaries import summarize


class AccuracyMatrix(Metric):
    """Counts right answers by the experience tested and the number of experiences trained.

    ``compute`` returns float64 tensors on the CPU, as fractions:

    - ``matrix``, ``[T, T]``: entry ``[t, i]`` is the accuracy on experience i after training on
      experience t, or NaN if that was not measured.
    - ``untrained``, ``[T]``: the accuracies before any training.
    - ``acc``, ``a``, ``bwt`` and ``fwt``: see :func:`summarize`. Part-way through a stream they
      cover the experiences trained so far.

    Args:
        n_experiences: T, the length of the stream.
        kwargs: the options that every ``torchmetrics.Metric`` takes.

    Example:
        >>> metric, target = AccuracyMatrix(2), torch.tensor([0, 1])
        >>> metric.update(torch.tensor([0, 1]), target, n_trained=1, experience=0)
        >>> metric.update(torch.tensor([0, 0]), target, n_trained=2, experience=0)
        >>> metric.update(torch.tensor([0, 1]), target, n_trained=2, experience=1)
        >>> result = metric.compute()
        >>> result["matrix"].tolist(), result["acc"].item(), result["bwt"].item()
        ([[1.0, nan], [0.5, 1.0]], 0.75, -0.5)
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False

    correct: Tensor
    total: Tensor

    def __init__(self, n_experiences: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n_experiences: int = whole_number("n_experiences", n_experiences, 1)
        for name in ("correct", "total"):
            counts = torch.zeros(n_experiences + 1, n_experiences, dtype=torch.int64)
            self.add_state(name, counts, dist_reduce_fx="sum")

    def update(self, preds: Tensor, target: Tensor, *, n_trained: int, experience: int) -> None:
        """Count one batch.

        Args:
            preds: ``[batch, classes]`` scores or ``[batch]`` labels. NaN scores count as wrong.
            target: ``[batch]`` labels.
            n_trained: how many experiences the model has been trained on; 0 if it is untrained.
            experience: the experience that the batch comes from, counting from 0.
        """
        cell = self._cell(n_trained, experience)
        if target.ndim != 1 or preds.ndim not in (1, 2) or len(preds) != len(target):
            raise ValueError(
                "preds must be [batch, classes] or [batch], and target [batch], "
                f"but they are {list(preds.shape)} and {list(target.shape)}."
            )
        if preds.shape[1:] == (1,) and target.any():
            raise ValueError("preds has one column; give one for each class, or predicted labels.")
        if preds.ndim == 2:
            right = (preds.argmax(1) == target) & ~preds.isnan().any(1)
        elif preds.is_floating_point() and (preds != preds.round()).any():
            raise ValueError("preds shaped [batch] must be labels; give scores one column a class.")
        else:
            right = preds == target
        self._add(cell, right.sum(), len(target))

    def discard(self, *, n_trained: int, experience: int) -> None:
        """Empty one entry, so that it can be measured again."""
        cell = self._cell(n_trained, experience)
        self._add(cell, -self.correct[cell], -self.total[cell])
        self._computed = None

    def compute(self) -> dict[str, Tensor]:
        """The matrix, the untrained accuracies and the four summaries."""
        total = self.total.cpu()
        accuracy = self.correct.cpu().double() / total
        untrained, matrix = accuracy[0], accuracy[1:]
        done = max(total.any(1).nonzero().flatten().tolist(), default=0)
        figures = summarize(matrix[:done, :done], untrained[:done])
        return {"matrix": matrix, "untrained": untrained, **figures}

    def plot(self, val: dict[str, Tensor] | None = None, ax: Any = None) -> tuple[Any, Any]:
        """A heat map of ``val``, by default the current result, as a figure and its axes."""
        from avalanche_gln._common.heat_map import heat_map

        return heat_map((val or self.compute())["matrix"].numpy(), ax)

    def _wrap_compute(self, compute: Any) -> Any:
        wrapped = super()._wrap_compute(compute)

        def keep_shapes() -> dict[str, Tensor]:
            # torchmetrics squeezes one-element results, which a one-experience matrix is.
            result, size = wrapped(), self.n_experiences
            matrix, untrained = result["matrix"].view(size, size), result["untrained"].view(size)
            return {**result, "matrix": matrix, "untrained": untrained}

        return keep_shapes

    def _add(self, cell: tuple[int, int], correct: Tensor, total: Tensor | int) -> None:
        # Not in place: state that was reset or moved in inference mode would refuse that.
        self.correct, self.total = self.correct.clone(), self.total.clone()
        self.correct[cell] += correct.to(self.correct.device)
        self.total[cell] += total

    def _cell(self, n_trained: int, experience: int) -> tuple[int, int]:
        row = whole_number("n_trained", n_trained, 0, self.n_experiences)
        return row, whole_number("experience", experience, 0, self.n_experiences - 1)
