"""Validation and test scores, kept apart for each data loader."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torchmetrics import MetricCollection

from avalanche_gln._common.logits import widen


class Scores:
    """Accuracy, loss and the user's metrics over one evaluation run."""

    def __init__(self, metrics: MetricCollection | None) -> None:
        self._prototype = metrics
        self._sums: dict[int, Tensor] = {}
        self._metrics: dict[int, MetricCollection] = {}

    def update(self, loader: int, logits: Tensor, labels: Tensor) -> None:
        """Count ``[batch, classes]`` logits, which have a column for each ``[batch]`` label."""
        if len(labels) == 0:
            return
        right = (logits.argmax(1) == labels).sum()
        loss = cross_entropy(logits, labels, reduction="sum")
        sums = torch.tensor([float(right), float(loss), len(labels)], dtype=torch.float64)
        self._sums[loader] = self._sums.get(loader, 0) + sums
        if self._prototype is None:
            return
        if loader not in self._metrics:
            self._metrics[loader] = self._prototype.clone().to(logits.device)
            for metric in self._metrics[loader].values():
                # Every process sees every sample, so adding their counts up would inflate them.
                metric.sync_on_compute = metric._to_sync = False
        metrics = self._metrics[loader]
        width = max(getattr(metric, "num_classes", None) or 0 for metric in metrics.values())
        metrics.update(widen(logits, width).softmax(1), labels)

    def compute(self, stage: str) -> dict[str, float]:
        """Each score's mean over the loaders, and its value for each if there are several."""
        scores: dict[str, dict[int, float]] = {}
        for loader, (right, loss, count) in self._sums.items():
            extra = self._metrics[loader].compute() if self._metrics else {}
            for name, value in {"acc": right / count, "loss": loss / count, **extra}.items():
                if value.numel() != 1:
                    raise ValueError(f"The metric {name} cannot be logged: it is not one number.")
                scores.setdefault(f"{stage}_{name}", {})[loader] = float(value)
        result = {name: sum(values.values()) / len(values) for name, values in scores.items()}
        if len(self._sums) > 1:
            for name, values in scores.items():
                result |= {f"{name}/dataloader_idx_{i}": value for i, value in values.items()}
        return result
