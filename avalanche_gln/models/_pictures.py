"""Explanations as images. The figures need no display."""

from typing import Any

from matplotlib.figure import Figure
from torch import Tensor


def in_a_row(images: dict[str, Tensor]) -> Figure:
    """Images under their titles, all on the first one's scale of brightness."""
    figure, axes = _panels(list(images))
    first = next(iter(images.values()))
    for ax, image in zip(axes, images.values(), strict=True):
        _show(ax, image, first)
    return figure


def weight_maps(image: Tensor, weights: Tensor, title: str) -> Figure:
    """An image, its weights and their product, summed over channels. Red speaks for the class."""
    figure, axes = _panels([title, "Weights", "Weights × input"], width=2.4)
    _show(axes[0], image, image)
    for ax, values in zip(axes[1:], (weights, weights * image), strict=True):
        values = values.reshape(-1, *values.shape[-2:]).sum(dim=0)
        reach = float(values.abs().max()) or 1.0
        figure.colorbar(ax.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach), shrink=0.7)
    return figure


def _panels(titles: list[str], width: float = 1.7) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * len(titles), 2.2), layout="constrained")
    axes = figure.subplots(1, len(titles), squeeze=False)[0]
    for ax, title in zip(axes, titles, strict=True):
        ax.set(xticks=[], yticks=[])
        ax.set_title(title, size=9, parse_math=False)
    return figure, axes


def _show(ax: Any, image: Tensor, like: Tensor) -> None:
    low, high = float(like.min()), float(like.max())
    image = ((image - low) / (high - low or 1.0)).clamp(0, 1).reshape(-1, *image.shape[-2:])
    ax.imshow(image.movedim(0, -1).squeeze(-1), cmap="gray", vmin=0, vmax=1)
