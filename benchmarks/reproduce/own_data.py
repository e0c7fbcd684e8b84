"""Reproduce the tables of docs/own-data-results.md with `compare`.

    python benchmarks/reproduce/own_data.py --root DATA --out results/own-data    # every table
    python benchmarks/reproduce/own_data.py --root DATA --sets letter --methods ncm klda
    python benchmarks/reproduce/own_data.py --root DATA --commands      # print them, run nothing

That page lists the files that DATA must hold.
"""

import argparse
import csv
import os
import shlex
from pathlib import Path

from tabulate import tabulate

from avalanche_gln.experiments import compare

MINILM, BART = "sentence-transformers/all-MiniLM-L6-v2", "facebook/bart-base"
#: The files, with "train" or "test" for {}, the column of labels, and the backbone.
SETS = {
    "banking77": ("banking77/{}.csv", "category", MINILM),
    "clinc150": ("clinc150/{}.csv", "intent", MINILM),
    "klda-banking": ("klda-splits/banking_{}.csv", "label", BART),
    "klda-clinc": ("klda-splits/clinc_{}.csv", "label", BART),
    "letter": ("tables/letter_{}.csv", "label", None),
    "cifar100": ("cifar100/{}", None, "timm/resnet18.a1_in1k"),
}
N_EXPERIENCES, TRIALS = 5, 3
#: Each method's fixed hyperparameters, and the values that tuning tries.
METHODS = {
    "adaptivepgln": ({"max_memory": "32MiB"}, {}),
    "ncm": ({}, {"distance": ["cosine", "euclidean"]}),
    "slda": ({}, {"shrinkage": [0.0001, 0.003, 0.1]}),
    "ranpac": ({"n_features": 4000}, {"ridge": [None, 0.001, 0.03]}),
    "klda": ({"n_features": 4000}, {"width": [0.5, 1.0, 2.0]}),
    "fecam": ({}, {"shrinkage": [0.3, 3.0, 10.0]}),
}
GRADIENT = dict.fromkeys(["replay", "der", "er-ace", "joint"], ({}, {"lr": [0.03, 0.1, 0.3]}))
ON_BART = {"klda": ({"n_features": 5000}, {"width": [1.0, 2.0, 4.0]}), "fecam": None}
#: Where a set departs from METHODS. None leaves a method out.
CHANGES = {
    "banking77": GRADIENT,
    "klda-banking": ON_BART,
    "klda-clinc": ON_BART,
    "letter": {
        "ranpac": ({"n_features": 4000}, {"ridge": [None, 0.0001, 0.003]}),
        "klda": ({"n_features": 4000}, {"width": [0.25, 0.35, 0.5]}),
        "fecam": ({}, {"shrinkage": [0.03, 0.1, 0.3]}),
    },
    "cifar100": {
        "ranpac": ({"n_features": 2000}, {"ridge": [None, 0.001, 0.03]}),
        "klda": ({"n_features": 2000}, {"width": [0.5, 1.0, 2.0]}),
        "fecam": None,
    },
}


def call(name, params):
    arguments = ", ".join(f"{key}={value!r}" for key, value in params.items())
    return f"{name}({arguments})" if arguments else name


def table(comparison):
    """The columns of the page. State leaves out the backbone, which all methods share."""
    rows = []
    for row, result in zip(
        csv.DictReader(comparison.table("csv").splitlines()), comparison.methods, strict=True
    ):
        state = result.mean("bytes") - comparison.configuration["backbone_bytes"]
        tuned = result.trials[0]["params"] if result.trials else {}
        rows.append(
            {
                "Method": f"`{result.name}`",
                "ACC": f"{100 * result.mean('acc'):.1f}",
                "± CI": f"{100 * float(row['acc_ci'] or 'nan'):.1f}",
                "p": f"{float(row['p_to_best']):.3f}" if row["p_to_best"] else "best",
                "A": f"{100 * result.mean('a'):.1f}",
                "Training, s": f"{result.mean('cpu_seconds'):.1f}",
                "Predict, µs": f"{1e6 * result.mean('predict_seconds'):,.0f}",
                "State, MiB": f"{state / 2**20:.2f}",
                "Tuned": ", ".join(f"`{name}={result.params[name]}`" for name in tuned),
            }
        )
    rows.sort(key=lambda row: -float(row["ACC"]))
    return tabulate(rows, "keys", "pipe", disable_numparse=True)


def run(name, args):
    files, label, features = SETS[name]
    train, test = (str(args.root / files.format(part)) for part in ("train", "test"))
    plan = METHODS | CHANGES.get(name, {})
    plan = {method: plan[method] for method in args.methods if plan.get(method)}
    if not plan:
        return
    methods = [call(method, fixed) for method, (fixed, _) in plan.items()]
    spaces = {method: space for method, (_, space) in plan.items()}

    words = ["avalanche-gln", "compare", "--data", train, "--test-data", test]
    words += ["--label", label] * bool(label) + ["--features", features] * bool(features)
    words += ["--experiences", str(N_EXPERIENCES), "--tune", "--trials", str(TRIALS)]
    words += ["--search", *map(call, spaces, spaces.values())]
    words += ["--methods", *methods]
    print(*(f'"{word}"' if "(" in word else shlex.quote(word) for word in words))
    if not args.commands:
        data = {"path": train, "test": test, "n_experiences": N_EXPERIENCES}
        data = "digits" if args.tiny else call("data", data | ({"label": label} if label else {}))
        options = {"trials": TRIALS, "out": args.out and args.out / name, "scenario": "class"}
        print(table(compare(methods, data, features, "shuffled", spaces, **options)), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--root", type=Path, default=os.environ.get("AVALANCHE_GLN_DATA", "."))
    parser.add_argument("--out", type=Path, help="finished runs are kept here, and not repeated")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    methods = [*METHODS, *GRADIENT]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--commands", action="store_true", help="print them, and run nothing")
    parser.add_argument("--tiny", action="store_true", help="two methods on the bundled digits")
    args = parser.parse_args()
    if args.tiny:
        args.sets, args.methods = ["letter"], ["ncm", "fecam"]
    for name in args.sets:
        run(name, args)


if __name__ == "__main__":
    main()
