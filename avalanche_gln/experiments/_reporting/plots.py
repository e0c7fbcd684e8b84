"""The report's plots. Each returns a Matplotlib figure and needs no display."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from avalanche_gln._common.heat_map import heat_map
from avalanche_gln.experiments._measurements import MethodResult, Results

_MARKERS = "osD^vP*X<>h"
_MOST_ACROSS = 5


def plot_matrices(comparison: Results) -> Figure:
    """Each method's accuracy matrix, averaged over seeds, as a heat map."""
    methods = [method for method in comparison.methods if method.finished]
    down = max(math.ceil(len(methods) / _MOST_ACROSS), 1)
    across = max(math.ceil(len(methods) / down), 1)
    figure = Figure(figsize=(2.3 * across + 0.4, 2.3 * down + 0.3), layout="constrained")
    for place, method in enumerate(methods, 1):
        ax = figure.add_subplot(down, across, place)
        heat_map(method.mean_matrix(), ax)
        ax.set(xlabel="", ylabel="")
        ax.set_title(textwrap.fill(method.label, 28), size=10, parse_math=False)
    figure.supxlabel("Tested on experience", size=10)
    figure.supylabel("Trained up to experience", size=10)
    return figure


def plot_forgetting(
    comparison: Results, experience: int | None = None, *, ax: Axes | None = None
) -> Figure:
    """Accuracy as training goes on, with a band of one standard deviation over seeds.

    Args:
        comparison: the results.
        experience: the one to follow; by default the mean over all those trained so far.
        ax: axes to draw on; by default those of a new figure.
    """
    size = comparison.configuration["n_experiences"]
    if experience is not None and experience not in range(size):
        raise ValueError(f"experience must be from 0 to {size - 1}, not {experience!r}.")
    ax, steps, drawn = _axes(ax), np.arange(experience or 0, size), []
    for method, style in _styled(comparison):
        percent = 100 * np.array([run.matrix for run in method.finished])
        if experience is None:
            curves = np.tril(percent).sum(2) / (steps + 1)
        else:
            curves = percent[:, steps, experience]
        mean = curves.mean(0)
        drawn.append((ax.plot(steps, mean, markersize=4, **style)[0], method.label))
        if len(curves) > 1:
            spread = curves.std(0, ddof=1)
            ax.fill_between(steps, mean - spread, mean + spread, color=style["color"], alpha=0.12)
    subject = "experiences so far" if experience is None else f"experience {experience}"
    ax.set(xlabel="Trained up to experience", ylabel=f"Accuracy on {subject} (%)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _finish(ax, drawn)


def plot_accuracy_against_time(comparison: Results, *, ax: Axes | None = None) -> Figure:
    """Each method's final accuracy against its training time."""
    return _against(comparison, "seconds", 1, "Training time (s)", _axes(ax))


def plot_accuracy_against_memory(comparison: Results, *, ax: Axes | None = None) -> Figure:
    """Each method's final accuracy against the size of its state."""
    return _against(comparison, "bytes", 2**20, "State (MiB)", _axes(ax))


def _against(comparison: Results, cost: str, unit: int, name: str, ax: Axes) -> Figure:
    drawn = []
    for method, style in _styled(comparison):
        # A logarithmic axis has no place for a method without state.
        x, y = (method.mean(cost) or 1) / unit, 100 * method.mean("acc")
        spread = 100 * method.std("acc") if len(method.finished) > 1 else None
        bars = ax.errorbar(x, y, spread, markersize=7, linestyle="none", capsize=2, **style)
        drawn.append((bars.lines[0], method.label))
    ax.set(xscale="log", xlabel=name, ylabel="Final accuracy (%)")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    return _finish(ax, drawn)


def _axes(ax: Axes | None) -> Axes:
    return ax or Figure(figsize=(6, 3.4), layout="constrained").subplots()


def _styled(comparison: Results) -> list[tuple[MethodResult, dict[str, Any]]]:
    """A method looks the same in every plot, and differs from the others by more than colour."""
    return [
        (method, {"color": colormaps["tab10"](i % 10), "marker": _MARKERS[i % len(_MARKERS)]})
        for i, method in enumerate(comparison.methods)
        if method.finished
    ]


def _finish(ax: Axes, drawn: list[tuple[Any, str]]) -> Figure:
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    legend = ax.legend(
        [line for line, _ in drawn],
        ["method"] * len(drawn),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=9 if len(drawn) <= 12 else 7,
    )
    # Set afterwards: Matplotlib drops labels that start with _, and typesets those with $.
    for text, (_, label) in zip(legend.get_texts(), drawn, strict=True):
        text.set(text=textwrap.fill(label, 26), parse_math=False)
    figure: Any = ax.figure
    return figure
