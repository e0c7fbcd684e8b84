"""All that a comparison knows about a built-in method."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

SCENARIOS = ("domain", "class", "task")

Params = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """A built-in method. Its name is that of its file in ``methods/``, with ``-`` for ``_``.

    Attributes:
        build: ``build(context, **hyperparameters)`` returns an Avalanche strategy.
        defaults: every hyperparameter, with its value where nothing was tuned.
        search: the values to try for each hyperparameter that is worth tuning.
        by_input: other defaults for a ``Context.input_kind``, such as ``"embeddings"``.
        keeps_samples: whether raw training samples are part of its state.
        sees_future: whether it reads experiences before their turn. This and ``keeps_samples``
            may be functions of the hyperparameters.
        uses_task_ids: whether it reads task labels, in the scenario that has them.
        scenarios: those that it can run; ``limit`` says why not the others.
        in_data_units: hyperparameters that the user means in the data's own units. Giving a
            number for one leaves ``by_input`` out, since that would rescale the data.
    """

    build: Callable[..., Any]
    defaults: Params = field(default_factory=dict)
    search: dict[str, list[Any]] = field(default_factory=dict)
    by_input: dict[str, Params] = field(default_factory=dict)
    keeps_samples: bool | Callable[[Params], bool] = False
    sees_future: bool | Callable[[Params], bool] = False
    uses_task_ids: bool = False
    scenarios: tuple[str, ...] = SCENARIOS
    limit: str = ""
    in_data_units: tuple[str, ...] = ()

    def traits(self, params: Params, scenario: str) -> dict[str, bool]:
        """What the table says of the method with these hyperparameters."""
        own = {"keeps_samples": self.keeps_samples, "sees_future": self.sees_future}
        traits = {name: trait(params) if callable(trait) else trait for name, trait in own.items()}
        return traits | {"uses_task_ids": self.uses_task_ids and scenario == "task"}


def steps(low: float, high: float, count: int) -> list[float]:
    """Values for a search, evenly spaced on a logarithmic scale and rounded to two digits.

    >>> steps(0.01, 1, 5)
    [0.01, 0.032, 0.1, 0.32, 1.0]
    """
    return [float(f"{low * (high / low) ** (i / (count - 1)):.2g}") for i in range(count)]
