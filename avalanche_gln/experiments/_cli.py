"""The ``avalanche-gln`` command. It imports no framework until it has something to run."""

import os
import shutil
import sys
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from avalanche_gln.experiments._arguments import FLAGS, for_compare, make_parser
from avalanche_gln.experiments._catalog.registry import method_names, record
from avalanche_gln.experiments._compare import NotSavedError, compare
from avalanche_gln.experiments._names import ConfigurationError, as_call, unknown
from avalanche_gln.experiments._results import Comparison

_MOST_PRINTED_EXPERIENCES = 20


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the ``avalanche-gln`` command, by default with the process's own arguments.

    Returns:
        0, 1 if a run failed, 2 if the request was refused, 3 if the results could not be saved,
        or 130 after Ctrl-C.
    """
    parser = make_parser()
    known, surplus = parser.parse_known_args(arguments)
    options = vars(known)
    command = options.pop("command")
    try:
        if surplus:
            raise unknown("option", surplus[0], FLAGS)
        if command == "compare":
            return _compare(for_compare(options))
        print(_listing() if command == "methods" else parser.format_help(), end="")
        return 0
    except (ConfigurationError, OSError) as error:
        print(f"avalanche-gln: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "\nInterrupted. Run the same command to go on: finished runs are kept.", file=sys.stderr
        )
        return 130


def _listing() -> str:
    lines = []
    for name in method_names():
        method = record(name)
        lines.append(textwrap.fill(as_call(name, method.defaults), 100, subsequent_indent="    "))
        more = {f"on {kind}": values for kind, values in method.by_input.items()}
        for title, values in (more | {"search": method.search}).items():
            if values:
                text = f"  {title}: {as_call('', values)[1:-1]}"
                lines.append(textwrap.fill(text, 100, subsequent_indent="    "))
    note = "A benchmark's own settings replace these values; results.json records those used."
    return "\n".join([*lines, "", note, ""])


def _compare(arguments: dict[str, Any]) -> int:
    # As `python -m` does, but last, so that a stray file cannot shadow a library.
    sys.path.append(os.getcwd())
    # Avalanche imports a solver that only GEM needs. Worker processes read the variable.
    warnings.filterwarnings("ignore", "no QP solver found")
    os.environ.setdefault("PYTHONWARNINGS", "ignore:no QP solver found")
    try:
        comparison = compare(**arguments)
    except NotSavedError as error:
        _print(error.comparison, None)
        print(f"avalanche-gln: cannot write {error.filename}: {error.strerror}", file=sys.stderr)
        return 3
    _print(comparison, Path(arguments["out"]))
    return 1 if comparison.failures else 0


def _print(comparison: Comparison, out: Path | None) -> None:
    from avalanche_gln.experiments._reporting import tables

    columns = shutil.get_terminal_size((100, 24)).columns
    parts = []
    if comparison.configuration["n_experiences"] <= _MOST_PRINTED_EXPERIENCES:
        parts += ["Accuracy in %, after training on each experience (rows), on each (columns)\n"]
        parts += [tables.matrices(comparison, columns)]
    parts += [tables.title(comparison) + "\n", comparison.table()]
    parts += [textwrap.fill(tables.legend(comparison), min(columns, 100)) + "\n"]
    if out is not None:
        parts += [f"Report: {out / 'report.html'}"]
        parts += [f"Curves: tensorboard --logdir {out / 'tensorboard'}"]
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(["", *parts]).encode(encoding, "replace").decode(encoding), flush=True)
    for line in tables.warnings(comparison):
        print(f"Warning from {line}", file=sys.stderr)
    for label, run in comparison.failures:
        reason = str(run.error).strip().splitlines()[-1]
        print(f"Failed: {label}, seed {run.seed}: {reason} (more in the report)", file=sys.stderr)
