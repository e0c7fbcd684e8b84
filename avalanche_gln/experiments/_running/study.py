"""The steps of one comparison: a stream for each seed, the rows, their tuning and their runs."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from avalanche_gln.experiments._catalog.registry import default_methods
from avalanche_gln.experiments._measurements import MethodResult
from avalanche_gln.experiments._names import ConfigurationError, Method
from avalanche_gln.experiments._running import inspection, plan
from avalanche_gln.experiments._running.data import Recipe
from avalanche_gln.experiments._running.data_warnings import DataWarnings
from avalanche_gln.experiments._running.runner import Runner, Stream, Task
from avalanche_gln.experiments._running.tuning import Space, Tuning

_TUNING_SHARE = 0.2


class Study:
    """Builds the data and the rows, from ``compare``'s arguments, or refuses them."""

    def __init__(
        self,
        recipe: Recipe,
        orders: str | None,
        seeds: list[int],
        methods: list[Method] | None,
        runner: Runner,
    ) -> None:
        if orders == "shuffled" and recipe.fixed_by:
            raise ConfigurationError(
                f"The order cannot be shuffled, since {recipe.fixed_by} already settles it."
            )
        by_default = recipe.is_own_data and not recipe.fixed_by
        self._shuffled = by_default if orders is None else orders == "shuffled"
        self._recipe, self._runner, self._seeds = recipe, runner, seeds
        self._tuning: dict[str, Any] | None = None
        self._warnings = DataWarnings()
        first = self._stream(recipe, seeds[0])
        self._context = context = first.context
        named = getattr(context.benchmark, "class_names", None) and not isinstance(
            recipe.source, str
        )
        own_data = bool(
            recipe.is_own_data or named or context.input_kind in ("embeddings", "table")
        )
        self._methods = methods or list(map(Method, default_methods(context.scenario, own_data)))
        self._rows = list(map(self._describe, self._methods))
        later = (self._stream(recipe, seed) if self._shuffled else first for seed in seeds[1:])
        self._streams = dict(zip(seeds, [first, *later], strict=True))

    def tune(self, spaces: Mapping[str, Space], trials: int, validation: float) -> None:
        """Replace each row by its winner on validation data, with the first seed and its order."""
        tuning = Tuning(self._methods, self._describe, spaces, trials)
        share, seed = validation or _TUNING_SHARE, self._seeds[0]
        stream = self._stream(replace(self._recipe, validation=share), seed, "While tuning: ")
        self._rows = tuning.winners(self._runner, stream, seed)
        self._tuning = {"trials": trials, "validation": float(share), "seed": seed}

    def run(self) -> list[MethodResult]:
        """The rows, each with a run for each seed."""
        tasks = [Task(row, *place) for row in self._rows for place in self._streams.items()]
        self._runner.try_out(tasks)
        runs = iter(self._runner.run(tasks, "Runs"))
        return [replace(row.result, runs=[next(runs) for _ in self._seeds]) for row in self._rows]

    def configuration(self) -> dict[str, Any]:
        """What ``Comparison.configuration`` holds."""
        streams = {f"seed {seed}": stream for seed, stream in self._streams.items()}
        if not self._shuffled:
            streams = {"every seed": self._streams[self._seeds[0]]}
        final, own = zip(*(inspection.chance(s.context) for s in streams.values()), strict=True)
        features, digests = self._recipe.features, "".join(s.data for s in streams.values())
        if features is not None:
            named = isinstance(features, str | os.PathLike)
            features = os.fspath(features) if named else type(features).__name__
        return {
            "benchmark": self._recipe.title,
            "options": self._recipe.options or None,
            "features": features,
            "backbone_bytes": getattr(self._context.benchmark, "backbone_bytes", 0),
            "scenario": self._context.scenario,
            "n_experiences": self._context.n_experiences,
            "orders": "shuffled" if self._shuffled else "fixed",
            "validation": float(self._recipe.validation),
            "tuning": self._tuning,
            "data": hashlib.sha256(digests.encode()).hexdigest(),
            "data_warnings": self._warnings.texts,
            "seeds": self._seeds,
            "device": self._runner.device,
            "threads": self._runner.threads,
            "evaluate": self._runner.evaluate,
            "chance": float(np.mean(final)),
            "chance_when_trained": np.mean(own, axis=0).tolist(),
            "classes": {name: inspection.class_names(s.context) for name, s in streams.items()},
        }

    def _stream(self, recipe: Recipe, seed: int, role: str = "") -> Stream:
        ordered = replace(recipe, order=seed) if self._shuffled else recipe
        with self._warnings.recording(role):
            return Stream.of(ordered, self._runner.progress)

    def _describe(self, method: Method) -> plan.Row:
        # A user's function gets no built-in benchmark's settings by sharing its name, and
        # embeddings get none of those that were chosen for pixels.
        source = self._recipe.source
        as_shipped = isinstance(source, str) and self._recipe.features is None
        return plan.describe(method, source if as_shipped else "", self._context)
