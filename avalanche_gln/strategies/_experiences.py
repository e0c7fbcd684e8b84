"""What the per-neuron plugins need to know about Avalanche's loop, experiences and batches."""

from typing import Any

from avalanche.core import SupervisedPlugin
from torch import Tensor


class OrdinaryStepPlugin(SupervisedPlugin):
    """A plugin that acts in the forward and update hooks, which meta-learners never call."""

    def before_training(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if hasattr(strategy, "_inner_updates"):
            raise ValueError(
                f"{type(self).__name__} would do nothing in {type(strategy).__name__}, which "
                "updates the model in loops of its own, not by one optimizer step per batch."
            )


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
    """The distinct ``targets`` or ``targets_task_labels`` of an experience's own data."""
    values = getattr(experience.dataset, attribute, None)
    return None if values is None else sorted({int(v) for v in getattr(values, "uniques", values)})
