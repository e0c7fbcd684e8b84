"""The one interface behind which the compiled kernels and their PyTorch twins stand."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch

from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._backends.weights import WeightRows
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.neurons import Rule
from avalanche_gln.models._search.base import Search


class Pass(NamedTuple):
    """A batch on its way through the layers of every class."""

    inputs: Array  #: ``[1, batch, padded width]``.
    routes: Array  #: ``[neurons, batch]``, each neuron's region.
    rule: Rule
    limit: float  #: Each layer's inputs are clipped to this.
    scale: float  #: What hidden outputs are multiplied by.
    #: The samples that founded regions, and each region's ``[neurons, capacity]``.
    founders: tuple[Array, Array]
    #: To learn: the targets ``[classes, batch]``, and the new rows ``[classes, neurons]``.
    lesson: tuple[Array, Array] | None


class Backend(ABC):
    """Stores and multiplies gates and weights."""

    device: torch.device
    #: Whether a region's first step can stand in for its row, when its founder was its input.
    spares_first_rows: bool

    @abstractmethod
    def weight_rows(self, width: int) -> WeightRows:
        """An empty store for rows of a padded ``width``."""

    @abstractmethod
    def hyperplane_search(self, width: int) -> Search:
        """An empty search for `Search.sides`."""

    @abstractmethod
    def prototype_search(self, typical: Array, scaled: bool) -> Search:
        """An empty search for `Search.nearest`, quickest for rows like the ``typical`` ones."""

    @abstractmethod
    def run(self, regions: Regions, work: Pass) -> Array:
        """The output neurons' logits ``[batch, classes]``, from before each update if it learns."""
