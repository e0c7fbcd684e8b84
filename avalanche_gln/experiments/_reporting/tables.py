"""The comparison's table in each format. Users' labels stay text in all of them."""

import csv
import html
import io
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from tabulate import tabulate

from avalanche_gln._common.sizes import format_bytes
from avalanche_gln.experiments._measurements import MethodResult, Results
from avalanche_gln.experiments._names import unknown
from avalanche_gln.experiments._reporting import statistics
from avalanche_gln.experiments._reporting.latex import latex

Cells = list[list[str]]

_HEADER = ["Method", "ACC ± CI", "To best", "A", "BWT", "FWT", "Time", "Predict", "State"]
_HEADER += ["Samples", "Task ids", "Future", "Settings", "Seeds"]
_FIGURES = ("acc", "a", "bwt", "fwt", "seconds", "cpu_seconds", "bytes")
_TRAITS = ("keeps_samples", "uses_task_ids", "sees_future")
_ANSWERS = {True: "yes", False: "no", None: "?"}

LEGEND = (
    "ACC: final accuracy in %, ± its 95 % confidence interval, for the noise of seeds and of test "
    "samples. To best: the gap to the best row that does not see the future; ≈ means within noise "
    "by a paired test, and ? too few seeds to tell. A: mean accuracy along the way. BWT, FWT: "
    "backward and forward transfer in points. Time: training only. Predict: per sample, with "
    "any solve that was put off until then. Samples: keeps raw samples. Task ids: uses them. "
    "Future: sees future tasks. Settings: tuned on validation data (in so many trials), the "
    "thesis's, untuned here, or custom."
)


def render(comparison: Results, style: str) -> str:
    """The table in one of the styles. All but the CSV are sorted by accuracy."""
    if style == "csv":
        return _csv(comparison)
    if style not in (*_STYLES, "latex"):
        raise unknown("table style", style, [*_STYLES, "latex", "csv"])
    rows, top = statistics.ranked(comparison), statistics.best(comparison)
    cells = [_cells(row, top) for row in rows]
    if style == "latex":
        return latex(list(zip(rows, cells, strict=True)))
    header = _HEADER + ["Flags"] * any(row.flags for row in rows)
    return _STYLES[style]([header, *([row[name] for name in header] for row in cells)])


def title(comparison: Results) -> str:
    """What was compared on."""
    config = comparison.configuration
    backbone = f" on {config['features']}" if config.get("features") else ""
    orders = " in shuffled orders" if config.get("orders") == "shuffled" else ""
    data = "validation data" if config["validation"] else "test data"
    count = config["n_experiences"]
    return (
        f"{config['benchmark']}{backbone}, {config['scenario']}-incremental, "
        f"{count} experience{'s' * (count != 1)}{orders}, scored on {data}"
    )


def legend(comparison: Results) -> str:
    """What the columns mean, and what guessing would score."""
    chance = comparison.configuration.get("chance")
    return LEGEND if chance is None else f"{LEGEND} Chance is {_percent(chance)} %."


def _cells(method: MethodResult, top: MethodResult | None) -> dict[str, str]:
    finished, asked = len(method.finished), len(method.runs)
    figures = ["failed"] + ["-"] * 7
    if finished and top is not None:
        spread = f" ± {_percent(statistics.interval(method))}" if finished > 1 else ""
        seconds = method.mean("seconds")
        figures = [
            _percent(method.mean("acc")) + spread,
            "best" if method is top else _gap(method, top),
            *(_percent(method.mean(name)) for name in ("a", "bwt", "fwt")),
            f"{seconds:.{2 if seconds < 10 else 0}f} s",
            _short_time(method.mean("predict_seconds")),
            format_bytes(method.mean("bytes")),
        ]
    traits = [_ANSWERS[getattr(method, trait)] for trait in _TRAITS]
    settings = method.settings + (f" ({len(method.trials)})" if method.trials else "")
    seeds = str(asked) if finished == asked else f"{finished} of {asked}"
    if diverged := _n_diverged(method):
        seeds += f" ({diverged} diverged)"
    cells = dict(zip(_HEADER, [method.label, *figures, *traits, settings, seeds], strict=True))
    return cells | {"Flags": "; ".join(method.flags)}


def _gap(method: MethodResult, top: MethodResult) -> str:
    p = statistics.p_value(method, top)
    mark = "? " if math.isnan(p) else "≈ " if p >= statistics.LEVEL else ""
    return f"{mark}{100 * (method.mean('acc') - top.mean('acc')):+z.1f}"


def _n_diverged(method: MethodResult) -> int:
    return sum(run.diverged for run in method.runs)


def _percent(fraction: float) -> str:
    return "-" if math.isnan(fraction) else f"{100 * fraction:z.1f}"


def _whole_percent(fraction: float) -> str:
    return "  -" if math.isnan(fraction) else f"{100 * fraction:3.0f}"


def _short_time(seconds: float) -> str:
    value, unit = (1e6 * seconds, "µs") if seconds < 1e-3 else (1e3 * seconds, "ms")
    return "-" if math.isnan(seconds) else f"{value:.{1 if value < 10 else 0}f} {unit}"


def _tabulate(style: str, cells: Cells) -> str:
    sides = ["left" if name in ("Method", "Flags") else "right" for name in cells[0]]
    return tabulate(cells, "firstrow", style, disable_numparse=True, colalign=sides) + "\n"


def _markdown(cells: Cells) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(text, quote=False))

    return _tabulate("pipe", [[escape(cell) for cell in row] for row in cells])


def _csv(comparison: Results) -> str:
    """Unrounded, with accuracies as fractions, and empty where a figure is undefined."""
    top = statistics.best(comparison)
    rows = [_numbers(method, top) for method in comparison.methods]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]) if rows else [], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _numbers(method: MethodResult, top: MethodResult | None) -> dict[str, Any]:
    # A spreadsheet runs a cell that starts like a formula.
    row: dict[str, Any] = {"method": "'" * (method.label[0] in "=+-@") + method.label}
    for name in _FIGURES:
        row |= {name: method.mean(name), f"{name}_std": method.std(name)}
    row |= {trait: getattr(method, trait) for trait in _TRAITS}
    row |= {
        "settings": method.settings,
        "finished": len(method.finished),
        "failed": len(method.runs) - len(method.finished),
        "diverged": _n_diverged(method),
        "predict_seconds": method.mean("predict_seconds"),
        "acc_ci": statistics.interval(method),
        "best": method is top,
        "p_to_best": None if top is None or method is top else statistics.p_value(method, top),
        "trials": len(method.trials),
        "flags": "; ".join(method.flags),
    }
    return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in row.items()}


_STYLES: dict[str, Callable[[Cells], str]] = {
    "text": partial(_tabulate, "plain"),
    "markdown": _markdown,
    "html": partial(_tabulate, "html"),
}


def matrices(comparison: Results, columns: int) -> str:
    """Each method's mean accuracy matrix in %, side by side within ``columns`` characters."""
    blocks = [
        [method.label, *(" ".join(map(_whole_percent, row)) for row in matrix)]
        for method in statistics.ranked(comparison)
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
    """Each warning about the data, and each flag and each distinct warning of each method."""
    data = [f"the data: {text}" for text in comparison.configuration.get("data_warnings", ())]
    lines = (
        f"{method.label}: {text}"
        for method in comparison.methods
        for text in (*method.flags, *(text for run in method.runs for text in run.warnings))
    )
    return [*data, *dict.fromkeys(lines)]
