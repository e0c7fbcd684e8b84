"""The report: one HTML file that loads nothing and runs no script."""

import base64
import io
from collections.abc import Mapping
from html import escape

from matplotlib.figure import Figure

from avalanche_gln.experiments._measurements import MethodResult, Results
from avalanche_gln.experiments._names import as_call
from avalanche_gln.experiments._reporting import plots, statistics, tables

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 1240px; margin: 0 auto; padding: 16px 24px 48px; overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 8px 0 12px; }
h2 { font-size: 18px; margin: 24px 0 6px; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: 13px;
        font-variant-numeric: tabular-nums; }
th, td { padding: 4px 6px; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde; }
th { border-bottom: 2px solid #1c2430; }
th:first-child, td:first-child { text-align: left; font-weight: 600; white-space: normal;
                                 min-width: 13em; }
.note { color: #556; font-size: 13px; }
.pair { display: grid; gap: 8px 24px;
        grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); }
img { max-width: 100%; }
pre { background: #f6f6f8; padding: 8px; overflow-x: auto; font-size: 12px; }
dt { font-weight: 600; }
dd { margin: 0 0 6px; white-space: pre-line; font: 13px ui-monospace, monospace; }
.problem { color: #a3271f; margin: 2px 0; }
"""


def report(comparison: Results) -> str:
    """The whole page."""
    title = escape(tables.title(comparison))
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}</title>',
        f"<style>{_STYLE}{_highlights(comparison)}</style></head>",
        f'<body><h1>{title}</h1><div class="wide">{tables.render(comparison, "html")}</div>',
        f'<p class="note">{escape(tables.legend(comparison))}</p>',
        *_problems(comparison),
        *(_figures(comparison) if any(row.finished for row in comparison.methods) else []),
        "<h2>Hyperparameters</h2>",
        _definitions({row.label: _as_used(row) for row in statistics.ranked(comparison)}),
        *_trials(comparison),
        *_classes(comparison),
        "<h2>Configuration</h2>",
        _definitions(_provenance(comparison)),
        "</body></html>\n",
    ]
    return "\n".join(parts)


def _highlights(comparison: Results) -> str:
    """The style of the best row, and of flagged ones."""
    top, rules = statistics.best(comparison), []
    for place, row in enumerate(statistics.ranked(comparison), 1):
        if row.flags:
            rules.append(f"tbody tr:nth-child({place}) {{ color: #a3271f; }}")
            rules.append("td:last-child { white-space: normal; min-width: 11em; }")
        if row is top:
            rules.append(
                f"tbody tr:nth-child({place}) {{ background: #e6f4e6; font-weight: 600; }}"
            )
    return "\n".join(dict.fromkeys(rules))


def _as_used(row: MethodResult) -> str:
    """The method as a call, with the values that it chose itself filled in."""
    if not row.finished:
        return as_call(row.name, row.params)
    calls = {run.seed: as_call(row.name, row.params | run.used) for run in row.finished}
    if len(set(calls.values())) == 1:
        return calls.popitem()[1]
    return "\n".join(f"seed {seed}: {call}" for seed, call in calls.items())


def _trials(comparison: Results) -> list[str]:
    parts = []
    for row in statistics.ranked(comparison):
        scores = {
            as_call(row.name, trial["params"]): "failed or diverged"
            if trial["acc"] is None
            else f"{100 * trial['acc']:.1f} %"
            for trial in sorted(row.trials, key=lambda trial: -(trial["acc"] or 0))
        }
        if scores:
            parts.append(_folded(f"{row.label}: {len(scores)} trials", _definitions(scores)))
    return ["<h2>Tuning, on validation data</h2>", *parts] if parts else []


def _classes(comparison: Results) -> list[str]:
    parts: list[str] = []
    for order, experiences in comparison.configuration.get("classes", {}).items():
        names = {f"Experience {i}": ", ".join(own) for i, own in enumerate(experiences)}
        parts.append(_folded(order.capitalize(), _definitions(names), opened=not parts))
    return ["<h2>Classes</h2>", *parts] if parts else []


def _folded(summary: str, content: str, opened: bool = False) -> str:
    return f"<details{' open' * opened}><summary>{escape(summary)}</summary>{content}</details>"


def _figures(comparison: Results) -> list[str]:
    return [
        _image(plots.plot_ranking(comparison), "Final accuracy, with confidence intervals"),
        "<h2>Accuracy matrices</h2>",
        _image(plots.plot_matrices(comparison), "Each method's accuracy matrix, in percent"),
        '<h2>Forgetting</h2><div class="pair">',
        _image(plots.plot_forgetting(comparison), "Mean accuracy on the experiences so far"),
        _image(plots.plot_forgetting(comparison, 0), "Accuracy on the first experience"),
        '</div><h2>Accuracy against time and memory</h2><div class="pair">',
        _image(plots.plot_accuracy_against_time(comparison), "Accuracy against training time"),
        _image(plots.plot_accuracy_against_memory(comparison), "Accuracy against bytes of state"),
        "</div>",
    ]


def _image(figure: Figure, description: str) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    data = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'


def _problems(comparison: Results) -> list[str]:
    failures = [
        f'<details><summary class="problem">{escape(label)} failed with seed {run.seed}</summary>'
        f"<pre>{escape(run.error or '')}</pre></details>"
        for label, run in comparison.failures
    ]
    return failures + [
        f'<p class="note problem">{escape(line)}</p>' for line in tables.warnings(comparison)
    ]


def _provenance(comparison: Results) -> dict[str, object]:
    machines = {run.machine for row in comparison.methods for run in row.finished}
    libraries = ", ".join(f"{name} {number}" for name, number in comparison.versions.items())
    told = ("classes", "chance", "chance_when_trained", "data_warnings")
    rest = {k: v for k, v in comparison.configuration.items() if k not in told and v is not None}
    return rest | {
        "libraries": libraries,
        "run on": "; ".join(sorted(machines)),
    }


def _definitions(entries: Mapping[str, object]) -> str:
    items = (f"<dt>{escape(k)}</dt><dd>{escape(str(v))}</dd>" for k, v in entries.items())
    return f"<dl>{''.join(items)}</dl>"
