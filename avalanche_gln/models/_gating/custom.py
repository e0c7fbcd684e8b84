"""Gatings written by users, in plain PyTorch."""

from abc import abstractmethod

import torch
from torch import Tensor

from avalanche_gln._common.checks import whole_number
from avalanche_gln.models._data.arrays import State
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._data.state import require
from avalanche_gln.models._gating.base import NeuronGating
from avalanche_gln.models._gating.router import Layout, Router


class CustomGating(NeuronGating):
    """The base class for a gating of your own, whose gates are drawn once and then stay fixed.

    Set ``n_regions`` and write `draw` and `route`. The network stores, saves and seeds the gates.

    >>> class SignGating(CustomGating):
    ...     '''Each neuron looks at the sign of one feature.'''
    ...     n_regions = 2
    ...     def draw(self, n_neurons, width, generator):
    ...         return torch.randint(width, (n_neurons,), generator=generator)
    ...     def route(self, gates, context):
    ...         return (context[:, gates] > 0).long()
    """

    #: Regions in each neuron.
    n_regions: int

    @abstractmethod
    def draw(self, n_neurons: int, width: int, generator: torch.Generator) -> Tensor:
        """The gates ``[n_neurons, ...]`` of one class, for contexts of ``width`` features."""

    @abstractmethod
    def route(self, gates: Tensor, context: Tensor) -> Tensor:
        """The regions ``[batch, n_neurons]`` of standardised contexts ``[batch, width]``."""

    def _router(self, layout: Layout) -> Router:
        return _CustomRouter(layout, self)


class _CustomRouter(Router):
    def __init__(self, layout: Layout, gating: CustomGating) -> None:
        super().__init__(layout)
        self._gating, self._device = gating, layout.backend.device
        self._gates: list[Tensor] = []
        self.capacity = whole_number("n_regions", getattr(gating, "n_regions", None), 1, 2**30)

    def bytes_for_classes(self, count: int) -> int:
        return count * self._draw(0).nbytes

    def _draw(self, label: int) -> Tensor:
        generator = torch.Generator().manual_seed(int(self.generator(label).integers(2**63)))
        gates = self._gating.draw(self.per_class, self.width, generator)
        if not isinstance(gates, Tensor):
            raise ValueError(f"draw must return one tensor, not a {type(gates).__name__}.")
        return gates.detach().to(self._device)

    def add_class(self, label: int) -> None:
        self._gates.append(self._draw(label))

    def rehearse(self, batch: Batch, new_classes: list[int]) -> None:
        self._route(batch, self._gates + [self._draw(label) for label in new_classes])

    def route(self, batch: Batch) -> Tensor:
        return self._route(batch, self._gates)

    def _route(self, batch: Batch, all_gates: list[Tensor]) -> Tensor:
        context = torch.tensor(batch.contexts[:, : self.width], device=self._device)
        shape = (len(all_gates) * self.per_class, len(batch))
        regions = torch.empty(shape, dtype=torch.int32, device=self._device)
        extremes: list[Tensor] = []
        for head, gates in enumerate(all_gates):
            with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
                found = self._gating.route(gates, context)
            if found.shape != (len(batch), self.per_class) or found.is_floating_point():
                raise ValueError(
                    f"route must return integers of shape {[len(batch), self.per_class]}, "
                    f"not {found.dtype} of shape {list(found.shape)}."
                )
            extremes += found.min(), found.max()
            regions[self.neurons_of(head)] = found.T
        # One check for all classes, since each has to wait for the device.
        if extremes and not all(0 <= end < self.capacity for end in torch.stack(extremes).tolist()):
            raise ValueError(f"route must return regions from 0 to {self.capacity - 1}.")
        return regions

    def class_state(self, head: int) -> State:
        return {"gates": self._gates[head].cpu().numpy().copy()}

    def restore(self, shared: State, classes: dict[int, State]) -> None:
        shape = tuple(self._draw(0).shape)
        for state in classes.values():
            require(
                "gates" in state and state["gates"].shape == shape,
                f"its gates are not of shape {shape}",
            )
            self._gates.append(torch.tensor(state["gates"], device=self._device))

    @property
    def nbytes(self) -> int:
        return sum(gates.nbytes for gates in self._gates)
