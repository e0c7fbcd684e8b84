"""The comparison itself: plan, skip what is done, run the rest, report."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from avalanche_gln.experiments._catalog.record import SCENARIOS
from avalanche_gln.experiments._catalog.registry import (
    BENCHMARKS,
    DEFAULT_METHODS,
    DEFAULT_SEEDS,
)
from avalanche_gln.experiments._catalog.settings import resolve
from avalanche_gln.experiments._measurements import Run
from avalanche_gln.experiments._names import (
    ConfigurationError,
    Method,
    as_method,
    parse_call,
    unknown,
)
from avalanche_gln.experiments._results import Comparison
from avalanche_gln.experiments._running.store import Store

if TYPE_CHECKING:
    from avalanche_gln.experiments._context import Context
    from avalanche_gln.experiments._running.job import Job


def compare(
    methods: Iterable[str | Method | Callable[..., Any]] = DEFAULT_METHODS,
    benchmark: Any = "digits",
    *,
    scenario: str | None = None,
    seeds: Iterable[int] = DEFAULT_SEEDS,
    validation: float = 0.0,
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
            functions, or :class:`Method` objects.
        benchmark: a name, written in the same ways, a function, or an Avalanche benchmark.
        scenario: ``"domain"``, ``"class"`` or ``"task"``; by default the benchmark's own.
        seeds: one run of each method for each. They do not change the benchmark.
        validation: score on this share of the training data, held out, instead of the test data.
        root: the data folder; by default ``$AVALANCHE_GLN_DATA``, or else Avalanche's.
        device: where to train.
        threads: PyTorch's threads in each run. It is fixed, since it can change rounding.
        out: a folder for the results and the report. Runs that it already holds are skipped.
        jobs: the number of local processes.
        scheduler: the address of a Dask scheduler to run on instead.
        progress: show progress bars on standard error.

    Raises:
        ConfigurationError: before any run, if the request cannot work.

    Example:
        >>> result = compare(["slda"], scenario="class", seeds=[0], progress=False)
        >>> result["slda"].mean("acc") > 0.9
        True
    """
    wanted = _checked_methods(methods)
    _check_options(benchmark, scenario, threads, jobs, scheduler)
    store = None if out is None else Store(out)
    with ExitStack() as stack:
        bar = stack.enter_context(tqdm(desc="Loading", bar_format="{desc}", disable=not progress))
        # Only now, so that a slip is reported without the wait for Avalanche.
        from avalanche_gln.experiments._running import executors, plan
        from avalanche_gln.experiments._running.data import Recipe
        from avalanche_gln.experiments._running.job import Job, versions

        remote = scheduler is not None
        seeds, device = plan.checked_seeds(seeds), plan.checked_device(device, remote)
        root = None if root is None else os.fspath(root)
        recipe = Recipe.of(benchmark, scenario=scenario, root=root, validation=validation)
        context, data = recipe.build()
        scenario = context.scenario
        # A user's function gets no built-in benchmark's settings by sharing its name.
        known_as = recipe.source if isinstance(recipe.source, str) else ""
        rows, labels = [], {}
        done: dict[str, Run] = {}
        pending: dict[str, Job] = {}
        for method in wanted:
            row, code = plan.describe(method, known_as, context)
            shared = (method.source, row.params, code, recipe, scenario, data)
            own = [Job(*shared, seed, device, int(threads), versions()) for seed in seeds]
            rows.append((row, [job.key for job in own]))
            for job in own:
                labels[job.key] = row.label
                if store and (run := store.load(job.key)):
                    done[job.key] = run
                else:
                    pending[job.key] = job
        for key, job in pending.items():
            bar.set_description_str(f"Trying {labels[key]} (the first use compiles its kernels)")
            plan.try_out(labels[key], job, context, remote)

        todo = list(pending.values())
        if scheduler is not None and todo:
            runs = executors.on_cluster(todo, stack.enter_context(executors.connected(scheduler)))
        elif jobs > 1:
            runs = executors.on_processes(todo, jobs)
        else:
            runs = _in_this_process(todo, context, labels, progress)
        bar.leave = False
        bar.close()
        counts = {"total": len(labels), "initial": len(done)}
        bar = stack.enter_context(tqdm(desc="Runs", unit="run", disable=not progress, **counts))
        for run in stack.enter_context(closing(runs)):
            if store:
                store.save(run)
            done[run.key] = run
            bar.update()

    configuration = {
        "benchmark": recipe.title,
        "scenario": scenario,
        "n_experiences": context.n_experiences,
        "validation": float(validation),
        "data": data,
        "seeds": seeds,
        "device": device,
        "threads": int(threads),
    }
    filled = [replace(row, runs=[done[key] for key in keys]) for row, keys in rows]
    comparison = Comparison(configuration, dict(versions()), filled)
    if store:
        comparison.save(store.folder)
    return comparison


def _in_this_process(
    jobs: list["Job"], context: "Context", labels: dict[str, str], progress: bool
) -> Generator[Run, None, None]:
    from avalanche_gln.experiments._running.job import execute

    for job in jobs:
        title, total = f"{labels[job.key]}, seed {job.seed}", context.n_experiences
        # None shows the bar on a terminal only; in a log its redrawing would be noise.
        disable = None if progress else True
        with tqdm(desc=title, total=total, unit="experience", leave=False, disable=disable) as bar:
            run = execute(job, context, bar.update)
        yield run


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


def _check_options(benchmark: Any, scenario: Any, threads: Any, jobs: Any, scheduler: Any) -> None:
    if isinstance(benchmark, str):
        name = parse_call(benchmark)[0]
        if ":" not in name and name not in BENCHMARKS:
            raise unknown("benchmark", name, BENCHMARKS)
    if scenario is not None and scenario not in SCENARIOS:
        raise unknown("scenario", str(scenario), SCENARIOS)
    for name, value in (("threads", threads), ("jobs", jobs)):
        if not isinstance(value, Integral) or value < 1:
            raise ConfigurationError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    if scheduler is not None and jobs > 1:
        raise ConfigurationError("Choose local jobs or a scheduler, not both.")
