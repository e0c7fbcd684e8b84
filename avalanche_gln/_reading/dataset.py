"""An Avalanche dataset that every strategy, Avalanche's own included, reads quickly."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from avalanche.benchmarks.utils import DataAttribute
from avalanche.benchmarks.utils.classification_dataset import (
    TaskAwareSupervisedClassificationDataset,
)
from avalanche.benchmarks.utils.flat_data import ConstantSequence, FlatData
from avalanche.benchmarks.utils.transform_groups import TransformGroups
from torch import Tensor
from torch.utils.data import default_collate

from avalanche_gln._reading.reader import Reader, direct_reader
from avalanche_gln._reading.samples import Samples


class MemoryDataset(TaskAwareSupervisedClassificationDataset):
    """Reads directly while it has no transform, and in Avalanche's way once it has one.

    Subsets and concatenations keep the class, so replay buffers are quick too.
    """

    @classmethod
    def of(cls, samples: Samples, task: int | np.ndarray) -> "MemoryDataset":
        """The dataset of ``[x, label, task]`` triples, with one ``task`` or one a sample."""
        return cls.over(samples, samples.labels, task)

    @classmethod
    def over(cls, samples: Any, labels: np.ndarray, task: int | np.ndarray) -> "MemoryDataset":
        """The same for any ``(x, label)`` pairs, which are then read one by one."""
        # Avalanche cannot always concatenate a bare ConstantSequence.
        tasks = FlatData(
            [ConstantSequence(task, len(samples)) if isinstance(task, int) else task.tolist()]
        )
        return cls(
            [samples],
            data_attributes=[
                DataAttribute(labels.tolist(), "targets"),
                DataAttribute(tasks, "targets_task_labels", use_in_getitem=True),
            ],
            # Without groups of its own, a dataset's subsets lose any transform added later.
            transform_groups=TransformGroups({"train": None, "eval": None}),
            collate_fn=_collate,
        )

    @cached_property
    def _reader(self) -> Reader | None:
        return direct_reader(self)

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and (reader := self._reader) is not None:
            return reader.sample(index)
        return super().__getitem__(index)

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Any]:
        if self._reader is None:
            return [self[index] for index in indices]
        return _Batch(self._reader.batch(np.asarray(indices, dtype=np.int64)))

    def __getstate__(self) -> dict[str, Any]:
        # Avalanche changes transforms on a copy, which therefore has to look again.
        return {name: value for name, value in vars(self).items() if name != "_reader"}


class _Batch(Sequence[list[Any]]):
    """Collated tensors that still look like a list of samples to other collate functions."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = tensors

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        x, y, tasks = self.tensors
        return [x[index], int(y[index]), int(tasks[index])]

    def __len__(self) -> int:
        return len(self.tensors[0])


def _collate(samples: Any) -> Any:
    return samples.tensors if isinstance(samples, _Batch) else default_collate(samples)
