"""Turning samples into an Avalanche benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Literal, get_args

import numpy as np
from avalanche.benchmarks.scenarios.deprecated.classification_scenario import (
    ClassificationScenario,
)

from avalanche_gln._reading.dataset import MemoryDataset
from avalanche_gln._reading.samples import Samples

Scenario = Literal["domain", "class", "task"]


class Benchmark(ClassificationScenario):
    """An Avalanche benchmark served from memory.

    Attributes:
        scenario: ``"domain"``, ``"class"`` or ``"task"``. Only the last has task labels.
        n_classes: the largest label plus one, which is the width of a single head.
        n_classes_per_exp: the number of distinct labels in each training experience.
        input_shape: the shape of one sample.
    """

    def __init__(
        self,
        train: Sequence[Samples],
        test: Sequence[Samples],
        scenario: Scenario,
        validation: float = 0.0,
    ) -> None:
        check_options(scenario, validation)
        if validation:
            train, test = zip(*(part.hold_out(validation) for part in train), strict=True)
        streams = {"train": train, "test": test}
        for name, parts in streams.items():
            for number, part in enumerate(parts):
                if len(part) == 0:
                    role = "validation" if validation and name == "test" else name
                    raise ValueError(f"Experience {number} has no {role} samples.")
        self._classes = {
            name: [set(np.unique(part.labels).tolist()) for part in parts]
            for name, parts in streams.items()
        }
        self.scenario = scenario
        self.n_classes = 1 + max(int(part.labels.max()) for part in (*train, *test))
        self.n_classes_per_exp = [len(classes) for classes in self._classes["train"]]
        self.input_shape = tuple(train[0].data.shape[1:])
        tasks = [number if scenario == "task" else 0 for number in range(len(train))]
        super().__init__(
            stream_definitions={
                "train": ([*map(MemoryDataset.of, train, tasks)], tasks),
                "test": ([data.eval() for data in map(MemoryDataset.of, test, tasks)], tasks),
            }
        )

    @property
    def classes_in_experience(self) -> dict[str, list[set[int]]]:
        """The labels of each experience, by stream name."""
        # Avalanche's version rereads every label of the stream whenever an experience is fetched.
        return self._classes


def check_options(scenario: str, validation: float) -> None:
    """Refuse a bad ``scenario`` or ``validation``; call it before loading any data."""
    if scenario not in get_args(Scenario):
        raise ValueError(f"scenario must be 'domain', 'class' or 'task', not {scenario!r}.")
    if not (isinstance(validation, Real) and 0 <= validation < 1):
        raise ValueError(f"validation must be a fraction in [0, 1), not {validation!r}.")


def split_by_class(
    train: Samples, test: Samples, n_experiences: int, scenario: Scenario, validation: float
) -> Benchmark:
    """Give each experience an equal run of consecutive classes, in the data's sample order.

    Labels restart from 0 in each experience, unless ``scenario`` is ``"class"``.
    """
    n_classes = int(train.labels.max()) + 1
    if n_experiences < 1 or n_classes % n_experiences:
        raise ValueError(f"n_experiences must divide the {n_classes} classes: got {n_experiences}.")
    size = n_classes // n_experiences

    def split(samples: Samples) -> list[Samples]:
        parts = [samples.select(samples.labels // size == i) for i in range(n_experiences)]
        return parts if scenario == "class" else [replace(p, labels=p.labels % size) for p in parts]

    return Benchmark(split(train), split(test), scenario, validation)
