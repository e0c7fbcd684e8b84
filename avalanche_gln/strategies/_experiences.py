"""What our plugins need to know about Avalanche's loop, experiences and batches."""

from typing import Any

import numpy as np
import torch
from avalanche.core import SupervisedPlugin
from torch import Tensor

from avalanche_gln._neurons.targets import marked_classes


class OrdinaryStepPlugin(SupervisedPlugin):
    """A plugin that acts in the forward and update hooks, which meta-learners never call."""

    def before_training(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if hasattr(strategy, "_inner_updates"):
            raise ValueError(
                f"{type(self).__name__} would do nothing in {type(strategy).__name__}, which "
                "updates the model in loops of its own, not by one optimizer step per batch."
            )


def whole_experience(experience: Any) -> Any:
    """The experience that ``experience`` is a part of, or itself, with its number readable."""
    origin = getattr(experience.logging(), "origin_experience", None)
    return (experience if origin is None else origin).logging()


def starts_task(experience: Any) -> bool:
    """False only for the later pieces of a task that an online stream has cut up."""
    return getattr(experience.logging(), "is_first_subexp", True)


def ends_task(experience: Any) -> bool:
    """Whether the task is known to end here. Avalanche does not flag every last piece."""
    return getattr(experience.logging(), "is_last_subexp", True)


def batch_tasks(strategy: Any) -> Tensor | None:
    """The ``[batch]`` task labels, if the batch has any."""
    return strategy.mb_task_id if len(strategy.mbatch) >= 3 else None


def own_values(experience: Any, attribute: str) -> list[int] | None:
    """The distinct labels in ``targets`` or ``targets_task_labels`` of an experience's own data."""
    if (values := getattr(experience.dataset, attribute, None)) is None:
        return None
    if len(values) == 0 or np.ndim(values[0]) == 0:
        return sorted({int(v) for v in getattr(values, "uniques", values)})
    rows = [np.ravel(row) for row in values]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) == 1 or np.max(rows) > 1:
        return sorted({int(label) for row in rows for label in row})  # Lists of labels.
    return marked_classes(torch.from_numpy(np.stack(rows))).any(dim=0).nonzero()[:, 0].tolist()
