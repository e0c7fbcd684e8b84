"""Routing on the PyTorch path.

It works in float64, which autocast and TF32 leave alone, and in which only true ties are in doubt.
"""

import numpy as np
import torch
from torch import Tensor

from avalanche_gln.models._arrays import Array

#: The most numbers in one temporary tensor.
_MOST_NUMBERS = 2**25
#: Distances this close, relative to the squared lengths in them, are equal but for rounding.
_TIE = 1e-14


class DeviceRows:
    """A copy of padded hyperplanes or prototypes on a device."""

    def __init__(self, width: int, device: torch.device) -> None:
        # Apple's GPUs have no float64.
        self._device = torch.device("cpu") if device.type == "mps" else device
        self._rows = torch.empty(0, width, dtype=torch.float32, device=self._device)
        self.row_bytes = 4 * width

    def append(self, rows: Array) -> None:
        """Add ``rows`` ``[rows, width]``."""
        self._rows = torch.cat([self._rows, torch.from_numpy(rows).to(self._device)])

    def _upload(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float64)

    def sides(self, contexts: Array, n_bits: int) -> Array:
        """The regions ``[neurons, batch]``, when each neuron has ``n_bits`` rows as hyperplanes."""
        columns = self._upload(contexts).T
        bits = 2 ** torch.arange(n_bits, device=self._device)[:, None]
        n_neurons = max(1, _MOST_NUMBERS // (n_bits * max(contexts.shape)))
        regions = [
            ((block.double() @ columns > 0).unflatten(0, (-1, n_bits)) * bits).sum(dim=1)
            for block in self._rows.split(n_neurons * n_bits)
        ]
        return torch.cat(regions).int().cpu().numpy()

    def nearest(
        self, rows: slice, members: Array, contexts: Array, metric: Array
    ) -> tuple[Array, Array, Array]:
        """Each neuron's nearest prototype, the earliest of equals.

        Args:
            rows: A range that holds all of ``members``.
            members: ``[neurons, capacity]``, the rows of each neuron; negative for none.
            contexts: ``[batch, width]``.
            metric: ``[batch, width or 0]``, scales of the features.

        Returns:
            The regions and squared distances ``[neurons, batch]``, and their error ``[batch]``.
        """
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
