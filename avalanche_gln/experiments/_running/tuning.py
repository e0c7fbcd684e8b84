"""Giving every method the same number of trials on validation data, and picking the winners."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.model_selection import ParameterSampler

from avalanche_gln.experiments._measurements import Run
from avalanche_gln.experiments._names import ConfigurationError, Method, plain, unknown
from avalanche_gln.experiments._running.plan import Row
from avalanche_gln.experiments._running.runner import Runner, Stream, Task

Space = Mapping[str, Sequence[Any]]


class Tuning:
    """The candidates of each method, which are all checked when this is made.

    Args:
        describe: gives a method's row.
        spaces: the user's search spaces, by label or by method name.
        trials: the most candidates for a method.
    """

    def __init__(
        self,
        methods: list[Method],
        describe: Callable[[Method], Row],
        spaces: Mapping[str, Space],
        trials: int,
    ) -> None:
        self._rows = list(map(describe, methods))
        names = [name for row in self._rows for name in (row.result.label, row.result.name)]
        for name in spaces.keys() - names:
            raise unknown("method to tune", str(name), dict.fromkeys(names))
        self._candidates: list[list[tuple[dict[str, Any], Row]]] = []
        self._given: list[Row] = []
        for method, row in zip(methods, self._rows, strict=True):
            given = spaces.get(method.label, spaces.get(row.result.name))
            settings = _settings(row, given, method.params, trials)
            rows = [describe(_changed(method, values)) for values in settings]
            self._candidates.append(list(zip(settings, rows, strict=True)))
            self._given += [] if given is None else rows

    def winners(self, runner: Runner, stream: Stream, seed: int) -> list[Row]:
        """Each method with its best candidate, and all its trials. Ties go to the earlier."""
        tasks = [Task(row, seed, stream) for own in self._candidates for _, row in own]
        if not all(map(runner.kept, tasks)):
            # A bad value of the user's is refused. One of a method's own space is a failed trial.
            runner.try_out(Task(row, seed, stream) for row in self._rows + self._given)
        scores = map(_score, runner.run(tasks, "Tuning"))
        winners = []
        for row, candidates in zip(self._rows, self._candidates, strict=True):
            trials: list[Any] = [
                {"params": values, "acc": next(scores)} for values, _ in candidates
            ]
            winner, settings = row, row.result.settings
            if finished := [i for i, trial in enumerate(trials) if trial["acc"] is not None]:
                winner = candidates[max(finished, key=lambda i: trials[i]["acc"])][1]
                settings = "tuned"
            result = replace(
                winner.result, label=row.result.label, settings=settings, trials=trials
            )
            winners.append(replace(winner, result=result))
        return winners


def _settings(
    row: Row, given: Space | None, fixed: Mapping[str, Any], trials: int
) -> list[dict[str, Any]]:
    """Points of the grid, drawn without repeats. A method's own search starts from its defaults."""
    space = row.search if given is None else given
    grid = plain(dict(space)) if isinstance(space, Mapping) else None
    if grid is None or not all(isinstance(values, list) and values for values in grid.values()):
        raise ConfigurationError(
            f"The search space of {row.result.label} must list the values to try for each "
            f"hyperparameter, as in {{'lr': [0.01, 0.1]}}, not {space!r}."
        )
    # A row called "ewc(lr=0.1)" must not end up with another rate.
    grid = {name: values for name, values in grid.items() if name not in fixed}
    if not grid:
        return []
    count = min(trials, math.prod(map(len, grid.values())))
    drawn = [dict(sorted(one.items())) for one in ParameterSampler(grid, count, random_state=0)]
    if given is None:
        params = row.result.params
        drawn.insert(0, {name: params[name] for name in sorted(grid) if name in params})
    return [one for i, one in enumerate(drawn) if one not in drawn[:i]][:trials]


def _changed(method: Method, values: dict[str, Any]) -> Method:
    return Method(method.source, **method.params | values)


def _score(run: Run) -> float | None:
    return None if run.error or run.diverged else run.figures()["acc"]
