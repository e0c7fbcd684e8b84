"""The layers as one Triton launch each, however the samples fall among the regions."""

import math
from typing import cast

import torch
from torch import Tensor

from avalanche_gln.models._backends.base import Pass
from avalanche_gln.models._backends.fused import kernels
from avalanche_gln.models._backends.fused.launch import launch
from avalanche_gln.models._backends.fused.pages import DevicePages
from avalanche_gln.models._backends.fused.regions import DeviceRegions
from avalanche_gln.models._backends.fused.visits import Visits, group_by_region
from avalanche_gln.models._backends.pytorch import TensorBackend
from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._search.base import Routes


class TritonBackend(TensorBackend):
    """Keeps weights, tables and routes on the device. The host gets counts of rows, and logits."""

    # A step reads and writes each visited row once, so longer steps mean less traffic a sample.
    most_visits = 2**24

    def weight_rows(self, width: int) -> DevicePages:
        return DevicePages(width, self.device)

    def regions(self, input_width: int, layers: tuple[int, ...], founded: bool) -> DeviceRegions:
        return DeviceRegions(input_width, layers, self.weight_rows, self.device)

    def arrange(self, routes: Routes, capacity: int) -> Visits:
        return group_by_region(torch.as_tensor(routes, device=self.device), capacity)

    def run(self, regions: Regions, work: Pass) -> Array:
        tables, visits = cast(DeviceRegions, regions), cast(Visits, work.routes)
        (n_neurons, n_samples), n_groups = visits.order.shape, visits.counts.shape[1]
        n_classes = n_neurons // tables.per_class
        # All that has to be uploaded or allocated comes first, so that no launch waits for another.
        values = [torch.from_numpy(work.inputs).to(self.device)]
        values += self._outputs(tables, n_classes, n_samples)
        signs = values[0]  # Prediction reads none.
        slots = old_slots = tables.slots_of(visits)
        if work.lesson is not None:
            targets, needed = work.lesson
            signs = 2 * torch.from_numpy(targets).to(self.device, torch.float32).contiguous() - 1
            slots = tables.record(visits, old_slots, needed)

        for index, layer in enumerate(tables.layers):
            rows, size = cast(DevicePages, tables.weights[index]), layer.stop - layer.start
            hidden = index + 1 < len(tables.layers)
            launch(
                kernels.run_layer,
                n_classes * size * n_groups,
                self.device,
                rows.width,
                inputs=values[index],
                outputs=values[index + 1],
                signs=signs,
                order=visits.order,
                bounds=visits.bounds,
                old_slots=old_slots,
                slots=slots,
                pages=rows.addresses,
                n_samples=n_samples,
                n_groups=n_groups,
                n_inputs=len(values[index]),
                first=layer.start,
                size=size,
                per_class=tables.per_class,
                scale=float(work.scale) if hidden else 1.0,
                limit=float(work.limit) if hidden else math.inf,
                lr=float(work.rule.lr),
                saturation=work.rule.saturation,
                weight_limit=work.rule.weight_limit,
                OUT_WIDTH=values[index + 1].shape[2],
                PAGE_BITS=rows.page_bits,
                LEARN=work.lesson is not None,
                RECOVER=work.rule.recover,
            )
        return values[-1][..., 0].T.cpu().numpy()

    def _outputs(self, tables: Regions, n_classes: int, n_samples: int) -> list[Tensor]:
        """Each layer's outputs if all its neurons were dropped: zeros, and the next one's bias."""
        outputs = [
            torch.zeros(n_classes, n_samples, width, dtype=torch.float32, device=self.device)
            for width in [*(rows.width for rows in tables.weights[1:]), 1]
        ]
        for hidden, size in zip(outputs, tables.widths[1:], strict=False):
            hidden[..., size].fill_(1)
        return outputs
