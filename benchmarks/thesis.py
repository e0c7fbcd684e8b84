"""Reproduce the table of Munari (2022) through the Avalanche strategies.

    python benchmarks/thesis.py --out results/thesis            # every row, three seeds
    python benchmarks/thesis.py --out results/thesis --rows gln-online --benchmarks split --seeds 0
    python benchmarks/thesis.py --out results/thesis --table    # print what has been run

The figure is A, the mean of the accuracy matrix on and below its diagonal. Samples come in
MNIST's own order. Finished runs are kept in --out and not repeated.
"""

import argparse
import hashlib
import json
import statistics
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch

from avalanche_gln import GLN, GrowPGLN, ProtoGLN
from avalanche_gln._common.files import atomic_write
from avalanche_gln.strategies import AccuracyMatrixPlugin
from avalanche_gln.streams import permuted_mnist, read_tensors, split_mnist

#: The published A on Permuted and on Split MNIST.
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
METHODS = {
    "gln": "GLN",
    "random": "ProtoGLN, random",
    "data": "ProtoGLN, data-driven",
    "grow": "GrowPGLN",
    "pruned": "GrowPGLN with removal",
}
SETTINGS = {
    "permuted": {"n_classes": 10, "bits": 6, "threshold": 10.16, "dropout": 0.5},
    "split": {"n_classes": 2, "bits": 12, "threshold": 6.0, "dropout": 0.7},
}


def make_strategy(row, name, benchmark, **options):
    method, standardize = row.split("-")
    settings = SETTINGS[name]
    options |= {"standardize": standardize, "n_classes": settings["n_classes"]}
    everything = None
    if method == "data" or standardize in ("offline", "global"):
        everything = torch.cat([read_tensors(one.dataset)[0] for one in benchmark.train_stream])
    if standardize in ("offline", "global"):
        options["statistics_from"] = everything
    if method == "gln":
        return GLN(settings["bits"], **options)
    if method in ("random", "data"):
        return ProtoGLN(2 ** settings["bits"], everything if method == "data" else None, **options)
    return GrowPGLN(settings["threshold"], settings["dropout"], method == "pruned", **options)


def remembering_routes(network, routes):
    """Route each test batch once. Only for gates and statistics that never change."""
    router = network._core.learner.router
    route = router.route

    def remembered(batch):
        key = hashlib.sha256(batch.contexts).digest()
        if key not in routes:
            routes[key] = route(batch)
        return routes[key]

    return patch.object(router, "route", remembered)


def run(row, name, seed, root):
    benchmark = split_mnist(root=root) if name == "split" else permuted_mnist(seed=seed, root=root)
    accuracy = AccuracyMatrixPlugin()
    options = {"train_mb_size": 2048, "eval_mb_size": 2048, "max_memory": "12GiB"}
    options |= {"seed": seed, "shuffle": False, "plugins": [accuracy], "evaluator": None}
    strategy = make_strategy(row, name, benchmark, **options)
    fixed = not row.startswith(("grow", "pruned")) and not row.endswith("online")
    started, routes = time.process_time(), {}
    for number, experience in enumerate(benchmark.train_stream):
        strategy.train(experience)
        with remembering_routes(strategy.model, routes) if fixed else nullcontext():
            strategy.eval(list(benchmark.test_stream)[: number + 1])
    result = accuracy.compute()
    return {
        "a": 100 * result["a"].item(),
        "last_row": (100 * result["matrix"][-1]).tolist(),
        "bytes": strategy.model.nbytes,
        "regions": strategy.model.n_regions,
        "prototypes": strategy.model.n_prototypes,
        "processor_seconds": time.process_time() - started,
    }


def cell(out, row, name):
    figures = [json.loads(file.read_text())["a"] for file in out.glob(f"{row}.{name}.*.json")]
    if not figures:
        return "not run"
    deviation = f" ± {statistics.stdev(figures):.2f}" if len(figures) > 1 else ""
    return f"{statistics.mean(figures):.2f}{deviation} ({len(figures)})"


def print_table(out):
    print("| Method | Standardisation | Permuted, thesis | Ours | Split, thesis | Ours |")
    print("| --- | --- | --- | --- | --- | --- |")
    for row, (permuted, split) in PUBLISHED.items():
        method, standardize = row.split("-")
        figures = [permuted, cell(out, row, "permuted"), split, cell(out, row, "split")]
        print("|", " | ".join(map(str, [METHODS[method], standardize, *figures])), "|")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--benchmarks", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--root", help="the data folder; by default $AVALANCHE_GLN_DATA")
    parser.add_argument("--table", action="store_true", help="run nothing")
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    runs = [(r, b, s) for s in args.seeds for r in args.rows for b in args.benchmarks]
    for row, name, seed in [] if args.table else runs:
        file = args.out / f"{row}.{name}.{seed}.json"
        if not file.exists():
            result = run(row, name, seed, args.root)
            with atomic_write(file) as draft:
                draft.write(json.dumps(result).encode())
            print(file.stem, result, flush=True)
    print_table(args.out)


if __name__ == "__main__":
    main()
