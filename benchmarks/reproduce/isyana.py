"""ISYANA's tables with `compare`: beside its controls, beside tuned rivals, and as in its paper.

    python benchmarks/reproduce/isyana.py controls rivals paper --out results/isyana
    python benchmarks/reproduce/isyana.py paper --benchmarks split --rows SI --seeds 0
    python benchmarks/reproduce/isyana.py paper --commands         # print them, run nothing

`search` scores the candidates of isyana.toml, from which the settings came, on validation data.
"""

import argparse
import shlex
import tomllib
from pathlib import Path

from tabulate import tabulate

from avalanche_gln.experiments import compare

SETTINGS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
#: Each column's benchmark, scenario, and share of validation data in the search.
BENCHMARKS = {
    "split": ("split-mnist", "task", 1 / 6),
    "permuted": ("permuted-mnist(n_experiences=10)", "task", 1 / 6),
    "rotated": ("rotated-mnist", "task", 1 / 6),
    "one-head": ("permuted-mnist(n_experiences=10)", "domain", 1 / 6),
    "omniglot": ("omniglot", "task", 3 / 14),
}
PAPERS = ("split", "permuted", "rotated", "omniglot")
#: The tuned methods, with places for the values in isyana.toml.
TUNED = {
    "protective": "isyana-protective(lr={}, a={}, b={})",
    "constant": "constant-rate(lr={}, a={})",
    "falling": "falling-rate(lr={}, a={}, power={})",
    "ewc": "ewc(lr={}, ewc_lambda={})",
    "si": "si(lr={}, si_lambda={}, max_importance=None)",
}


def tuned(kind):
    best = SETTINGS["best"] | {"rotated": SETTINGS["best"]["permuted"]}
    return {name: TUNED[kind].format(*best[name][kind]) for name in BENCHMARKS}


def as_in_the_paper(method, **exceptions):
    """The paper's baselines use SGD at 0.1, but at 0.01 on Split MNIST."""
    return {name: method.format(0.01 if name == "split" else 0.1) for name in PAPERS} | exceptions


ISYANA = as_in_the_paper("isyana(lr=0.01, a=100)")
GENERATIVE = "generative-replay(lr={}, generator_lr=0.001, latent_size=100"
#: Each row of the paper's tables, and its published accuracy on PAPERS.
PAPER = {
    "ISYANA": (ISYANA, (89.5, 91.3, 90.7, 35.9)),
    "ISYANA without TT": (
        as_in_the_paper("isyana(lr=0.01, a=100, similarity=False)"),
        (89.1, 90.4, 90.1, 10.0),
    ),
    "EWC": (as_in_the_paper("ewc(lr={}, ewc_lambda=5000)"), (92.5, 71.4, 75.7, 10.0)),
    "Online EWC": (as_in_the_paper("online-ewc(lr={}, ewc_lambda=5000)"), (92.7, 72.6, 77.9, 10.0)),
    "SI": (
        as_in_the_paper(TUNED["si"].format("{}", 2), omniglot=TUNED["si"].format(0.1, 0.2)),
        (92.3, 87.0, 91.4, 30.2),
    ),
    "LwF": (as_in_the_paper("lwf(lr={})"), (83.5, 85.8, 90.1, 14.7)),
    "XdG": (as_in_the_paper("xdg(lr={})"), (60.2, 82.7, 81.9, 13.8)),
    "A-GEM": (
        as_in_the_paper("agem(lr={})", omniglot="agem(lr=0.1, sample_size=50)"),
        (92.4, 89.6, 94.0, 36.4),
    ),
    "Generative replay": (as_in_the_paper(GENERATIVE + ")"), (50.8, 31.1, 40.7, 10.0)),
    "With distillation": (
        as_in_the_paper(GENERATIVE + ", distill=True)"),
        (83.7, 84.1, 86.9, 14.7),
    ),
}
TABLES = {
    "controls": {
        "Published rule": ISYANA,
        "Protective rule": tuned("protective"),
        "Constant rate": tuned("constant"),
        "Falling rate": tuned("falling"),
    },
    "rivals": {
        "Protective rule, one setting": dict.fromkeys(
            BENCHMARKS, TUNED["protective"].format(0.05, 40, 0.5)
        ),
        "EWC": tuned("ewc"),
        "SI": tuned("si"),
    },
    "paper": {label: methods for label, (methods, _) in PAPER.items()},
}


def run(methods, name, args, seeds, held_out=False):
    """Print the command for these methods, and return its rows."""
    benchmark, scenario, share = ("digits", "task", 0.5) if args.tiny else BENCHMARKS[name]
    command = ["--benchmark", benchmark, "--scenario", scenario, "--evaluate", "seen"]
    command += ["--seeds", *map(str, seeds)]
    command += ["--validation", str(share)] * held_out
    print("avalanche-gln compare", shlex.join([*command, "--methods", *methods]), flush=True)
    if args.commands:
        return []
    if args.tiny:
        methods = [
            method.replace("(", "(hidden=[8], epochs=1, batch_size=128, ") for method in methods
        ]
    options = {
        "validation": share * held_out,
        "evaluate": "seen",
        "out": args.out and args.out / name,
        "jobs": args.jobs,
    }
    return compare(methods, benchmark, scenario=scenario, seeds=seeds, **options).methods


def summary(row):
    """Mean accuracy ± sample deviation, with the number of seeds; ‡ if a run diverged."""
    if not row.finished:
        raise RuntimeError(f"{row.label} failed:\n{row.runs[0].error}")
    spread = f" ± {100 * row.std('acc'):.1f}" if len(row.finished) > 1 else ""
    mark = " ‡" if any(run.diverged for run in row.runs) else ""
    return f"{100 * row.mean('acc'):.1f}{spread} ({len(row.finished)}){mark}"


def table(title, args):
    accuracy, transfer = {}, {}
    for name in args.benchmarks:
        wanted = [label for label in TABLES[title] if not args.rows or label in args.rows]
        methods = {k: TABLES[title][k][name] for k in wanted if name in TABLES[title][k]}
        rows = run(list(methods.values()), name, args, args.seeds) if methods else []
        for label, row in zip(methods, rows, strict=False):
            cell = summary(row)
            if title == "paper":
                cell += f" / *{PAPER[label][1][PAPERS.index(name)]}*"
                transfer.setdefault(label, {"BWT": label})[name] = f"{100 * row.mean('bwt'):.1f}"
            accuracy.setdefault(label, {"Accuracy, %": label})[name] = cell
    for rows in filter(None, (accuracy, transfer)):
        print(tabulate(rows.values(), "keys", "pipe", disable_numparse=True), end="\n\n")


def search(stage, seeds, args):
    for name in filter(SETTINGS[stage].__contains__, args.benchmarks):
        grids = SETTINGS[stage][name].items()
        methods = [TUNED[kind].format(*values) for kind, grid in grids for values in grid]
        for row in run(methods[:2] if args.tiny else methods, name, args, seeds, held_out=True):
            print(f"{row.label}: {summary(row)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    labels = [label for rows in TABLES.values() for label in rows]
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)} and search")
    parser.add_argument("--out", type=Path, help="finished runs are kept here, and not repeated")
    parser.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--rows", nargs="+", choices=labels, metavar="LABEL", help="default: all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1, help="local processes")
    parser.add_argument("--commands", action="store_true", help="print them, and run nothing")
    parser.add_argument("--tiny", action="store_true", help="one seed on the bundled digits")
    args = parser.parse_args()
    if not set(args.tables) <= {*TABLES, "search"}:
        parser.error(f"the tables are {', '.join(TABLES)} and search")
    if args.tiny:
        args.tables, args.benchmarks, args.seeds = [*TABLES, "search"], ["split"], [0]
    for title in args.tables or TABLES:
        if title == "search":
            search("candidates", [0], args)
            search("finalists", [1, 2], args)
        else:
            table(title, args)


if __name__ == "__main__":
    main()
