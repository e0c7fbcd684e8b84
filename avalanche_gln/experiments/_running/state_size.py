"""How many bytes a strategy carries from one experience to the next."""

from collections import deque
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks.scenarios import CLExperience, CLScenario, CLStream
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.training.plugins import EvaluationPlugin
from torch import Tensor, nn
from torchmetrics import Metric

_LABEL_BYTES = 8
_NOT_STATE = (CLExperience, CLScenario, CLStream, EvaluationPlugin, Metric)
_CODE = (type, FunctionType, MethodType, ModuleType)


def state_bytes(strategy: Any) -> int:
    """The bytes of every tensor, array and buffered sample that ``strategy`` can reach.

    That covers the model, the optimizer's state, and what plugins hold, such as importances and
    teachers; not gradients, metrics or the benchmark. Avalanche's replay buffers only point into
    the benchmark, so each counts as the samples it stands for: the input as it is served, and 8
    bytes for the label. A module with an ``nbytes`` is taken at its word, and its
    backbone, ``features``, is added as any other model's would be.

    Example:
        >>> state_bytes(nn.Linear(9, 10))
        400
    """
    total, queue = 0, [strategy]
    # The objects are kept so that no id is used twice.
    visited: dict[int, Any] = {}
    blocks: dict[int, int] = {}
    while queue:
        item = queue.pop()
        if id(item) in visited or isinstance(item, _NOT_STATE + _CODE):
            continue
        visited[id(item)] = item
        if isinstance(item, Tensor | np.ndarray):
            address, size = _block(item)
            blocks[address] = max(blocks.get(address, 0), size)
        elif isinstance(item, AvalancheDataset):
            total += _dataset_bytes(item)
        elif isinstance(item, nn.Module) and isinstance(getattr(item, "nbytes", None), int):
            total += int(item.nbytes)  # type: ignore[arg-type]
            queue.append(getattr(item, "features", None))
        elif isinstance(item, Mapping):
            queue += item.values()
        elif isinstance(item, list | tuple | set | frozenset | deque):
            queue += item
        else:
            queue += getattr(item, "__dict__", {}).values()
    return total + sum(blocks.values())


def _block(array: Tensor | np.ndarray) -> tuple[int, int]:
    """The address and size of the memory that a view keeps alive."""
    if isinstance(array, Tensor):
        if array.layout != torch.strided:
            array = array.coalesce().values() if array.is_sparse else array.values()
        storage = array.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.ctypes.data, array.nbytes


def _dataset_bytes(dataset: AvalancheDataset) -> int:
    if len(dataset) == 0:
        return 0
    # A random transform must not advance the generator that training goes on with.
    with torch.random.fork_rng(devices=[]):
        sample = dataset[0]
    inputs = sum(part.nbytes for part in sample if isinstance(part, Tensor) and part.ndim)
    return len(dataset) * (inputs + _LABEL_BYTES)
