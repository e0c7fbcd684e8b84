"""What `GatedLinearNetwork.explain` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class _Explanation:
    inputs: Tensor
    targets: Tensor
    logits: Tensor

    def _shape(self, shape: Sequence[int] | None) -> tuple[int, ...]:
        own = self.inputs.shape[1:]
        shape = tuple(own if shape is None else shape)
        is_image = len(shape) == 2 or (len(shape) == 3 and shape[0] in (1, 3))
        if not is_image or math.prod(shape) != own.numel():
            raise ValueError(
                f"A plot needs the {own.numel()} inputs as an image: pass shape=(height, width) or "
                f"(channels, height, width), with 1 or 3 channels, not {shape}."
            )
        return shape


@dataclass(frozen=True, eq=False)
class LinearExplanation(_Explanation):
    """The linear function that a published network amounts to, for as long as no gate changes.

    For each sample, ``(weights * inputs).sum() + bias`` is its logit.

    Attributes:
        inputs: ``[batch, ...]``, the samples, or what ``features`` made of them.
        targets: ``[batch]``, the class that is explained.
        logits: ``[batch]``, the network's logit for that class.
        weights: ``[batch, ...]``, float64, in the shape and the units of the inputs.
        bias: ``[batch]``, float64.
    """

    weights: Tensor
    bias: Tensor

    def plot(self, index: int = 0, shape: Sequence[int] | None = None) -> "Figure":
        """One sample as an image, beside its weights and each pixel's share of the logit.

        Args:
            index: The sample's place in the batch.
            shape: That of an image, if the inputs were flat.
        """
        from avalanche_gln.models import _pictures

        shape = self._shape(shape)
        image, weights = (part[index].reshape(shape) for part in (self.inputs, self.weights))
        title = f"Class {self.targets[index]}: logit {float(self.logits[index]):.2f}"
        return _pictures.weight_maps(image, weights, title)


@dataclass(frozen=True, eq=False)
class SampleExplanation(_Explanation):
    """The k stored samples behind each of the adaptive network's answers, the weightiest first.

    Each adds its weight to the logit of its own label. So the logit of the target is ``rest`` plus
    the weights of the samples that have that label. With fewer than k stored, the last places have
    the position and the label -1, and no weight.

    Attributes:
        inputs: ``[batch, ...]``, the samples asked about, or what ``features`` made of them.
        targets: ``[batch]``, the class that is explained.
        logits: ``[batch]``, the network's logit for that class.
        positions: ``[batch, k]``, each stored sample's place among all that were learned, from 0.
        labels: ``[batch, k]``, its label.
        weights: ``[batch, k]``. A sample that lies behind a nearer one can have a negative weight.
        samples: ``[batch, k, ...]``, as well as the memory budget has preserved them.
        rest: ``[batch]``, the part of the logit that comes from the class means.
    """

    positions: Tensor
    labels: Tensor
    weights: Tensor
    samples: Tensor
    rest: Tensor

    def plot(self, index: int = 0, shape: Sequence[int] | None = None, top: int = 5) -> "Figure":
        """One sample as an image, beside the stored ones that weigh most.

        Args:
            index: The sample's place in the batch.
            shape: That of an image, if the inputs were flat.
            top: How many stored samples to show.
        """
        from avalanche_gln.models import _pictures

        shape = self._shape(shape)
        panels = {f"Class {self.targets[index]}?": self.inputs[index]}
        parts = (self.positions, self.labels, self.weights, self.samples)
        for place, label, weight, sample in zip(*(p[index, :top] for p in parts), strict=True):
            if place >= 0:
                panels[f"Sample {place}\nclass {label}, weight {weight:.2f}"] = sample
        return _pictures.in_a_row({title: image.reshape(shape) for title, image in panels.items()})
