"""The search in plain PyTorch.

It works in float64, which autocast and TF32 leave alone, and in which only true ties are in doubt.
"""

import numpy as np
import torch
from torch import Tensor

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._kernels.gates import NO_REGION
from avalanche_gln.models._search.base import FLOAT32_ERROR, Members, Search

#: The most numbers in one temporary tensor.
_MOST_NUMBERS = 2**25
#: Distances this close, relative to the squared lengths in them, are equal but for rounding.
_TIE = 1e-14


class TensorSearch(Search):
    """A copy of padded hyperplanes or prototypes on a device."""

    def __init__(self, width: int, device: torch.device) -> None:
        # Apple's GPUs have no float64.
        self._device = torch.device("cpu") if device.type == "mps" else device
        self._rows = torch.empty(0, width, dtype=torch.float32, device=self._device)
        self.row_bytes = 4 * width

    def append(self, rows: Array) -> None:
        self._rows = torch.cat([self._rows, torch.from_numpy(rows).to(self._device)])

    def _upload(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float64)

    def sides(self, contexts: Array, exact: Array, n_bits: int) -> Array:
        columns = self._upload(contexts).T
        bits = 2 ** torch.arange(n_bits, device=self._device)[:, None]
        n_neurons = max(1, _MOST_NUMBERS // (n_bits * max(contexts.shape)))
        regions = [
            ((block.double() @ columns > 0).unflatten(0, (-1, n_bits)) * bits).sum(dim=1)
            for block in self._rows.split(n_neurons * n_bits)
        ]
        return torch.cat(regions).int().cpu().numpy()

    def nearest(
        self, batch: Batch, exact: Array, members: Members, regions: Array
    ) -> tuple[Array, Array]:
        distances, block = np.full(regions.shape, -np.inf, np.float32), members.block(len(exact))
        for first in range(0, len(exact), block):
            some, rows = members.neurons_at(first), slice(first, first + block)
            found, least, errors = self._nearest_in(rows, members.rows[some], batch)
            wanted = regions[some] != NO_REGION
            np.copyto(regions[some], found, where=wanted)
            np.copyto(distances[some], least, where=wanted)
        largest = distances.max(axis=0, initial=0, where=distances < np.inf)
        return distances, errors + FLOAT32_ERROR * largest + np.finfo(np.float32).tiny

    def _nearest_in(self, rows: slice, members: Array, batch: Batch) -> tuple[Array, Array, Array]:
        """The regions, squared distances and errors, for ``members`` that all lie in ``rows``."""
        contexts, metric = batch.contexts, batch.metric
        prototypes = self._rows[rows].double()
        origin = prototypes.mean(dim=0)
        prototypes, queries = prototypes - origin, self._upload(contexts) - origin
        weights = self._upload(metric if metric.size else np.ones_like(contexts)).square()
        squares = prototypes.square()
        lengths = squares.sum(dim=1)
        own = torch.from_numpy(members).to(self._device).long()
        own = torch.where(own < 0, len(prototypes), own - rows.start)

        results = []
        step = max(1, _MOST_NUMBERS // max(members.size, len(prototypes)))
        for query, weight in zip(queries.split(step), weights.split(step), strict=True):
            near = (weight * query.square()).sum(dim=1, keepdim=True)
            far = weight @ squares.T if metric.size else lengths
            distances = near + far - 2 * (weight * query) @ prototypes.T
            distances = torch.nn.functional.pad(distances, (0, 1), value=torch.inf)[:, own]
            least, tie = distances.amin(dim=2), _TIE * (near + far.amax(dim=-1, keepdim=True))
            regions = (distances <= (least + tie)[..., None]).byte().argmax(dim=2)
            results.append((regions.int(), least, 100 * tie[:, 0]))
        found, lowest, errors = (
            torch.cat(part).cpu().numpy() for part in zip(*results, strict=True)
        )
        return found.T, lowest.T, errors
