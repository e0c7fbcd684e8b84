"""A benchmark whose experiences are made of another's samples."""

from typing import Any

import numpy as np
from avalanche.benchmarks.scenarios.deprecated.classification_scenario import (
    ClassificationScenario,
)

from avalanche_gln._reading.collating import collates_plainly, read_tensors
from avalanche_gln._reading.reader import direct_reader

_DESCRIPTION = (
    "scenario",
    "input_kind",
    "input_shape",
    "n_classes",
    "class_names",
    "backbone_bytes",
)


class Regrouped(ClassificationScenario):
    """Other ``train`` and ``test`` datasets, described as the ``original`` benchmark is."""

    scenario: str
    input_kind: str | None

    def __init__(
        self, original: Any, train: list[Any], test: list[Any], **others: list[Any]
    ) -> None:
        streams = {"train": train, "test": test, **others}
        self.__dict__.update(
            {k: getattr(original, k) for k in _DESCRIPTION if hasattr(original, k)}
        )
        self._classes = {
            name: [set(labels_of(data).tolist()) for data in stream]
            for name, stream in streams.items()
        }
        definitions = {name: (own, list(map(_tasks, own))) for name, own in streams.items()}
        super().__init__(stream_definitions=definitions)

    @property
    def classes_in_experience(self) -> dict[str, list[set[int]]]:
        # Avalanche's version rereads every label of the stream whenever an experience is fetched.
        return self._classes


def _tasks(dataset: Any) -> set[int]:
    if (reader := direct_reader(dataset)) is not None:
        return set(np.unique(reader.tasks).tolist())
    return set(map(int, getattr(dataset, "targets_task_labels", [0])))


def labels_of(dataset: Any) -> np.ndarray:
    """``[samples]`` labels, without reading the inputs where that is possible."""
    if (reader := direct_reader(dataset)) is not None:
        starts = np.cumsum([0, *map(len, reader.sources)])
        labels = np.concatenate([source.labels for source in reader.sources])
        return labels[starts[reader.source] + reader.position]
    if hasattr(dataset, "targets") and collates_plainly(dataset):
        return np.array([int(label) for label in dataset.targets])
    return read_tensors(dataset)[1].numpy()
