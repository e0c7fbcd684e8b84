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
from avalanche_gln.experiments._reporting import statistics

_MARKERS = "osD^vP*X<>h"
_CHANCE: dict[str, Any] = {"color": "#333333", "linestyle": "--", "linewidth": 1}


def plot_ranking(comparison: Results) -> Figure:
    """Each method's final accuracy as a bar, with its confidence interval, and chance."""
    rows = [row for row in statistics.ranked(comparison) if row.finished]
    colors = {method.label: style["color"] for method, style in _styled(comparison)}
    ax = Figure(figsize=(11, 0.27 * len(rows) + 0.8), layout="constrained").subplots()
    for place, row in enumerate(rows):
        mean, spread = 100 * row.mean("acc"), np.nan_to_num(100 * statistics.interval(row))
        hatch = "//" if row.sees_future else None
        ax.barh(
            place,
            mean,
            0.7,
            xerr=spread or None,
            color=colors[row.label],
            alpha=0.8,
            hatch=hatch,
            edgecolor="white",
        )
        ax.text(100.5, place, f"{mean:.1f}", va="center", size=9)
    names = [_name(row) for row in rows]
    ax.set_yticks(range(len(rows)), names, parse_math=False)
    ax.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5), xlabel="Final accuracy (%)")
    if chance := comparison.configuration.get("chance"):
        ax.axvline(100 * chance, **_CHANCE)
        ax.text(100 * chance, -0.6, "chance", ha="center", va="bottom", size=9)
    ax.spines[["top", "right"]].set_visible(False)
    figure: Any = ax.figure
    return figure


def plot_matrices(comparison: Results) -> Figure:
    """Each method's accuracy matrix, averaged over seeds, as a heat map."""
    methods = [method for method in statistics.ranked(comparison) if method.finished]
    most = 5 if comparison.configuration["n_experiences"] <= 6 else 4
    down = max(math.ceil(len(methods) / most), 1)
    across, side = max(math.ceil(len(methods) / down), 1), 11 / most
    figure = Figure(figsize=(side * across + 1.2, side * down + 0.4), layout="constrained")
    for place, method in enumerate(methods, 1):
        ax = figure.add_subplot(down, across, place)
        heat_map(method.mean_matrix(), ax)
        if (own_bar := ax.images[0].colorbar) is not None:  # One bar serves them all.
            own_bar.remove()
            ax.locator_params(nbins=5)
        ax.set(xlabel="", ylabel="")
        ax.set_title(textwrap.fill(_name(method), 28), size=10, parse_math=False)
    if methods:
        figure.colorbar(
            ax.images[0], ax=figure.axes, label="Accuracy (%)", shrink=0.85, aspect=14 * down
        )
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
        (line,) = ax.plot(steps, mean, markersize=4, markevery=max(size // 10, 1), **style)
        drawn.append((line, _name(method)))
        if len(curves) > 1:
            spread = curves.std(0, ddof=1)
            ax.fill_between(steps, mean - spread, mean + spread, color=style["color"], alpha=0.12)
    subject = "experiences so far" if experience is None else f"experience {experience}"
    ax.set(xlabel="Trained up to experience", ylabel=f"Accuracy on {subject} (%)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _finish(ax, drawn, comparison)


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
        spread = 100 * statistics.interval(method) if len(method.finished) > 1 else None
        bars = ax.errorbar(x, y, spread, markersize=7, linestyle="none", capsize=2, **style)
        drawn.append((bars.lines[0], _name(method)))
    ax.set(xscale="log", xlabel=name, ylabel="Final accuracy (%)")
    low, high = ax.get_xlim()
    # A backbone that every row shares can leave less than a decade between them.
    decades = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    ax.xaxis.set_major_locator(MaxNLocator(5) if high < 10 * low else decades)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    return _finish(ax, drawn, comparison)


def _name(method: MethodResult) -> str:
    label = method.label if len(method.label) <= 60 else f"{method.label[:28]}…{method.label[-28:]}"
    if statistics.NEAR_CHANCE in method.flags:
        return f"{label} ({statistics.NEAR_CHANCE})"
    return f"{label} (flagged)" if method.flags else label


def _axes(ax: Axes | None) -> Axes:
    return ax or Figure(figsize=(6, 3.4), layout="constrained").subplots()


def _styled(comparison: Results) -> list[tuple[MethodResult, dict[str, Any]]]:
    """A method looks the same in every plot, and differs from the others by more than colour."""
    return [
        (method, {"color": colormaps["tab10"](i % 10), "marker": _MARKERS[i % len(_MARKERS)]})
        for i, method in enumerate(statistics.ranked(comparison))
        if method.finished
    ]


def _finish(ax: Axes, drawn: list[tuple[Any, str]], comparison: Results) -> Figure:
    low, high = ax.get_ylim()
    chance = comparison.configuration.get("chance")
    # A line far below would squeeze the methods together. The ranking always has it.
    if chance and low - 100 * chance <= high - low:
        drawn = [*drawn, (ax.axhline(100 * chance, **_CHANCE), "chance at the end")]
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
