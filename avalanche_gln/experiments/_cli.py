"""The ``avalanche-gln`` command. It imports no framework until it has something to run."""

import argparse
import os
import shutil
import sys
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

from avalanche_gln import __version__
from avalanche_gln.experiments._catalog.record import SCENARIOS
from avalanche_gln.experiments._catalog.registry import (
    BENCHMARKS,
    DEFAULT_METHODS,
    DEFAULT_SEEDS,
    method_names,
    record,
)
from avalanche_gln.experiments._names import ConfigurationError, as_call, unknown
from avalanche_gln.experiments._reporting import tables
from avalanche_gln.experiments._results import Comparison

_MOST_PRINTED_EXPERIENCES = 20
_EXAMPLES = """\
examples:
  avalanche-gln compare
  avalanche-gln compare --benchmark split-mnist --scenario class --methods replay randumb --jobs 2
  avalanche-gln compare --benchmark "permuted-mnist(n_experiences=3, download=True)" --seeds 0
  avalanche-gln compare --methods ewc "ewc(ewc_lambda=10, label='weak EWC')" my_module:my_method
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the ``avalanche-gln`` command, by default with the process's own arguments.

    Returns:
        0, 1 if a run failed, 2 if the request was refused, or 130 after Ctrl-C.
    """
    parser, flags = _parser()
    known, surplus = parser.parse_known_args(arguments)
    options = vars(known)
    command = options.pop("command")
    try:
        if surplus:
            raise unknown("option", surplus[0], flags)
        if command == "compare":
            return _compare(options)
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


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="avalanche-gln", description="Gated Linear Networks and ISYANA for continual learning."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", title="commands")
    lists = {"benchmarks": BENCHMARKS, "methods": method_names()}
    indent = {"initial_indent": "  ", "subsequent_indent": "  ", "break_on_hyphens": False}
    epilog = [f"{k}:\n{textwrap.fill(', '.join(v), 78, **indent)}\n" for k, v in lists.items()]  # type: ignore[arg-type]
    compare = commands.add_parser(
        "compare",
        help="compare methods on a benchmark, and write tables and a report",
        description="Compare continual learners. With no options: offline, on the bundled digits.",
        epilog="\n".join([*epilog, _EXAMPLES]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    commands.add_parser("methods", help="list the methods and their hyperparameters")
    flags = []

    def add(flag: str, metavar: str, default: object, text: str, **more: object) -> None:
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        text += "" if default is None else f" (default: {shown})"
        compare.add_argument(flag, metavar=metavar, default=default, help=text, **more)  # type: ignore[arg-type]
        flags.append(flag)

    forms = "a name below or module:function, optionally followed by (key=value, ...)"
    add("--benchmark", "NAME", "digits", forms)
    add("--scenario", "NAME", None, f"{', '.join(SCENARIOS)} (default: the benchmark's own)")
    add("--methods", "NAME", DEFAULT_METHODS, f"each {forms}", nargs="+")
    add("--seeds", "SEED", DEFAULT_SEEDS, "one run of each method for each", nargs="+", type=int)
    add("--validation", "SHARE", 0.0, "score on this share of the training data", type=float)
    add("--root", "FOLDER", None, "the data (default: $AVALANCHE_GLN_DATA, or Avalanche's folder)")
    add("--device", "DEVICE", "cpu", "where to train")
    add("--threads", "N", 1, "threads in each run", type=int)
    add("--out", "FOLDER", "results", "for tables and the report; runs found there are skipped")
    add("--jobs", "N", 1, "local processes", type=int)
    add("--scheduler", "ADDRESS", None, "run on this Dask cluster")
    compare.add_argument("--quiet", action="store_true", help="show no progress bars")
    return parser, [*flags, "--quiet"]


def _listing() -> str:
    lines = [
        textwrap.fill(as_call(name, record(name).defaults), 100, subsequent_indent="    ")
        for name in method_names()
    ]
    note = "A benchmark's own settings replace these values; results.json records those used."
    return "\n".join([*lines, "", note, ""])


def _compare(options: dict) -> int:
    from avalanche_gln.experiments._compare import compare

    # As `python -m` does, but last, so that a stray file cannot shadow a library.
    sys.path.append(os.getcwd())
    # Avalanche imports a solver that only GEM needs. Worker processes read the variable.
    warnings.filterwarnings("ignore", "no QP solver found")
    os.environ.setdefault("PYTHONWARNINGS", "ignore:no QP solver found")
    comparison = compare(progress=not options.pop("quiet"), **options)
    _print(comparison, Path(options["out"]))
    return 1 if comparison.failures else 0


def _print(comparison: Comparison, out: Path) -> None:
    columns = shutil.get_terminal_size((100, 24)).columns
    parts = []
    if comparison.configuration["n_experiences"] <= _MOST_PRINTED_EXPERIENCES:
        parts += ["Accuracy in %, after training on each experience (rows), on each (columns)\n"]
        parts += [tables.matrices(comparison, columns)]
    parts += [tables.title(comparison) + "\n", comparison.table()]
    parts += [textwrap.fill(tables.LEGEND, min(columns, 100)) + "\n"]
    parts += [f"Report: {out / 'report.html'}\nCurves: tensorboard --logdir {out / 'tensorboard'}"]
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(["", *parts]).encode(encoding, "replace").decode(encoding), flush=True)
    for line in tables.warnings(comparison):
        print(f"Warning from {line}", file=sys.stderr)
    for label, run in comparison.failures:
        reason = str(run.error).strip().splitlines()[-1]
        print(f"Failed: {label}, seed {run.seed}: {reason} (more in the report)", file=sys.stderr)
