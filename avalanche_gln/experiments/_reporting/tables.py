"""The comparison's table in each format. Users' labels stay text in all of them."""

import csv
import html
import io
import math
import re
from collections.abc import Callable
from functools import partial

from tabulate import tabulate

from avalanche_gln._common.sizes import format_bytes
from avalanche_gln.experiments._measurements import MethodResult, Results
from avalanche_gln.experiments._names import unknown

Cells = list[list[str]]

_HEADER = ["Method", "ACC", "A", "BWT", "FWT", "Time", "State"]
_HEADER += ["Samples", "Task ids", "Future", "Settings", "Seeds"]
_FIGURES = ("acc", "a", "bwt", "fwt", "seconds", "cpu_seconds", "bytes")
_TRAITS = ("keeps_samples", "uses_task_ids", "sees_future")
_ANSWERS = {True: "yes", False: "no", None: "?"}
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}

LEGEND = (
    "ACC: final accuracy in %, ± standard deviation over seeds. A: mean accuracy along the way. "
    "BWT, FWT: backward and forward transfer in points. Time: training only. Samples: keeps raw "
    "samples. Task ids: uses them. Future: sees future tasks. Settings: tuned on this benchmark's "
    "validation split, the thesis's, untuned here, or custom."
)


def render(comparison: Results, style: str) -> str:
    """The table in one of the styles."""
    if style == "csv":
        return _csv(comparison)
    if style not in _STYLES:
        raise unknown("table style", style, [*_STYLES, "csv"])
    return _STYLES[style]([_HEADER, *map(_row, comparison.methods)])


def title(comparison: Results) -> str:
    """What was compared on."""
    config = comparison.configuration
    data = "validation data" if config["validation"] else "test data"
    return (
        f"{config['benchmark']}, {config['scenario']}-incremental, "
        f"{config['n_experiences']} experiences, scored on {data}"
    )


def _row(method: MethodResult) -> list[str]:
    finished, asked = len(method.finished), len(method.runs)
    figures = ["failed"] + ["-"] * 5
    if finished:
        spread = f" ± {_percent(method.std('acc'))}" if finished > 1 else ""
        seconds = method.mean("seconds")
        figures = [
            _percent(method.mean("acc")) + spread,
            *(_percent(method.mean(name)) for name in ("a", "bwt", "fwt")),
            f"{seconds:.{2 if seconds < 10 else 0}f} s",
            format_bytes(method.mean("bytes")),
        ]
    traits = [_ANSWERS[getattr(method, trait)] for trait in _TRAITS]
    seeds = str(asked) if finished == asked else f"{finished} of {asked}"
    if diverged := _n_diverged(method):
        seeds += f" ({diverged} diverged)"
    return [method.label, *figures, *traits, method.settings, seeds]


def _n_diverged(method: MethodResult) -> int:
    return sum(run.diverged for run in method.runs)


def _percent(fraction: float) -> str:
    return "-" if math.isnan(fraction) else f"{100 * fraction:z.1f}"


def _tabulate(style: str, cells: Cells) -> str:
    sides = ["left"] + ["right"] * (len(cells[0]) - 1)
    return tabulate(cells, "firstrow", style, disable_numparse=True, colalign=sides) + "\n"


def _markdown(cells: Cells) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(text, quote=False))

    return _tabulate("pipe", [[escape(cell) for cell in row] for row in cells])


def _latex(cells: Cells) -> str:
    def escape(text: str) -> str:
        if re.fullmatch(r"-[\d.]+", text):
            return f"${text}$"
        return "".join(_LATEX.get(character, character) for character in text)

    header, *rows = [" & ".join(map(escape, row)) + r" \\" for row in cells]
    begin = r"\begin{tabular}{l" + "r" * (len(cells[0]) - 1) + "}"
    lines = [r"% Needs \usepackage{booktabs}.", begin, r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _csv(comparison: Results) -> str:
    """Unrounded, with accuracies as fractions, and empty where a figure is undefined."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [name + suffix for name in _FIGURES for suffix in ("", "_std")]
    writer.writerow(["method", *columns, *_TRAITS, "settings", "finished", "failed", "diverged"])
    for method in comparison.methods:
        # A spreadsheet runs a cell that starts like a formula.
        label = "'" + method.label if method.label[0] in "=+-@" else method.label
        values = [reduce(name) for name in _FIGURES for reduce in (method.mean, method.std)]
        traits = [getattr(method, trait) for trait in _TRAITS]
        counts = [len(method.finished), len(method.runs) - len(method.finished)]
        figures = [None if math.isnan(value) else value for value in values]
        writer.writerow([label, *figures, *traits, method.settings, *counts, _n_diverged(method)])
    return text.getvalue()


_STYLES: dict[str, Callable[[Cells], str]] = {
    "text": partial(_tabulate, "plain"),
    "markdown": _markdown,
    "latex": _latex,
    "html": partial(_tabulate, "html"),
}


def matrices(comparison: Results, columns: int) -> str:
    """Each method's mean accuracy matrix in %, side by side within ``columns`` characters."""
    blocks = [
        [method.label, *(" ".join(f"{100 * value:3.0f}" for value in row) for row in matrix)]
        for method in comparison.methods
        if (matrix := method.mean_matrix())
    ]
    bands: list[list[str]] = []
    for block in blocks:
        width = max(map(len, block))
        padded = [line.ljust(width) for line in block]
        if bands and len(bands[-1][0]) + 4 + width <= columns:
            bands[-1] = [
                f"{left}    {right}" for left, right in zip(bands[-1], padded, strict=True)
            ]
        else:
            bands.append(padded)
    return "\n".join("".join(line.rstrip() + "\n" for line in band) for band in bands)


def warnings(comparison: Results) -> list[str]:
    """Each distinct warning of each method."""
    lines = (
        f"{method.label}: {text}"
        for method in comparison.methods
        for run in method.runs
        for text in run.warnings
    )
    return list(dict.fromkeys(lines))
