"""Reading an Avalanche dataset without its per-sample machinery, where that changes nothing.

Avalanche builds a tree of subsets, concatenations and transforms, and walks it for every sample.
A tree that holds only our own samples, and no transform, can be walked once for all of them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.benchmarks.utils.data import _FlatDataWithTransform
from avalanche.benchmarks.utils.flat_data import ConstantSequence, FlatData
from torch import Tensor

from avalanche_gln._reading.samples import Samples


@dataclass(frozen=True)
class Reader:
    """Where each sample of a dataset lies: sample i is ``sources[source[i]][position[i]]``."""

    sources: list[Samples]
    source: np.ndarray
    position: np.ndarray
    tasks: np.ndarray

    def sample(self, index: int) -> list[Any]:
        """``[x, label, task]``, as the dataset would give it."""
        return [*self.sources[self.source[index]][self.position[index]], self.tasks.item(index)]

    def batch(self, index: np.ndarray) -> list[Tensor]:
        """``[x, labels, tasks]``, as collating those samples would give them."""
        tasks = torch.from_numpy(self.tasks[index])
        source, position = self.source[index], self.position[index]
        if len(self.sources) == 1:
            return [*self.sources[0].read(position), tasks]
        first = self.sources[0].data
        dtype = torch.int64 if first.dtype == np.int64 else torch.float32
        x = torch.empty(len(index), *first.shape[1:], dtype=dtype)
        y = torch.empty(len(index), dtype=torch.int64)
        for number in np.unique(source):
            here = np.flatnonzero(source == number)
            x[here], y[here] = self.sources[number].read(position[here])
        return [x, y, tasks]


def direct_reader(dataset: Any) -> Reader | None:
    """A reader for ``dataset``, or None unless it provably gives the very same samples."""
    if not isinstance(dataset, AvalancheDataset) or len(dataset) == 0:
        return None
    # Another subclass, or another collate function, could do anything to a sample.
    if not all(map(is_plain, (type(dataset).__getitem__, dataset.collate_fn))):
        return None
    served = [a for a in dataset._data_attributes.values() if a.use_in_getitem]
    if [attribute.name for attribute in served] != ["targets_task_labels"]:
        return None
    group = dataset._flat_data._transform_groups.current_group
    everything = np.arange(len(dataset))
    sources: dict[Samples, int] = {}
    source, position, tasks = (np.empty_like(everything) for _ in range(3))
    for leaf, here, there in _leaves(dataset._flat_data, everything, everything, group):
        if not isinstance(leaf, Samples):
            return None
        source[here], position[here] = sources.setdefault(leaf, len(sources)), there
    if len({(s.data.shape[1:], s.data.dtype == np.int64) for s in sources}) > 1:
        return None
    for leaf, here, there in _leaves(served[0].data, everything, everything, group):
        constant = isinstance(leaf, ConstantSequence)
        tasks[here] = leaf[0] if constant else [leaf[i] for i in there.tolist()]
    return Reader(list(sources), source, position, tasks)


def is_plain(function: Any) -> bool:
    """Whether a ``__getitem__`` or collate function is a library's plain one, or this package's."""
    module = str(getattr(function, "__module__", None))
    return module.startswith(f"{__package__}.") or module in {
        "avalanche.benchmarks.utils.data",
        "torch.utils.data._utils.collate",
        "torch.utils.data.dataloader",
    }


def _leaves(
    node: Any, here: np.ndarray, there: np.ndarray, group: str
) -> list[tuple[Any, np.ndarray, np.ndarray]]:
    """Follow the root's items ``here``, which are ``node``'s items ``there``, down the tree.

    The descent stops at anything but a plain subset or concatenation, such as a transform.
    """
    if type(node) not in (FlatData, _FlatDataWithTransform) or _transforms(node, group):
        return [(node, here, there)]
    if (indices := node._indices) is not None:
        there = np.array([indices[i] for i in there.tolist()], dtype=np.int64)
    starts = [0, *node._cumulative_sizes]
    child = np.searchsorted(starts, there, side="right") - 1
    found = []
    for number in np.unique(child):
        mine = child == number
        found += _leaves(node._datasets[number], here[mine], there[mine] - starts[number], group)
    return found


def _transforms(node: FlatData, group: str) -> bool:
    return isinstance(node, _FlatDataWithTransform) and not (
        node._transform_groups[group] is None and node._frozen_transform_groups[group] is None
    )
