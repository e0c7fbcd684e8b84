"""ISYANA's accuracy: beside its controls, in the paper's tables, and beside tuned rivals.

    export OMP_NUM_THREADS=1 AVALANCHE_GLN_DATA=/path/to/data
    python benchmarks/isyana_accuracy.py controls paper rivals search --out runs/isyana

Each finished run is one JSON file in --out. Tables share runs and a rerun skips them, so the
script can be stopped at any time. --report prints the tables from what is there, without training.
"""

import argparse
import statistics
from pathlib import Path

from isyana_protocol import PROTOCOLS
from isyana_runs import Run
from isyana_tables import CANDIDATES, FINALISTS, PUBLISHED, TABLES, cell


def summary(results, published=None):
    """Mean accuracy ± sample deviation, with the number of seeds."""
    accuracies = [result["accuracy"] for result in results]
    if not results:
        text = "not run"
    elif len(results) == 1:
        text = f"{accuracies[0]:.1f} (1)"
    else:
        mean, deviation = statistics.mean(accuracies), statistics.stdev(accuracies)
        text = f"{mean:.1f} ± {deviation:.1f} ({len(results)})"
    if any(result["diverged"] for result in results):
        text += " †"
    return text if published is None else f"{text} / *{published:.1f}*"


def backward_transfer(results):
    values = [result["bwt"] for result in results if result["bwt"] is not None]
    return f"{statistics.mean(values):.1f}" if values else "†" if results else "not run"


def print_table(title, columns, rows):
    print(f"\n| {' | '.join([title, *columns])} |\n|{' --- |' * (1 + len(columns))}")
    for label, cells in rows.items():
        print(f"| {' | '.join([label, *(cells.get(column, '') for column in columns)])} |")


def accuracy_table(name, arguments, fetch):
    accuracy, transfer = {}, {}
    for label, cells in TABLES[name].items():
        if arguments.rows and label not in arguments.rows:
            continue
        accuracy[label], transfer[label] = {}, {}
        for benchmark in filter(cells.__contains__, arguments.benchmarks):
            runs = [Run(benchmark, *cells[benchmark], seed) for seed in arguments.seeds]
            results = list(filter(None, map(fetch, runs)))
            published = PUBLISHED[label][benchmark] if name == "paper" else None
            accuracy[label][benchmark] = summary(results, published)
            transfer[label][benchmark] = backward_transfer(results)
    columns = [b for b in arguments.benchmarks if any(b in row for row in accuracy.values())]
    print_table("Accuracy, %", columns, accuracy)
    if name == "paper":
        print_table("BWT, points", columns, transfer)


def search_table(grids, seeds, arguments, fetch):
    for benchmark in filter(grids.__contains__, arguments.benchmarks):
        rows = {}
        for method, candidates in grids[benchmark].items():
            for values in candidates:
                runs = [Run(benchmark, *cell(method, values), seed, search=True) for seed in seeds]
                text = summary(list(filter(None, map(fetch, runs))))
                rows[f"{method} {cell(method, values)[1]}"] = {benchmark: text}
        print_table("Validation accuracy, %", [benchmark], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    labels = list(dict.fromkeys(label for table in TABLES.values() for label in table))
    parser.add_argument("tables", nargs="+", choices=[*TABLES, "search"])
    parser.add_argument("--out", type=Path, required=True, help="the folder of finished runs")
    parser.add_argument("--benchmarks", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--rows", nargs="+", choices=labels, metavar="LABEL", help="default: all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--report", action="store_true", help="train nothing")
    arguments = parser.parse_args()
    if not arguments.report:
        arguments.out.mkdir(parents=True, exist_ok=True)

    def fetch(run):
        return run.stored(arguments.out) if arguments.report else run.result(arguments.out)

    for name in arguments.tables:
        if name == "search":
            search_table(CANDIDATES, [0], arguments, fetch)
            search_table(FINALISTS, [1, 2], arguments, fetch)
        else:
            accuracy_table(name, arguments, fetch)


if __name__ == "__main__":
    main()
