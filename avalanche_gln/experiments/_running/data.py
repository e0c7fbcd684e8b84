"""Building the benchmark of a comparison, in any process."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from avalanche_gln import streams
from avalanche_gln.experiments._catalog.registry import BENCHMARKS
from avalanche_gln.experiments._catalog.user_code import check_arguments, load_function
from avalanche_gln.experiments._context import Context
from avalanche_gln.experiments._names import ConfigurationError, as_call, parse_call
from avalanche_gln.experiments._running import regrouping
from avalanche_gln.experiments._running.inspection import describe, fingerprint
from avalanche_gln.experiments._running.isolation import isolated

_OWN_DATA = (
    streams.from_path,
    streams.from_table,
    streams.from_folder,
    streams.from_npz,
    streams.split_classes,
)
#: Their ``seed`` draws something else than the order of classes.
_OTHER_SEEDS = (streams.permuted_mnist, streams.omniglot)


@dataclass(frozen=True)
class Recipe:
    """Enough to build a benchmark again in another process.

    Attributes:
        source: a built-in name, ``"module:function"``, a function, or the benchmark itself.
        title: what the benchmark is called, with its options.
        options: the function's own arguments.
        features: a backbone, which runs on ``device``.
        order: the seed that draws the order of classes; None leaves them as they come.
    """

    source: Any
    title: str
    options: dict[str, Any] = field(default_factory=dict)
    scenario: str | None = None
    root: str | None = None
    validation: float = 0.0
    features: Any = None
    device: str = "cpu"
    order: int | None = None

    @classmethod
    def of(cls, benchmark: Any, **arguments: Any) -> "Recipe":
        """From the ``benchmark`` argument of ``compare``."""
        if isinstance(benchmark, os.PathLike):
            benchmark = as_call("data", {"path": os.fspath(benchmark)})
        if not isinstance(benchmark, str):
            name = getattr(_unwrapped(benchmark), "__name__", "custom")
            return cls(benchmark, name, **arguments)
        name, options = parse_call(benchmark)
        for key in options.keys() & {"scenario", "root", "validation"}:
            raise ConfigurationError(f"Give {key} as an option of the comparison, not of {name}.")
        if name == "data" and isinstance(options.get("path"), str):
            path = Path(options["path"]).expanduser().absolute()
            return cls(name, f"{path.parent.name}/{path.name}", options, **arguments)
        return cls(name, as_call(name, options), options, **arguments)

    @property
    def is_own_data(self) -> bool:
        """Whether one of our builders splits the user's data."""
        return _unwrapped(self._function()) in _OWN_DATA

    @property
    def fixed_by(self) -> str | None:
        """The argument with which the user has settled the order, if any."""
        given = getattr(self.source, "keywords", {}) | self.options
        return next((name for name in ("experience", "seed") if given.get(name) is not None), None)

    def build(self, progress: bool = False) -> tuple[Context, str]:
        """The benchmark with its description, and a digest of its data."""
        try:
            # A benchmark that draws its class order must draw the same in every process.
            with isolated(seed=0):
                context = self._context(progress)
                return context, fingerprint(context.benchmark)
        except ConfigurationError:
            raise
        except Exception as error:
            raise ConfigurationError(f"Cannot build {self.title}: {error}") from error

    def _function(self) -> Callable[..., Any]:
        source = self.source
        if isinstance(source, str) and source in BENCHMARKS:
            return getattr(streams, BENCHMARKS[source])
        return (
            load_function(source) if isinstance(source, str) or callable(source) else lambda: source
        )

    def _context(self, progress: bool) -> Context:
        """The function does whatever it has an argument for, and the rest is done to its result."""
        function = self._function()
        offered: dict[str, Any] = {"scenario": self.scenario, "validation": self.validation or None}
        offered |= {"root": self.root, "dataset_root": self.root, "features": self.features}
        if _unwrapped(function) not in _OTHER_SEEDS:
            offered["seed"] = self.order
        accepted = inspect.signature(function).parameters
        if "features" in accepted and (self.features is not None or self.is_own_data):
            offered |= {
                "progress": progress,
                "device": None if self.features is None else self.device,
            }
        arguments = {k: v for k, v in offered.items() if k in accepted and v is not None}
        check_arguments(self.title.partition("(")[0], function, **arguments | self.options)
        context = describe(function(**arguments | self.options))
        if self.scenario not in (None, context.scenario):
            raise ValueError(f"Its scenario is {context.scenario!r}, not {self.scenario!r}.")
        if not regrouping.is_plain(context.benchmark):
            context = describe(regrouping.plain(context))
        if self.validation and "validation" not in arguments:
            context = describe(regrouping.held_out(context, self.validation))
        if self.order is not None and "seed" not in arguments:
            context = describe(regrouping.shuffled(context, self.order))
        if self.features is not None and "features" not in arguments:
            where: dict[str, Any] = {"device": self.device, "progress": progress}
            context = describe(streams.with_features(context.benchmark, self.features, **where))
        return context


def _unwrapped(function: Any) -> Any:
    return function.func if isinstance(function, partial) else function
