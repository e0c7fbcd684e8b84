"""Turning a request into jobs, and refusing what cannot work before anything is trained."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Any

import torch

from avalanche_gln.experiments._catalog.registry import record
from avalanche_gln.experiments._catalog.settings import input_kind, resolve
from avalanche_gln.experiments._catalog.user_code import check_arguments, load_function
from avalanche_gln.experiments._context import Context
from avalanche_gln.experiments._measurements import MethodResult
from avalanche_gln.experiments._names import ConfigurationError, Method
from avalanche_gln.experiments._running.digests import code_digest
from avalanche_gln.experiments._running.job import Job, rehearse

_TRAITS = ("keeps_samples", "uses_task_ids", "sees_future")
_MOST_SEEDS = 1000


@dataclass(frozen=True)
class Row:
    """A method's row, still without runs.

    Attributes:
        source: its built-in name, or the user's function or its name.
        code: a digest of the user's function.
        search: its own search space.
    """

    result: MethodResult
    source: Any
    code: str | None
    search: dict[str, list[Any]]


def describe(method: Method, benchmark: str, context: Context) -> Row:
    """The row of a method, with the settings that ship for the ``benchmark`` of this name."""
    source, scenario = method.source, context.scenario
    if isinstance(source, str) and ":" not in source:
        entry = record(source)
        if scenario not in entry.scenarios:
            raise ConfigurationError(
                f"{source} cannot run in the {scenario} scenario: {entry.limit}. "
                f"It needs the scenario {' or '.join(entry.scenarios)}."
            )
        name, code, search = source, None, entry.search
        params, settings = resolve(source, benchmark, scenario, method.params, input_kind(context))
        traits: dict[str, Any] = entry.traits(params, scenario)
    else:
        function = load_function(source)
        name = source if isinstance(source, str) else getattr(source, "__name__", "custom")
        check_arguments(name, function, None, **method.params)
        code, search = code_digest(function), getattr(function, "search", {})
        params, settings = method.params, "custom"
        traits = {trait: getattr(function, trait, None) for trait in _TRAITS}
        for trait, value in traits.items():
            if not isinstance(value, bool | None):
                raise ConfigurationError(f"{name}.{trait} must be True or False, not {value!r}.")
    result = MethodResult(method.label, name, params, settings, **traits, runs=[])
    return Row(result, source, code, search)


def try_out(label: str, job: Job, context: Context, remote: bool) -> None:
    """Refuse a method that fails on a few samples. A cluster's client may lack the device."""
    try:
        rehearse(replace(job, device="cpu") if remote else job, context)
    except Exception as error:
        raise ConfigurationError(f"{label} cannot run on {job.recipe.title}: {error}") from error


def checked_device(device: Any, remote: bool) -> str:
    """The device's name, once it is known to work."""
    try:
        name = str(torch.device(device))
        if not remote:
            torch.zeros(1, device=name).item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ConfigurationError(f"Cannot use the device {device!r}: {reason}") from error
    return name


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    """The seeds as a list of distinct integers."""
    listed = list(islice(seeds, _MOST_SEEDS + 1)) if isinstance(seeds, Iterable) else []
    if len(listed) > _MOST_SEEDS:
        raise ConfigurationError(f"There may be {_MOST_SEEDS} seeds at most.")
    whole = all(isinstance(seed, Integral) and 0 <= seed < 2**32 for seed in listed)
    if not listed or not whole or len(set(listed)) < len(listed):
        raise ConfigurationError(
            f"seeds must list distinct whole numbers from 0 to 2**32 - 1, not {seeds!r}."
        )
    return [int(seed) for seed in listed]
