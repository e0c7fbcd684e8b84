"""The record of every region, kept on the device from one batch to the next."""

from collections.abc import Callable

import torch
from torch import Tensor

from avalanche_gln.models._backends.fused.visits import Visits
from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._backends.weights import WeightRows
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.neurons import MOST_VISITS, NO_ROW


class DeviceRegions(Regions):
    """The slots and visits are valid in one place at a time, and move to whoever asks for them.

    The host asks only to save, restore, prune or enlarge the tables.
    """

    def __init__(
        self,
        input_width: int,
        layers: tuple[int, ...],
        weight_rows: Callable[[int], WeightRows],
        device: torch.device,
    ) -> None:
        super().__init__(input_width, layers, weight_rows, spares_first_rows=False)
        self._device = device
        self._uploaded: list[Tensor] | None = None

    def _on_device(self) -> list[Tensor]:
        """The slots and the visits."""
        if (tensors := self._uploaded) is None:
            # A tensor made under Lightning's validation could never be updated afterwards.
            with torch.inference_mode(False):
                tensors = [torch.tensor(t.values, device=self._device) for t in self._tables[:2]]
            self._uploaded = tensors
        return tensors

    def _to_host(self) -> None:
        for table, tensor in zip(self._tables, self._uploaded or (), strict=False):
            table.values[:] = tensor.cpu().numpy()
        self._uploaded = None

    @property
    def slots(self) -> Array:
        self._to_host()
        return super().slots

    @property
    def visits(self) -> Array:
        self._to_host()
        return super().visits

    @property
    def n_visited(self) -> int:
        return int(self._on_device()[1].count_nonzero())

    def extend(self, n_classes: int, capacity: int) -> None:
        n_neurons, columns = self.steps.shape
        if n_classes * self.per_class > n_neurons or capacity > columns:
            self._to_host()
            super().extend(n_classes, capacity)

    def keep(self, keep: Array, capacity: int) -> None:
        self._to_host()
        super().keep(keep, capacity)

    def slots_of(self, visits: Visits) -> Tensor:
        """Each group's row ``[neurons, groups]``; ``NO_ROW`` if it is empty or has none yet."""
        slots = self._on_device()[0]
        last = slots.shape[1] - 1  # A plan can name regions that the tables have no room for yet.
        known = (visits.counts > 0) & (visits.regions <= last)
        return torch.where(known, slots.gather(1, visits.regions.clamp(max=last)), NO_ROW)

    def count_rows(self, routes: Visits, capacity: int) -> Array:
        if len(routes.order) == 0:  # A rank that holds no class.
            return routes.order.new_zeros(0, self.per_class).cpu().numpy()
        is_new = (routes.counts > 0) & (self.slots_of(routes) == NO_ROW)
        return is_new.sum(dim=1).reshape(-1, self.per_class).cpu().numpy()

    def record(self, visits: Visits, old_slots: Tensor, needed: Array) -> Tensor:
        """Count the visits, add the ``needed`` rows, and return the new `slots_of`."""
        is_new = (visits.counts > 0) & (old_slots == NO_ROW)
        new = is_new.unflatten(0, (-1, self.per_class))
        numbers = []
        for layer, rows in zip(self.layers, self.weights, strict=True):
            running = new[:, layer].flatten().cumsum(0, dtype=torch.int32)
            numbers.append(running.view_as(new[:, layer]) + (rows.count - 1))
            rows.resize(rows.count + int(needed[:, layer].sum()))
        slots = torch.where(is_new, torch.cat(numbers, dim=1).flatten(0, 1), old_slots)

        # Adding changes, unlike writing values, lets the empty groups do no harm to region 0.
        all_slots, all_visits = self._on_device()
        room = MOST_VISITS - all_visits.gather(1, visits.regions)
        all_slots.scatter_add_(1, visits.regions, slots - old_slots)
        all_visits.scatter_add_(1, visits.regions, visits.counts.minimum(room))
        return slots
