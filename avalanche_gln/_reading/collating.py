"""Reading any data set through its own collate function, as the loader of a strategy does."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from avalanche_gln._reading.fields import Batch, fields, unpack
from avalanche_gln._reading.reader import direct_reader, is_plain


def read_tensors(dataset: Any) -> tuple[Tensor, Tensor]:
    """All of a dataset's inputs ``[samples, ...]`` and labels ``[samples]``, after transforms."""
    if (reader := direct_reader(dataset)) is not None:
        x, y, _ = reader.batch(np.arange(len(dataset)))
        return x, y
    # Its own generator keeps the loader from drawing on the global one.
    loader = DataLoader(dataset, 1024, collate_fn=_collate_of(dataset), generator=torch.Generator())
    batches = list(map(unpack, loader))
    return torch.cat([batch.x for batch in batches]), torch.cat([batch.y for batch in batches])


def read_batch(dataset: Any, places: Iterable[int]) -> Batch:
    """The samples at ``places``, as one batch."""
    samples = [dataset[place] for place in places]
    if collates_plainly(dataset) and not isinstance(x := fields(samples[0]).x, Tensor | np.ndarray):
        raise ValueError(f"Its inputs must be tensors, not {type(x).__name__}.")
    return unpack(_collate_of(dataset)(samples))


def read_sample(dataset: Any, place: int) -> tuple[Any, int]:
    """One input and its label. Unlike in a batch, the input may be a text or a PIL image."""
    if collates_plainly(dataset):
        x, y = fields(dataset[place])[:2]
        return x, int(y)
    x, y = fields(dataset.collate_fn([dataset[place]]))[:2]
    return x[0], int(y[0])


def collates_plainly(dataset: Any) -> bool:
    """Whether a batch holds the samples just as they are."""
    return is_plain(_collate_of(dataset))


def has_plain_tuples(dataset: Any) -> bool:
    """Whether its samples and batches have the one form that Avalanche's own strategies read."""
    sample = dataset[0]
    if isinstance(sample, Mapping) or hasattr(sample, "_fields"):
        return False
    batch = _collate_of(dataset)([sample])
    tensors = isinstance(batch, tuple | list) and all(isinstance(part, Tensor) for part in batch)
    return tensors and batch[1].ndim == 1


class Pairs:
    """A data set of any form that we read, as ``(x, label)`` pairs."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, place: int) -> tuple[Tensor, int]:
        x, y = read_sample(self._dataset, place)
        return torch.as_tensor(x), y

    def __len__(self) -> int:
        return len(self._dataset)


def _collate_of(dataset: Any) -> Any:
    return getattr(dataset, "collate_fn", None) or default_collate
