"""The command's options, and how they become the arguments of ``compare``."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from avalanche_gln import __version__
from avalanche_gln.experiments._catalog.record import SCENARIOS
from avalanche_gln.experiments._catalog.registry import (
    BENCHMARKS,
    DEFAULT_SEEDS,
    DEFAULT_TRIALS,
    method_names,
)
from avalanche_gln.experiments._names import ConfigurationError, as_call, parse_call

_EXAMPLES = """\
examples:
  avalanche-gln compare
  avalanche-gln compare --data train.csv --label category --tune \\
      --features sentence-transformers/all-MiniLM-L6-v2
  avalanche-gln compare --benchmark split-mnist --scenario class --methods replay randumb --jobs 2
  avalanche-gln compare --benchmark "permuted-mnist(n_experiences=3, download=True)" --seeds 0
  avalanche-gln compare --methods ewc "ewc(ewc_lambda=10, label='weak EWC')" my_module:my_method
"""
_FORMS = "a name below or module:function, optionally followed by (key=value, ...)"


def _option(metavar: str, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


_WHAT = {
    "--benchmark": _option("NAME", f"{_FORMS} (default: digits)"),
    "--scenario": _option("NAME", f"{', '.join(SCENARIOS)} (default: the benchmark's own)"),
    "--methods": _option("NAME", f"each {_FORMS} (default: a list that suits the data)", nargs="+"),
    "--features": _option(
        "MODEL", "embed with this timm, transformers or sentence-transformers model"
    ),
    "--seeds": _option(
        "SEED",
        f"one run of each method for each (default: {' '.join(map(str, DEFAULT_SEEDS))})",
        nargs="+",
        type=int,
    ),
    "--orders": _option(
        "KIND", "fixed, or shuffled: each seed draws the order of classes (default with --data)"
    ),
}
#: Each ``dest`` is an argument of ``streams.from_path``.
_DATA = {
    "--data": _option(
        "PATH", "a CSV, TSV or Parquet table, a .npz, or a folder of images", dest="path"
    ),
    "--test-data": _option(
        "PATH", "the same, to test on (default: a share is held out)", dest="test"
    ),
    "--test-share": _option("SHARE", "the share that is held out (default: 0.2)", type=float),
    "--label": _option("COLUMN", "the column of classes"),
    "--experiences": _option(
        "N", "split the classes into this many (default: up to 10)", type=int, dest="n_experiences"
    ),
    "--experience-column": _option(
        "COLUMN", "a column that names each row's experience", dest="experience"
    ),
    "--columns": _option("COLUMN", "learn from these alone", nargs="+"),
    "--ignore": _option("COLUMN", "leave these out, such as ids", nargs="+"),
    "--categories": _option("COLUMN", "read these as categories", nargs="+"),
    "--text": _option("COLUMN", "read these as text", nargs="+"),
    "--no-standardize": {
        "help": "leave numbers at their own scale",
        "action": "store_false",
        "dest": "standardize",
    },
    "--separator": _option("MARK", "what separates the cells (default: the first line tells)"),
    "--decimal": _option("MARK", "the decimal mark, . or , if the file leaves doubt"),
    "--encoding": _option("NAME", "the file's encoding (default: utf-8)"),
    "--skip-rows": _option("N", "the number of lines above the header", type=int),
    "--image-size": _option("N", "scale images to this many pixels a side", type=int),
}
_TUNING = {
    "--tune": {
        "help": "tune each method on validation data, then test the winners",
        "action": "store_true",
    },
    "--trials": _option(
        "N", f"settings to try for each method (default: {DEFAULT_TRIALS})", type=int
    ),
    "--search": _option("SPACE", 'your own values to try, as in "ewc(lr=[0.01, 0.1])"', nargs="+"),
    "--validation": _option(
        "SHARE",
        "score on this share of the training data; with --tune, score the trials on it",
        type=float,
    ),
}
_RUNNING = {
    "--root": _option(
        "FOLDER", "built-in data (default: $AVALANCHE_GLN_DATA, or Avalanche's folder)"
    ),
    "--device": _option("DEVICE", "where to embed and train (default: cpu)"),
    "--evaluate": _option(
        "WHAT", "after each experience test all, those seen, or only after the last (default: all)"
    ),
    "--threads": _option("N", "threads in each run (default: 1)", type=int),
    "--out": _option(
        "FOLDER",
        "for tables and the report; runs found there are skipped (default: results)",
        default="results",
    ),
    "--jobs": _option("N", "local processes (default: 1)", type=int),
    "--scheduler": _option("ADDRESS", "run on this Dask cluster"),
    "--quiet": {"help": "show no progress bars", "action": "store_false", "dest": "progress"},
}
_GROUPS: dict[str, dict[str, Any]] = {
    "what to compare": _WHAT,
    "your own data": _DATA,
    "tuning": _TUNING,
    "running": _RUNNING,
}
FLAGS = [flag for group in _GROUPS.values() for flag in group]


def make_parser() -> argparse.ArgumentParser:
    """The parser of the whole command. An option that is not given is left out of its result."""
    parser = argparse.ArgumentParser(
        prog="avalanche-gln", description="Gated Linear Networks and ISYANA for continual learning."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", title="commands")
    lists = {"benchmarks": list(BENCHMARKS), "methods": method_names()}
    lines = textwrap.TextWrapper(78, "  ", "  ", break_on_hyphens=False)
    epilog = [f"{title}:\n{lines.fill(', '.join(names))}\n" for title, names in lists.items()]
    compare = commands.add_parser(
        "compare",
        help="compare methods on a benchmark or your own data, and write tables and a report",
        usage="%(prog)s [options]",
        description="Compare continual learners. With no options: offline, on the bundled digits.",
        epilog="\n".join([*epilog, _EXAMPLES]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    commands.add_parser("methods", help="list the methods, their hyperparameters and search spaces")
    for title, options in _GROUPS.items():
        group = compare.add_argument_group(title)
        for flag, option in options.items():
            group.add_argument(flag, **option)
    return parser


def for_compare(parsed: dict[str, Any]) -> dict[str, Any]:
    """The arguments of ``compare``, with the options for the user's data as its ``benchmark``."""
    flags = {option.get("dest", flag[2:].replace("-", "_")): flag for flag, option in _DATA.items()}
    data = {name: parsed[name] for name in flags if name in parsed}
    arguments = {name: value for name, value in parsed.items() if name not in data}
    if data:
        if "path" not in data:
            raise ConfigurationError(f"{flags[next(iter(data))]} needs --data.")
        if "benchmark" in arguments:
            raise ConfigurationError("Give --data or --benchmark, not both.")
        if "test" in data and _place(data["test"]) == _place(data["path"]):
            raise ConfigurationError(
                f"{data['path']} is both the training and the test data. Leave out --test-data, "
                "and a share is held out."
            )
        arguments["benchmark"] = as_call("data", data)
    for name in ("trials", "search"):
        if name in arguments and "tune" not in arguments:
            raise ConfigurationError(f"--{name} needs --tune.")
    if "search" in arguments:
        arguments["tune"] = dict(map(parse_call, arguments.pop("search")))
    return arguments


def _place(path: str) -> Path:
    return Path(path).expanduser().resolve()
