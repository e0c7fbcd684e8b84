"""Reproduce the table of Munari (2022) with `compare`.

    python benchmarks/reproduce/thesis.py --out results/thesis          # every row, three seeds
    python benchmarks/reproduce/thesis.py --rows gln-online --benchmarks split --seeds 0
    python benchmarks/reproduce/thesis.py --commands                    # print them, run nothing

The figure is A, the mean of the accuracy matrix on and below its diagonal.
"""

import argparse
import statistics
from pathlib import Path

from tabulate import tabulate

from avalanche_gln.experiments import compare

#: The published A on Permuted and on Split MNIST, by method and standardisation.
PUBLISHED = {
    "gln-online": (93.3, 96.3),
    "gln-none": (91.5, 92.1),
    "gln-offline": (93.7, 96.7),
    "gln-global": (92.6, 94.7),
    "random-online": (93.9, 97.1),
    "random-none": (92.2, 90.0),
    "random-offline": (94.2, 97.5),
    "random-global": (93.3, 93.7),
    "data-online": (94.6, 98.3),
    "data-none": (95.4, 98.7),
    "data-offline": (95.2, 98.6),
    "data-global": (95.2, 98.7),
    "grow-none": (94.8, 98.3),
    "pruned-none": (94.8, 98.2),
}
BENCHMARKS = {"permuted": "permuted-mnist(seed={seed})", "split": "split-mnist"}
SETTINGS = {
    "permuted": {"bits": 6, "regions": 64, "growth": "threshold=10.16, dropout=0.5"},
    "split": {"bits": 12, "regions": 4096, "growth": "threshold=6.0, dropout=0.7"},
}
METHODS = {
    "gln": "gln(n_hyperplanes={bits}, {shared})",
    "random": "protogln(n_prototypes={regions}, {shared})",
    "data": "protogln(n_prototypes={regions}, prototypes=data, {shared})",
    "grow": "growpgln({growth}, {shared})",
    "pruned": "growpgln({growth}, prune=True, {shared})",
}


def cell(row, name, args):
    kind, standardize = row.split("-")
    shared = f"standardize={standardize!r}, shuffle=False, future_samples=None, max_memory='12GiB'"
    shared += ", scale='auto'" * args.auto_scale
    method = METHODS[kind].format(**SETTINGS[name], shared=shared)
    figures = []
    for seed in args.seeds:
        benchmark = "digits" if args.tiny else BENCHMARKS[name].format(seed=seed)
        flags = f'--benchmark "{benchmark}" --evaluate seen --seeds {seed}'
        print(f'avalanche-gln compare {flags} --methods "{method}"', flush=True)
        if not args.commands:
            out = args.out and args.out / f"{row}.{name}.{seed}"
            options = {"seeds": [seed], "evaluate": "seen", "root": args.root, "out": out}
            (result,) = compare(method, benchmark, **options).methods
            figures.append(100 * result.runs[0].figures()["a"])
    deviation = f" ± {statistics.stdev(figures):.2f}" if len(figures) > 1 else ""
    return f"{statistics.mean(figures):.2f}{deviation} ({len(figures)})" if figures else ""


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, help="finished runs are kept here, and not repeated")
    parser.add_argument("--rows", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--root", help="the data folder; by default $AVALANCHE_GLN_DATA")
    parser.add_argument("--auto-scale", action="store_true", help="with scale='auto'")
    parser.add_argument("--commands", action="store_true", help="print them, and run nothing")
    parser.add_argument("--tiny", action="store_true", help="one seed on the bundled digits")
    args = parser.parse_args()
    if args.tiny:
        args.benchmarks, args.seeds = ["permuted"], [0]
    table = []
    for row in args.rows:
        table.append({"Row": row})
        for name, published in zip(BENCHMARKS, PUBLISHED[row], strict=True):
            if name in args.benchmarks:
                table[-1] |= {f"{name}, thesis": published, f"{name}, ours": cell(row, name, args)}
    if not args.commands:
        print(tabulate(table, "keys", "pipe", disable_numparse=True))


if __name__ == "__main__":
    main()
