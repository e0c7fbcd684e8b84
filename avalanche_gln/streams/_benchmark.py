"""Turning samples into an Avalanche benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Literal, get_args

import numpy as np
from avalanche.benchmarks.scenarios.deprecated.classification_scenario import (
    ClassificationScenario,
)

from avalanche_gln._common.checks import seed_number
from avalanche_gln._reading.dataset import MemoryDataset
from avalanche_gln._reading.samples import Samples

Scenario = Literal["domain", "class", "task"]
InputKind = Literal["pixels", "embeddings", "table"]

MAX_EXPERIENCES = 1_000


class Benchmark(ClassificationScenario):
    """An Avalanche benchmark served from memory.

    Attributes:
        scenario: ``"domain"``, ``"class"`` or ``"task"``. Only the last has task labels.
        n_classes: the largest label plus one, which is the width of a single head.
        n_classes_per_exp: the number of distinct labels in each training experience.
        input_shape: the shape of one sample.
        class_names: the name of each label, or None if labels have no names.
        input_kind: ``"pixels"``, ``"embeddings"`` or ``"table"``, or None if that is unknown.
        backbone_bytes: the size of the backbone that embedded the samples, or 0 without one.
    """

    # Benchmarks that were pickled without these attributes fall back on the class's.
    class_names: list[str] | None = None
    input_kind: InputKind | None = None
    backbone_bytes: int = 0

    def __init__(
        self,
        train: Sequence[Samples],
        test: Sequence[Samples],
        scenario: Scenario,
        validation: float = 0.0,
        *,
        class_names: list[str] | None = None,
        input_kind: InputKind | None = None,
        backbone_bytes: int = 0,
        task_labels: Mapping[str, Sequence[np.ndarray]] | None = None,
        other_streams: Mapping[str, Sequence[Samples]] | None = None,
    ) -> None:
        check_options(scenario, validation)
        if validation:
            train, test = zip(*(part.hold_out(validation) for part in train), strict=True)
        streams = {"train": train, "test": test, **(other_streams or {})}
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
        self.class_names = class_names
        self.input_kind = input_kind
        self.backbone_bytes = backbone_bytes
        definitions = {}
        for name, parts in streams.items():
            numbers = [number if scenario == "task" else 0 for number in range(len(parts))]
            tasks: Sequence[int | np.ndarray] = task_labels[name] if task_labels else numbers
            datasets = [*map(MemoryDataset.of, parts, tasks)]
            definitions[name] = (
                datasets if name == "train" else [data.eval() for data in datasets],
                [set(np.unique(task).tolist()) for task in tasks],
            )
        super().__init__(stream_definitions=definitions)

    @property
    def classes_in_experience(self) -> dict[str, list[set[int]]]:
        """The labels of each experience, by stream name."""
        # Avalanche's version rereads every label of the stream whenever an experience is fetched.
        return self._classes


def check_options(scenario: str, validation: float, seed: int | None = None) -> None:
    """Refuse a bad option; call it before loading any data."""
    if seed is not None:
        seed_number(seed)
    if scenario not in get_args(Scenario):
        raise ValueError(f"scenario must be 'domain', 'class' or 'task', not {scenario!r}.")
    if not (isinstance(validation, Real) and 0 <= validation < 1):
        raise ValueError(f"validation must be a fraction in [0, 1), not {validation!r}.")


def class_groups(n_classes: int, n_experiences: int, seed: int | None) -> list[np.ndarray]:
    """The sorted classes of each experience. Earlier experiences take any that are left over."""
    order = np.arange(n_classes)
    if seed is not None:
        # NumPy promises that RandomState's output never changes; Generator's may.
        np.random.RandomState(seed if seed < 2**32 else divmod(seed, 2**32)).shuffle(order)
    return [np.sort(group) for group in np.array_split(order, n_experiences)]


def take_classes(samples: Samples, classes: np.ndarray, scenario: Scenario) -> Samples:
    """The samples of ``classes``. Labels restart from 0, unless ``scenario`` is ``"class"``."""
    part = samples.select(np.isin(samples.labels, classes))
    return part if scenario == "class" else replace(part, labels=classes.searchsorted(part.labels))


def split_by_class(
    train: Samples,
    test: Samples,
    n_experiences: int,
    scenario: Scenario,
    validation: float,
    seed: int | None = None,
) -> Benchmark:
    """Give each experience equally many classes of images, in the data's sample order."""
    check_options(scenario, validation, seed)
    n_classes = int(train.labels.max()) + 1
    if n_experiences < 1 or n_classes % n_experiences:
        raise ValueError(f"n_experiences must divide the {n_classes} classes: got {n_experiences}.")
    if validation:
        # Drawn within the sorted order's experiences, the share is the same for every seed.
        in_order = class_groups(n_classes, n_experiences, None)
        shares = [take_classes(train, c, "class").hold_out(validation)[1] for c in in_order]
        held = np.isin(train.rows, np.concatenate([share.rows for share in shares]))
        train, test = train.select(~held), train.select(held)
    groups = class_groups(n_classes, n_experiences, seed)
    return Benchmark(
        [take_classes(train, classes, scenario) for classes in groups],
        [take_classes(test, classes, scenario) for classes in groups],
        scenario,
        input_kind="pixels",
    )
