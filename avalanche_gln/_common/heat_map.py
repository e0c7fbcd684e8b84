"""An accuracy matrix as a picture."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_MOST_WITH_NUMBERS = 10


def heat_map(matrix: Any, ax: Axes | None = None) -> tuple[Figure, Axes]:
    """Draw ``[T, T]`` accuracies in percent, on a scale that is the same for every matrix."""
    percent = 100 * np.asarray(matrix, dtype=float)
    if ax is None:
        # Without pyplot there is no global state and no need of a display.
        ax = Figure(figsize=(3.6, 3.4), layout="constrained").subplots()
    image = ax.imshow(percent, vmin=0, vmax=100, cmap="viridis", interpolation="none")
    ax.set(xlabel="Tested on experience", ylabel="Trained up to experience")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(_MOST_WITH_NUMBERS, integer=True, min_n_ticks=1))
    figure: Any = ax.figure
    if len(percent) > _MOST_WITH_NUMBERS:
        figure.colorbar(image, ax=ax, shrink=0.7)
        return figure, ax
    for row, column in np.argwhere(~np.isnan(percent)):
        value = percent[row, column]
        color = "black" if value > 55 else "white"
        size = 9 if len(percent) <= 6 else 6
        ax.text(column, row, f"{value:.0f}", ha="center", va="center", color=color, size=size)
    return figure, ax


def pixels(figure: Figure) -> np.ndarray:
    """A figure as uint8 ``[height, width, 3]``, for TensorBoard."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
