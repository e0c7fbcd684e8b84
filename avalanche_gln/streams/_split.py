"""Deciding, from the labels alone, which rows each experience trains and is tested on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from avalanche_gln._common.checks import real_number, whole_number
from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import (
    MAX_EXPERIENCES,
    Benchmark,
    InputKind,
    Scenario,
    check_options,
    class_groups,
    take_classes,
)
from avalanche_gln.streams._labels import class_names, experience_names, listing

Names = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Split:
    """Rows and labels for each experience, still without their inputs."""

    train: list[Samples]
    test: list[Samples]
    scenario: Scenario
    class_names: list[str] | None

    def serve(self, data: np.ndarray, kind: InputKind | None, backbone_bytes: int = 0) -> Benchmark:
        """The benchmark over ``data`` ``[rows, ...]``: the training data, then the test data."""
        data = np.ascontiguousarray(data)
        return Benchmark(
            [replace(part, data=data) for part in self.train],
            [replace(part, data=data) for part in self.test],
            self.scenario,
            class_names=self.class_names,
            input_kind=kind,
            backbone_bytes=backbone_bytes,
        )


@dataclass(frozen=True)
class Splitter:
    """The arguments that all builders for the user's data share, checked before any is read."""

    n_experiences: int | None
    seed: int | None
    scenario: Scenario | None
    validation: float
    test_share: float

    def __post_init__(self) -> None:
        check_options(
            "class" if self.scenario is None else self.scenario, self.validation, self.seed
        )
        if self.n_experiences is not None:
            whole_number("n_experiences", self.n_experiences, 1)
        real_number("test_share", self.test_share, below=1)

    def split(self, labels: Names, experiences: Names | None = None) -> Split:
        """Each argument has a list for the training data, and one for the test data if any."""
        names = class_names(labels[0], labels[1] if len(labels) > 1 else ())
        y = _numbered(labels, names)
        if experiences is None:
            return self._by_class(*self._hold_out(y, y, labels), names)
        order = self._order(experiences)
        group = _numbered(experiences, order)
        train, test = (
            [part.select(group[part.rows] == number) for number in range(len(order))]
            for part in self._hold_out(y, group * len(names) + y, labels)
        )
        self._check_tested(test, [f"The experience {name!r}" for name in order])
        scenario = self.scenario or usual_scenario(train)
        return Split(train, test, scenario, names)

    def _hold_out(
        self, y: np.ndarray, strata: np.ndarray, labels: Names
    ) -> tuple[Samples, Samples]:
        # This comes before the split into experiences, so the order of classes cannot touch it.
        rows = Samples.of(np.empty((len(y), 0), np.float32), strata)
        train, test = (rows.select(part) for part in np.split(rows.rows, [len(labels[0])]))
        if len(labels) == 1:
            train, test = train.hold_out(self.test_share)
        if self.validation:
            train, test = train.hold_out(self.validation)
        return replace(train, labels=y[train.rows]), replace(test, labels=y[test.rows])

    def _by_class(self, train: Samples, test: Samples, names: list[str]) -> Split:
        count = self.n_experiences or max(2, min(10, len(names) // 2))
        if count > len(names):
            raise ValueError(f"n_experiences is {count}, but there are only {len(names)} classes.")
        scenario = self.scenario or "class"
        groups = class_groups(len(names), count, self.seed)
        trains, tests = (
            [take_classes(part, group, scenario) for group in groups] for part in (train, test)
        )
        titles = [f"The experience of {listing(names[i] for i in group)}" for group in groups]
        self._check_tested(tests, titles)
        if untested := [names[i] for i in np.setdiff1d(train.labels, test.labels)]:
            warnings.warn(
                f"These classes are learned, but have no sample to test on: {listing(untested)}.",
                stacklevel=4,
            )
        return Split(trains, tests, scenario, names if scenario == "class" else None)

    def _order(self, experiences: Names) -> list[str]:
        order = experience_names(experiences[0])
        if len(order) > min(MAX_EXPERIENCES, len(experiences[0]) / 2):
            raise ValueError(
                f"Too many experiences: the {len(experiences[0]):,} samples name {len(order):,}. "
                f"There may be {MAX_EXPERIENCES:,} at most, and each needs several samples."
            )
        if self.n_experiences not in (None, len(order)):
            raise ValueError(
                f"n_experiences is {self.n_experiences}, but the data names {len(order)} "
                "experiences. Give either n_experiences or experience."
            )
        if unknown := sorted(set(experiences[-1]) - set(order)):
            raise ValueError(
                f"The test data has experiences that the training data lacks: {listing(unknown)}."
            )
        return order

    def _check_tested(self, parts: list[Samples], titles: list[str]) -> None:
        for part, title in zip(parts, titles, strict=True):
            if len(part) == 0:
                role = "validation" if self.validation else "test"
                raise ValueError(
                    f"{title} has no {role} samples. Add samples, or use fewer experiences."
                )


def usual_scenario(train: Sequence[Samples]) -> Scenario:
    """Class-incremental if a later experience brings a new label, and else domain-incremental."""
    first = set(train[0].labels.tolist())
    return "domain" if all(first.issuperset(part.labels.tolist()) for part in train) else "class"


def _numbered(parts: Names, names: list[str]) -> np.ndarray:
    number = {name: index for index, name in enumerate(names)}
    return np.array([number[name] for part in parts for name in part], dtype=np.int64)
