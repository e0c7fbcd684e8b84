"""Grouping a batch's routes by region, on the device and without waiting for it."""

from typing import NamedTuple

import torch
from torch import Tensor

from avalanche_gln.models._kernels.gates import NO_REGION


class Visits(NamedTuple):
    """Each neuron's samples, in one group for each region that they visit.

    Every neuron has as many groups as it could need, so that no shape depends on the routes. The
    groups that it does not need are empty.
    """

    #: ``[neurons, batch]``, the samples by region, and in their own order within one.
    order: Tensor
    #: ``[neurons, groups + 1]``. Group ``g`` is ``order[bounds[g] : bounds[g + 1]]``.
    bounds: Tensor
    regions: Tensor  #: ``[neurons, groups]``; 0 for an empty group.
    counts: Tensor  #: ``[neurons, groups]``, the samples in each.


def group_by_region(routes: Tensor, capacity: int) -> Visits:
    """The visits of ``routes`` ``[neurons, batch]``. A dropped sample is in no group."""
    n_neurons, n_samples = routes.shape
    regions, order = routes.contiguous().sort(dim=1, stable=True)
    # NO_REGION sorts first and opens no group, so its samples have the number 0.
    opens = regions.diff(dim=1, prepend=regions.new_full((n_neurons, 1), NO_REGION)) != 0
    numbers = opens.cumsum(dim=1, dtype=torch.int32)
    wanted = torch.arange(1, min(capacity, n_samples) + 2, dtype=torch.int32, device=routes.device)
    bounds = torch.searchsorted(numbers, wanted.repeat(n_neurons, 1), out_int32=True)
    counts = bounds.diff(dim=1)
    visited = regions.gather(1, bounds[:, :-1].clamp(max=n_samples - 1).long())
    return Visits(order, bounds, torch.where(counts > 0, visited, 0).long(), counts)
