"""What a method's function is told about the run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from avalanche.models import MultiHeadClassifier, MultiTaskModule
from torch import Tensor, nn

from avalanche_gln._common.checks import whole_number


@dataclass(frozen=True)
class Context:
    """The first argument of a method's function. The global generators are already seeded.

    Attributes:
        benchmark: the Avalanche benchmark. A method that reads it sees future tasks.
        scenario: ``"domain"``, ``"class"`` or ``"task"``.
        input_shape: the shape of one sample.
        n_classes: the largest label plus one.
        n_experiences: the length of the stream.
        seed: the run's seed.
        device: where to train.
    """

    benchmark: Any
    scenario: str
    input_shape: tuple[int, ...]
    n_classes: int
    n_experiences: int
    seed: int = 0
    device: str = "cpu"

    def mlp(self, hidden: Sequence[int] = (256, 256)) -> nn.Module:
        """The baselines' ReLU network: one head, or one per task in the task scenario."""
        if not isinstance(hidden, list | tuple):
            raise ValueError(f"hidden must list the layers' widths, like [100], not {hidden!r}.")
        widths = [math.prod(self.input_shape), *(whole_number("hidden", n, 1) for n in hidden)]
        body = nn.Sequential(nn.Flatten())
        for fan_in, fan_out in pairwise(widths):
            body.extend([nn.Linear(fan_in, fan_out), nn.ReLU()])
        if self.scenario == "task":
            return _MultiHead(body, widths[-1], self.n_classes).to(torch.device(self.device))
        return body.append(nn.Linear(widths[-1], self.n_classes)).to(torch.device(self.device))


class _MultiHead(MultiTaskModule):
    def __init__(self, body: nn.Module, width: int, n_classes: int) -> None:
        super().__init__()
        self.body = body
        # Masking would make an untrained head predict one class, and FWT meaningless.
        self.heads = MultiHeadClassifier(width, n_classes, masking=False)

    def forward(self, x: Tensor, task_labels: Any) -> Any:
        return self.heads(self.body(x), task_labels)

    def forward_single_task(self, x: Tensor, task_label: int) -> Tensor:
        return self(x, task_label)
