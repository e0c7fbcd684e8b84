"""The search in plain PyTorch.

It works in float64, which autocast and TF32 leave alone, and in which only true ties are in doubt.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.devices import for_float64
from avalanche_gln.models._kernels.bounds import FLOAT32_ERROR, uniform
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._search.base import Members, Search

#: The most numbers in one temporary tensor.
_MOST_NUMBERS = 2**25
#: The most numbers in a block of prototypes, of which there are three float64 copies at once.
_MOST_IN_BLOCK = 2**23
#: Distances this close, relative to the squared lengths in them, are equal but for rounding.
_TIE = 1e-14


class TensorSearch(Search):
    """A copy of padded hyperplanes or prototypes on a device."""

    def __init__(self, width: int, device: torch.device) -> None:
        self._device = for_float64(device)
        self._rows = torch.empty(0, width, dtype=torch.float32, device=self._device)
        self.row_bytes = 4 * width

    def append(self, rows: Array) -> None:
        self._rows = torch.cat([self._rows, torch.from_numpy(rows).to(self._device)])

    def _upload(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float64)

    def sides(self, contexts: Array, exact: Array, n_bits: int) -> Tensor:
        columns = self._upload(contexts).T
        bits = 2 ** torch.arange(n_bits, dtype=torch.int32, device=self._device)[:, None]
        n_neurons = max(1, _MOST_NUMBERS // (n_bits * max(contexts.shape)))
        regions = []
        for block in self._rows.split(n_neurons * n_bits):
            above = (block.double() @ columns > 0).unflatten(0, (-1, n_bits))
            regions.append((above * bits).sum(dim=1, dtype=torch.int32))
        return torch.cat(regions)

    def route(self, batch: Batch, exact: Array, members: Members) -> Tensor:
        return torch.cat([found for found, _, _ in self._blocks(batch, members)])

    def nearest(
        self, batch: Batch, exact: Array, members: Members, regions: Array
    ) -> tuple[Array, Array]:
        found, least, bounds = (
            torch.cat(part).cpu().numpy()
            for part in zip(*self._blocks(batch, members), strict=True)
        )
        distances, wanted = np.full(regions.shape, -np.inf, np.float32), regions != NO_REGION
        np.copyto(regions, found, where=wanted)
        np.copyto(distances, least, where=wanted)
        largest = distances.max(axis=0, initial=0, where=distances < np.inf)
        errors = bounds.max(axis=0) + FLOAT32_ERROR * largest + np.finfo(np.float32).tiny
        return distances, uniform(errors)

    def _blocks(self, batch: Batch, members: Members) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """`_nearest_in` for one block of neurons after another, without waiting for the device."""
        contexts = self._upload(batch.contexts)
        metric = self._upload(batch.metric) if batch.metric.size else None
        if not members.disjoint:
            own = torch.from_numpy(members.rows).to(self._device).long()
            own = torch.where(own < 0, len(self._rows), own)
            yield self._nearest_in(self._rows, own, contexts, metric)
            return
        each = members.rows.shape[1]
        for rows in self._rows.split(each * max(1, _MOST_IN_BLOCK // (each * contexts.shape[1]))):
            own = torch.arange(len(rows), device=self._device).view(-1, each)
            yield self._nearest_in(rows, own, contexts, metric)

    @staticmethod
    def _nearest_in(
        rows: Tensor, own: Tensor, contexts: Tensor, metric: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The regions and squared distances ``[neurons, batch]``, and their errors ``[1, batch]``.

        ``own`` ``[neurons, members]`` holds places in ``rows``, and ``len(rows)`` for none.
        """
        prototypes = rows.double()
        origin = prototypes.mean(dim=0)
        prototypes, queries = prototypes - origin, contexts - origin
        weights = torch.ones_like(contexts) if metric is None else metric.square()
        squares = prototypes.square()
        lengths = squares.sum(dim=1)

        results = []
        step = max(1, _MOST_NUMBERS // max(own.numel(), len(prototypes)))
        for query, weight in zip(queries.split(step), weights.split(step), strict=True):
            near = (weight * query.square()).sum(dim=1, keepdim=True)
            far = lengths if metric is None else weight @ squares.T
            distances = near + far - 2 * (weight * query) @ prototypes.T
            distances = torch.nn.functional.pad(distances, (0, 1), value=torch.inf)[:, own]
            least, tie = distances.amin(dim=2), _TIE * (near + far.amax(dim=-1, keepdim=True))
            regions = (distances <= (least + tie)[..., None]).byte().argmax(dim=2)
            results.append((regions.int(), least, 100 * tie))
        found, lowest, errors = (torch.cat(part).T for part in zip(*results, strict=True))
        return found.contiguous(), lowest, errors
