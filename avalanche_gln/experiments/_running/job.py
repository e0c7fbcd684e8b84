"""One method with one seed: what identifies the run, and how it is carried out."""

import hashlib
import json
import platform
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any

from avalanche.logging import TextLogger

from avalanche_gln import __version__
from avalanche_gln.experiments._catalog.registry import record
from avalanche_gln.experiments._catalog.user_code import load_function
from avalanche_gln.experiments._context import Context
from avalanche_gln.experiments._measurements import DIVERGED, Run
from avalanche_gln.experiments._running.data import Recipe
from avalanche_gln.experiments._running.digests import package_digest
from avalanche_gln.experiments._running.inspection import miniature
from avalanche_gln.experiments._running.isolation import isolated
from avalanche_gln.experiments._running.probes import Predictions, chosen_values, now
from avalanche_gln.experiments._running.state_size import state_bytes
from avalanche_gln.strategies import AccuracyMatrixPlugin

_LIBRARIES = ("avalanche-lib", "torch", "torchvision", "torchmetrics", "numpy", "numba")
_SIZES = {"regions": "n_regions", "prototypes": "n_prototypes"}
_rehearsed: set[tuple[Any, ...]] = set()
_built: dict[str, Context] = {}


@cache
def versions() -> dict[str, str]:
    """The libraries that a result depends on."""
    return {"avalanche-gln": __version__} | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Job:
    """All that a worker needs. ``code`` and ``data`` are digests of user code and of the data."""

    source: str | Callable[..., Any]
    params: dict[str, Any]
    code: str | None
    recipe: Recipe
    scenario: str
    data: str
    seed: int
    device: str
    threads: int
    evaluate: str
    versions: dict[str, str]

    @property
    def built_in(self) -> bool:
        """Whether the method is one of the registry's."""
        return self.code is None

    @property
    def key(self) -> str:
        """A digest of everything that can change the result, and of nothing else."""
        name = self.source if isinstance(self.source, str) else None
        identity = [name, self.params, self.code, self.seed, self.device, self.threads]
        identity += [self.recipe.title, self.scenario, self.data, self.versions, package_digest()]
        identity.append(self.evaluate)
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]


def execute(job: Job, context: Context | None = None, step: Callable[[], Any] = int) -> Run:
    """Carry out the run, calling ``step`` after each experience. A failure is a result too."""
    try:
        with isolated(job.seed, job.threads):
            context = context or _rebuild(job)
            rehearse(job, context)
        with isolated(job.seed, job.threads), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            run = _train(job, context, context.benchmark, step)
    except (Exception, SystemExit):
        return Run(job.seed, job.key, error=traceback.format_exc())
    notable = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
    notes = [text for text in dict.fromkeys(notable) if not text.startswith("No loggers")]
    return replace(run, warnings=notes)


def rehearse(job: Job, context: Context) -> None:
    """Try a built-in method on a few samples, once in each process.

    That shows whether it can work, and keeps compiling and lazy imports out of its timing.
    """
    # Another order of the same classes has another digest, but nothing new to compile.
    key = replace(job, seed=0, data="").key, context.input_shape, context.n_classes
    if job.built_in and key not in _rehearsed:
        # Recorded and dropped, because Avalanche overrides filters for its deprecations.
        with isolated(0, job.threads), warnings.catch_warnings(record=True, action="ignore"):
            _train(job, context, miniature(context), int)
        _rehearsed.add(key)


def _rebuild(job: Job) -> Context:
    if different := job.versions.items() - versions().items():
        needed = ", ".join(f"{name} {number}" for name, number in sorted(different))
        raise RuntimeError(f"This worker has other libraries than the client, which has {needed}.")
    if job.data + job.scenario not in _built:
        _built.clear()
        context, data = job.recipe.build()
        if data != job.data:
            raise RuntimeError(f"{job.recipe.title} has other data on this worker than the client.")
        _built[job.data + job.scenario] = context
    return _built[job.data + job.scenario]


def _train(job: Job, context: Context, benchmark: Any, step: Callable[[], Any]) -> Run:
    strategy = _strategy(job, replace(context, seed=job.seed, device=job.device))
    recorder = AccuracyMatrixPlugin(benchmark.test_stream.name)
    predictions = Predictions(job.device)
    strategy.plugins[:0] = [recorder, predictions]
    backbone = getattr(benchmark, "backbone_bytes", 0)
    seconds, cpu_seconds, sizes = [], [], dict[str, list[int]]()
    tests, size = benchmark.test_stream, len(benchmark.train_stream)
    # How many test experiences to evaluate before any training, and after each experience.
    counts = {
        "all": [size] * (size + 1),
        "seen": list(range(size + 1)),
        "last": [0] * size + [size],
    }[job.evaluate]
    if counts[0]:
        strategy.eval(tests)
    for experience, count in zip(benchmark.train_stream, counts[1:], strict=True):
        start, cpu_start = now(job.device), time.process_time()
        strategy.train(experience)
        seconds.append(now(job.device) - start)
        cpu_seconds.append(time.process_time() - cpu_start)
        if count:
            strategy.eval(tests if count == size else tests[:count])
            last = predictions.take()
        sizes.setdefault("bytes", []).append(state_bytes(strategy) + backbone)
        for name, attribute in _SIZES.items():
            if isinstance(getattr(strategy.model, attribute, None), int):
                sizes.setdefault(name, []).append(getattr(strategy.model, attribute))
        step()
    if not all(weight.isfinite().all() for weight in strategy.model.parameters()):
        warnings.warn(DIVERGED, stacklevel=1)
    result = recorder.compute()
    rows = [result["untrained"], *result["matrix"]]
    if any(row[:count].isnan().any() for row, count in zip(rows, counts, strict=True)):
        raise RuntimeError("The strategy's eval skipped experiences, or its plugins' hooks.")
    return Run(
        job.seed,
        job.key,
        matrix=result["matrix"].tolist(),
        untrained=result["untrained"].tolist(),
        train_seconds=seconds,
        cpu_seconds=cpu_seconds,
        sizes=sizes,
        machine=f"{platform.platform()}, Python {platform.python_version()}",
        used=chosen_values(strategy, job.params),
        **last,
    )


def _strategy(job: Job, context: Context) -> Any:
    build = record(str(job.source)).build if job.built_in else load_function(job.source)
    strategy = build(context, **job.params)
    if not all(hasattr(strategy, name) for name in ("train", "eval", "plugins", "evaluator")):
        raise TypeError(f"A method must return a strategy, not {type(strategy).__name__}.")
    # Avalanche's default logger would write over the progress bars.
    evaluator = strategy.evaluator
    evaluator.loggers = [one for one in evaluator.loggers if not isinstance(one, TextLogger)]
    return strategy
