"""Building the benchmark of a comparison, and recognising it again."""

import hashlib
import inspect
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from avalanche_gln import streams
from avalanche_gln._reading.reader import direct_reader, read_tensors
from avalanche_gln.experiments._catalog.registry import BENCHMARKS
from avalanche_gln.experiments._catalog.user_code import check_arguments, load_function
from avalanche_gln.experiments._context import Context
from avalanche_gln.experiments._names import ConfigurationError, as_call, parse_call
from avalanche_gln.experiments._running.isolation import isolated

_PROBES = 64
_REHEARSAL_SAMPLES = 32


@dataclass(frozen=True)
class Recipe:
    """Enough to build a benchmark again in another process.

    ``source`` is a built-in name, ``"module:function"``, a function, or the benchmark itself.
    """

    source: Any
    options: dict[str, Any] = field(default_factory=dict)
    scenario: str | None = None
    root: str | None = None
    validation: float = 0.0

    @classmethod
    def of(cls, benchmark: Any, **arguments: Any) -> "Recipe":
        """From the ``benchmark`` argument of ``compare``."""
        if not isinstance(benchmark, str):
            return cls(benchmark, **arguments)
        name, options = parse_call(benchmark)
        for key in options.keys() & arguments.keys():
            raise ConfigurationError(f"Give {key} as an option of the comparison, not of {name}.")
        return cls(name, options, **arguments)

    @property
    def name(self) -> str:
        """What the benchmark is called, without its options."""
        source = self.source
        return source if isinstance(source, str) else getattr(source, "__name__", "custom")

    @property
    def title(self) -> str:
        """What the benchmark is called, with its options."""
        return as_call(self.name, self.options)

    def build(self) -> tuple[Context, str]:
        """The benchmark with its description, and a digest of its data."""
        try:
            # A benchmark that draws its class order must draw the same in every process.
            with isolated(seed=0):
                context = self._describe(self._benchmark())
                return context, _fingerprint(context.benchmark)
        except ConfigurationError:
            raise
        except Exception as error:
            raise ConfigurationError(f"Cannot build {self.title}: {error}") from error

    def _benchmark(self) -> Any:
        source = self.source
        if isinstance(source, str) and source in BENCHMARKS:
            source = getattr(streams, BENCHMARKS[source])
        ready = not (isinstance(source, str) or callable(source))
        function = (lambda: source) if ready else load_function(source)
        accepted = inspect.signature(function).parameters
        if self.validation and "validation" not in accepted:
            raise ConfigurationError(f"The benchmark {self.name} takes no validation argument.")
        offered = {"scenario": self.scenario, "validation": self.validation or None}
        offered |= {"root": self.root, "dataset_root": self.root}
        arguments = {k: v for k, v in offered.items() if k in accepted and v is not None}
        check_arguments(self.name, function, **arguments | self.options)
        return function(**arguments | self.options)

    def _describe(self, benchmark: Any) -> Context:
        if not (hasattr(benchmark, "train_stream") and hasattr(benchmark, "test_stream")):
            raise ValueError(f"{type(benchmark).__name__} has no train_stream and test_stream.")
        train, test = list(benchmark.train_stream), list(benchmark.test_stream)
        if not train or len(train) != len(test):
            raise ValueError(
                "An accuracy matrix needs a test experience for each training experience, "
                f"but there are {len(test)} and {len(train)}."
            )
        if not all(len(experience.dataset) for experience in train + test):
            raise ValueError("One of its experiences has no samples.")
        labels = [set(_labels(experience.dataset).tolist()) for experience in train + test]
        scenario = getattr(benchmark, "scenario", None) or _scenario(train, labels[: len(train)])
        if self.scenario not in (None, scenario):
            raise ValueError(f"Its scenario is {scenario!r}, not {self.scenario!r}.")
        shape = tuple(train[0].dataset[0][0].shape)
        n_classes, kind = 1 + max(map(max, labels)), getattr(benchmark, "input_kind", None)
        return Context(benchmark, scenario, shape, n_classes, len(train), input_kind=kind)


def _scenario(train: list[Any], labels: list[set[int]]) -> str:
    if any(task for experience in train for task in getattr(experience, "task_labels", ())):
        return "task"
    return "domain" if all(own == labels[0] for own in labels) else "class"


def _labels(dataset: Any) -> np.ndarray:
    if (reader := direct_reader(dataset)) is not None and len(reader.sources) == 1:
        return reader.sources[0].labels[reader.position]
    if hasattr(dataset, "targets"):
        return np.array([int(label) for label in dataset.targets])
    return read_tensors(dataset)[1].numpy()


def _fingerprint(benchmark: Any) -> str:
    """Covers every label, and every input of our streams or a spread of those of any other."""
    digest, hashed = hashlib.sha256(), set()
    for experience in (*benchmark.train_stream, *benchmark.test_stream):
        dataset = experience.dataset
        arrays = [_labels(dataset), np.array(sorted(getattr(experience, "task_labels", ())))]
        if (reader := direct_reader(dataset)) is not None:
            arrays += [reader.source, reader.position]
            for samples in reader.sources:
                # Experiences often share one array.
                arrays += [samples.rows] + ([] if id(samples.data) in hashed else [samples.data])
                hashed.add(id(samples.data))
        arrays.append(_spread(dataset, _PROBES)[0].float().numpy())
        for array in arrays:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _spread(dataset: Any, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    places = np.unique(np.linspace(0, len(dataset) - 1, count).astype(int))
    samples = [dataset[place] for place in places.tolist()]
    if not isinstance(samples[0][0], torch.Tensor):
        raise ValueError(f"Its inputs must be tensors, not {type(samples[0][0]).__name__}.")
    return torch.stack([s[0] for s in samples]), torch.tensor([int(s[1]) for s in samples])


def miniature(context: Context) -> streams.Benchmark:
    """The first two experiences, cut down to a few samples: enough to try a method on."""
    first = [context.benchmark.train_stream[i] for i in range(min(context.n_experiences, 2))]
    pairs = [_spread(experience.dataset, _REHEARSAL_SAMPLES) for experience in first]
    scenario: Any = context.scenario
    return streams.from_tensors(pairs, pairs, scenario)
