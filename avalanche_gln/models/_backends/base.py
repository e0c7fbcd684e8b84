"""The one interface behind which the compiled kernels, PyTorch and the Triton kernels stand."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch

from avalanche_gln.models._backends.regions import Regions
from avalanche_gln.models._backends.weights import WeightRows
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._kernels.neurons import Rule
from avalanche_gln.models._search.base import Routes, Search


class Pass(NamedTuple):
    """A batch on its way through the layers of every class."""

    inputs: Array  #: ``[1, batch, padded width]``.
    routes: Any  #: Each neuron's region for each sample, from `Backend.arrange`.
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
    #: A step takes at most this many samples times neurons, to bound its temporaries.
    most_visits = 2**22
    #: Why it cannot run here, if it can only hold a network's state.
    refusal: str | None = None

    def regions(self, input_width: int, layers: tuple[int, ...], founded: bool) -> Regions:
        """An empty record. With ``founded``, each region's prototype is also its first input."""
        return Regions(input_width, layers, self.weight_rows, founded and self.spares_first_rows)

    def arrange(self, routes: Routes, capacity: int) -> Any:
        """``routes`` in the form that `run` and its own `Regions.count_rows` take."""
        return routes if isinstance(routes, np.ndarray) else routes.cpu().numpy()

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
