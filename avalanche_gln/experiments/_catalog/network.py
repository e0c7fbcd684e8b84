"""The network that the gradient methods share."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from avalanche.models import MultiHeadClassifier, MultiTaskModule
from torch import Tensor, nn

from avalanche_gln._common.checks import whole_number

_MOST_DEVIATIONS = 10
_MOST_LAYERS, _MOST_NEURONS, _MOST_WEIGHTS = 100, 2**16, 2**28


def mlp(
    shape: Sequence[int],
    hidden: Sequence[int],
    n_classes: int,
    multi_head: bool,
    typical: Tensor | None = None,
) -> nn.Module:
    """ReLU layers from ``[batch, *shape]`` inputs to ``[batch, n_classes]`` logits.

    Given ``[samples, *shape]`` ``typical`` inputs, it first standardises by their statistics.
    """
    if not isinstance(hidden, list | tuple):
        raise ValueError(f"hidden must list the layers' widths, like [100], not {hidden!r}.")
    widths = [math.prod(shape), *(whole_number("hidden", n, 1) for n in hidden)]
    _check_size([*widths, n_classes])
    body = nn.Sequential(nn.Flatten())
    if typical is not None:
        body.append(Standardize(typical.flatten(1)))
    for fan_in, fan_out in pairwise(widths):
        body.extend([nn.Linear(fan_in, fan_out), nn.ReLU()])
    if multi_head:
        return MultiHead(body, widths[-1], n_classes)
    return body.append(nn.Linear(widths[-1], n_classes))


def _check_size(widths: list[int]) -> None:
    for what, count, most in (
        ("hidden layers", len(widths) - 2, _MOST_LAYERS),
        ("hidden neurons", sum(widths[1:-1]), _MOST_NEURONS),
        ("weights", sum(a * b for a, b in pairwise(widths)), _MOST_WEIGHTS),
    ):
        if count > most:
            raise ValueError(
                f"The network would have {count:,} {what}, and the limit is {most:,}. Make hidden "
                "smaller."
            )


class Standardize(nn.Module):
    """Gives each column of ``[samples, width]`` ``typical`` the mean 0 and the deviation 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, typical: Tensor) -> None:
        super().__init__()
        deviation = typical.double().std(0, correction=0).float()
        usual = deviation[deviation > 0].median().nan_to_num(1.0)
        self.register_buffer("mean", typical.double().mean(0).float())
        self.register_buffer("deviation", deviation.where(deviation > 0, usual))

    def forward(self, x: Tensor) -> Tensor:
        # A column that hardly varied at first would otherwise swamp the others in a later task.
        return ((x - self.mean) / self.deviation).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


class MultiHead(MultiTaskModule):
    """One body, and a head for each task label."""

    def __init__(self, body: nn.Module, width: int, n_classes: int) -> None:
        super().__init__()
        self.body = body
        # Masking would make an untrained head predict one class, and FWT meaningless.
        self.heads = MultiHeadClassifier(width, n_classes, masking=False)

    def forward(self, x: Tensor, task_labels: Any) -> Any:
        return self.heads(self.body(x), task_labels)

    def forward_single_task(self, x: Tensor, task_label: int) -> Tensor:
        return self(x, task_label)
