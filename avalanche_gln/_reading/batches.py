"""Batches in an order that depends on a seed alone, shared by the Avalanche and Lightning sides."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from avalanche_gln._reading.reader import direct_reader

MOST_WORKERS = 256
#: Options that a ``DataLoader`` refuses unless it has workers.
_OF_WORKERS = ("persistent_workers", "multiprocessing_context", "prefetch_factor", "timeout")


class Batches:
    """Serves each sample of a dataset exactly once per pass, whatever its task label.

    Args:
        dataset: any dataset; ours are gathered directly, without workers.
        batch_size: samples per batch. It has no effect on the order.
        seed: None keeps the dataset's order.
        experience: with ``seed`` and the number of the pass, it fixes the shuffle.
        drop_last: leave out a final short batch.
        **options: for the ``DataLoader``, such as ``num_workers``.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        seed: int | None = None,
        experience: int = 0,
        drop_last: bool = False,
        **options: Any,
    ) -> None:
        self.dataset = dataset
        self.batch_size = batch_size
        self.epoch = 0
        self._seed = seed
        self._experience = experience
        self._drop_last = drop_last
        self._reader = direct_reader(dataset)
        self._indices: list[list[int]] = []
        if not options.get("num_workers"):
            options = {name: value for name, value in options.items() if name not in _OF_WORKERS}
        self._loader = DataLoader(
            dataset,
            batch_sampler=self._indices,
            collate_fn=getattr(dataset, "collate_fn", None),
            # A loader draws a seed on every pass; the global generator is not ours to advance.
            generator=torch.Generator(),
            **options,
        )

    def __len__(self) -> int:
        whole, rest = divmod(len(self.dataset), self.batch_size)
        return whole + (rest > 0 and not self._drop_last)

    def __iter__(self) -> Iterator[Any]:
        return self.from_batch(0)

    def from_batch(self, first: int) -> Iterator[Any]:
        """Pass number ``self.epoch``, from batch ``first`` on."""
        key = [(self._seed or 0) % 2**64, self._experience, self.epoch]
        state = np.random.SeedSequence(key).generate_state(4)
        order = np.arange(len(self.dataset))
        if self._seed is not None:
            # NumPy promises that RandomState's output never changes; Generator's may.
            np.random.RandomState(state).shuffle(order)
        size = self.batch_size
        parts = [order[number * size : (number + 1) * size] for number in range(first, len(self))]
        if self._reader is not None:
            return map(self._reader.batch, parts)
        self._indices[:] = [part.tolist() for part in parts]
        # This seeds the workers, whose random transforms must differ from pass to pass.
        self._loader.generator.manual_seed(int(state[0]))
        return iter(self._loader)
