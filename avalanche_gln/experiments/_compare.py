"""The comparison itself: check the request, build the data, tune, run, and save."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any

from tqdm.auto import tqdm

from avalanche_gln.experiments._catalog.record import SCENARIOS
from avalanche_gln.experiments._catalog.registry import BENCHMARKS, DEFAULT_SEEDS, DEFAULT_TRIALS
from avalanche_gln.experiments._catalog.settings import resolve
from avalanche_gln.experiments._names import (
    ConfigurationError,
    Method,
    as_method,
    parse_call,
    unknown,
)
from avalanche_gln.experiments._results import Comparison
from avalanche_gln.experiments._running.store import Store

ORDERS = ("fixed", "shuffled")
EVALUATIONS = ("all", "seen", "last")
_MOST = {"threads": 1024, "jobs": 256, "trials": 1000}


class NotSavedError(OSError):
    """The comparison finished, and is this error's ``comparison``, but a file was not written."""

    comparison: Comparison


def compare(
    methods: Iterable[str | Method | Callable[..., Any]] | None = None,
    benchmark: Any = "digits",
    features: Any = None,
    orders: str | None = None,
    tune: bool | Mapping[str, Mapping[str, Sequence[Any]]] = False,
    *,
    trials: int = DEFAULT_TRIALS,
    scenario: str | None = None,
    seeds: Iterable[int] = DEFAULT_SEEDS,
    validation: float = 0.0,
    evaluate: str = "all",
    root: str | os.PathLike[str] | None = None,
    device: Any = "cpu",
    threads: int = 1,
    out: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> Comparison:
    """Train every method with every seed on one benchmark, and measure it.

    A run that fails does not stop the others: see ``Comparison.failures``.

    Args:
        methods: names such as ``"ewc"``, ``"ewc(ewc_lambda=100)"`` or ``"module:function"``,
            functions, or :class:`Method` objects. By default, a list that suits the benchmark.
        benchmark: a name, written in the same ways, a function, an Avalanche benchmark, or the
            ``pathlib.Path`` of your own data.
        features: a backbone that embeds each sample once: a model's name, or a module.
        orders: with ``"shuffled"`` each seed also draws the order of the classes, and with
            ``"fixed"`` it does not. The default shuffles only your own data, if it is split here.
        tune: True tunes each method on validation data first. A mapping such as
            ``{"ewc": {"lr": [0.01, 0.1]}}`` does too, with your search space for those it names.
        trials: the number of settings that tuning tries for each method.
        scenario: ``"domain"``, ``"class"`` or ``"task"``; by default the benchmark's own.
        seeds: one run of each method for each.
        validation: score on this share of the training data, held out, instead of the test data.
            With ``tune``, it is the share that scores the trials, by default a fifth.
        evaluate: what is tested after each experience. ``"seen"``, the experiences trained so
            far, halves the testing and gives no FWT. ``"last"`` tests only at the end, for ACC.
        root: the data folder; by default ``$AVALANCHE_GLN_DATA``, or else Avalanche's.
        device: where to embed and train.
        threads: PyTorch's threads in each run. It is fixed, since it can change rounding.
        out: a folder for the results and the report. Runs that it already holds are skipped.
        jobs: the number of local processes.
        scheduler: the address of a Dask scheduler to run on instead.
        progress: show progress bars on standard error.

    Raises:
        ConfigurationError: before any run, if the request cannot work.
        OSError: if the results cannot be saved. Its ``comparison`` holds them.

    Example:
        >>> result = compare(["slda"], scenario="class", seeds=[0], progress=False)
        >>> result["slda"].mean("acc") > 0.9
        True
    """
    wanted = None if methods is None else _checked_methods(methods)
    _check_names(benchmark, scenario, orders)
    if evaluate not in EVALUATIONS:
        raise unknown("evaluation", str(evaluate), EVALUATIONS)
    _check_numbers(threads=threads, jobs=jobs, trials=trials)
    if not isinstance(tune, bool | Mapping):
        raise ConfigurationError(f"tune must be True, False or search spaces, not {tune!r}.")
    if scheduler is not None and jobs > 1:
        raise ConfigurationError("Choose local jobs or a scheduler, not both.")
    with nullcontext() if out is None else Store(out) as store:
        with tqdm(desc="Loading", bar_format="{desc}", leave=False, disable=not progress):
            # Only now, so that a slip is reported without the wait for Avalanche.
            from avalanche_gln.experiments._reporting.statistics import flags
            from avalanche_gln.experiments._running import plan
            from avalanche_gln.experiments._running.data import Recipe
            from avalanche_gln.experiments._running.job import versions
            from avalanche_gln.experiments._running.runner import Runner
            from avalanche_gln.experiments._running.study import Study

        seeds, remote = plan.checked_seeds(seeds), scheduler is not None
        device = plan.checked_device(device, remote)
        runner = Runner(device, int(threads), evaluate, store, jobs, scheduler, progress)
        recipe = Recipe.of(
            benchmark,
            scenario=scenario,
            root=None if root is None else os.fspath(root),
            validation=validation if tune is False else 0.0,
            features=features,
            device="cpu" if remote else runner.device,  # A cluster's client may lack the device.
        )
        study = Study(recipe, orders, seeds, wanted, runner)
        if tune is not False:
            study.tune({} if tune is True else tune, int(trials), validation)
        rows, configuration = study.run(), study.configuration()
        flagged = [replace(row, flags=flags(row, configuration)) for row in rows]
        comparison = Comparison(configuration, dict(versions()), flagged)
        if store:
            _save(comparison, store)
    return comparison


def _save(comparison: Comparison, store: Store) -> None:
    try:
        comparison.save(store.folder)
    except OSError as error:
        failure = NotSavedError(error.errno, error.strerror, error.filename or str(store.folder))
        failure.comparison = comparison
        raise failure from error


def _checked_methods(methods: Any) -> list[Method]:
    single = isinstance(methods, str | Method) or callable(methods)
    wanted = [as_method(method) for method in ([methods] if single else methods)]
    if not wanted:
        raise ConfigurationError("Name at least one method.")
    labels = [method.label for method in wanted]
    for method in wanted:
        if labels.count(method.label) > 1:
            raise ConfigurationError(f"{method.label} is listed twice; give one another label=.")
        if isinstance(method.source, str) and ":" not in method.source:
            resolve(method.source, "digits", "domain", method.params)
    return wanted


def _check_names(benchmark: Any, scenario: Any, orders: Any) -> None:
    if isinstance(benchmark, str):
        name = parse_call(benchmark)[0]
        if ":" not in name and name not in BENCHMARKS:
            if os.path.exists(benchmark):
                raise ConfigurationError(
                    f"{benchmark} is a path: give it as --data, or in Python as a pathlib.Path."
                )
            raise unknown("benchmark", name, BENCHMARKS)
    for kind, value, choices in (("scenario", scenario, SCENARIOS), ("orders", orders, ORDERS)):
        if value is not None and value not in choices:
            raise unknown(kind, str(value), choices)


def _check_numbers(**numbers: Any) -> None:
    for name, value in numbers.items():
        if not isinstance(value, Integral) or not 1 <= int(value) <= _MOST[name]:
            raise ConfigurationError(
                f"{name} must be a whole number from 1 to {_MOST[name]}, not {value!r}."
            )
