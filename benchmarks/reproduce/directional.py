"""The directional rule beside its rivals, with one head and no task ids, and on harder streams.

    python benchmarks/reproduce/directional.py permuted rotated split --out results/directional
    python benchmarks/reproduce/directional.py permuted --rows tuned --seeds 0
    python benchmarks/reproduce/directional.py split --search     # tune, on validation data

The other tables are omniglot, conv, blurry and fifty.
"""

import argparse
import statistics
import warnings
from pathlib import Path

import torch
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from torch import nn

from avalanche_gln.experiments import Context, Method, compare
from avalanche_gln.strategies import AnytimeAccuracyPlugin, ISYANAPlugin, MergedEWCPlugin
from avalanche_gln.streams import blurry, permuted_mnist, split_digits

#: Each table's benchmark, and its share of validation data in a search.
BENCHMARKS = {
    "permuted": ("permuted-mnist(n_experiences=10)", 1 / 6),
    "rotated": ("rotated-mnist", 1 / 6),
    "split": ("split-mnist", 1 / 6),
    "omniglot": ("omniglot", 3 / 14),
    "conv": ("split-mnist", 1 / 6),
}


def naive(model, lr, plugins):
    return Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr),
        criterion=nn.CrossEntropyLoss(),
        plugins=plugins,
        train_mb_size=128,
        eval_mb_size=1024,
        evaluator=EvaluationPlugin(loggers=[]),
    )


def conv(context, lr=0.1, b=None, ewc_lambda=None):
    """Two convolutions and a hidden layer, with the directional rule, with EWC, or alone."""
    channels, height, width = context.input_shape
    model = nn.Sequential(
        *(nn.Conv2d(channels, 16, 5, stride=2, padding=2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(32 * (height // 4) * (width // 4), 128), nn.ReLU()),
        nn.Linear(128, context.n_classes),
    )
    plugins = [ISYANAPlugin("directional", b=b)] if b else []
    return naive(model, lr, plugins + ([MergedEWCPlugin(ewc_lambda)] if ewc_lambda else []))


def directional(**params):
    return "isyana-directional", params


#: Each row's method and settings. Rotated MNIST takes those of Permuted MNIST.
LONG = {
    "tuned": directional(b=0.3, boost=30),
    "tuned, no boundaries": directional(b=0.3, boost=30, boundaries="none"),
    "defaults": directional(),
    "defaults, no boundaries": directional(boundaries="none"),
    "protective": ("isyana-protective", {"lr": 0.03, "a": 50, "b": 1}),
    "ewc": ("ewc", {"lr": 0.3, "ewc_lambda": 200}),
    "si": ("si", {"lr": 0.3, "si_lambda": 0.2, "max_importance": None}),
    "lwf": ("lwf", {"lr": 0.2, "alpha": 1}),
    "replay": ("replay", {"lr": 0.4}),
    "constant": ("constant-rate", {"lr": 0.01, "a": 70}),
    "falling": ("falling-rate", {"lr": 0.1, "a": 15, "power": 1}),
}
ROWS = {
    "permuted": LONG,
    "rotated": LONG,
    "split": {
        "tuned": directional(lr=0.3, b=10, boost=30),
        "tuned, no boundaries": directional(lr=0.3, b=10, boost=30, boundaries="none"),
        "defaults": directional(),
        "defaults, no boundaries": directional(boundaries="none"),
        "protective": ("isyana-protective", {"lr": 0.01, "a": 3, "b": 1}),
        **{name: (name, {}) for name in ("ewc", "si", "lwf", "replay")},  # As shipped.
        "constant": ("constant-rate", {"lr": 0.01, "a": 0.3}),
        "falling": ("falling-rate", {"lr": 0.01, "a": 10, "power": 2}),
    },
    "omniglot": {"tuned": directional(b=0.1), "defaults": directional()},
    "conv": {
        "defaults": (conv, {"b": 2}),
        "ewc": (conv, {"lr": 0.01, "ewc_lambda": 3000}),
        "naive": (conv, {"lr": 0.003}),
    },
}
#: The grids that the settings came from. The rivals' other searches are those of isyana.py, and
#: those of the settings that ship with `compare`.
GRIDS = {
    "permuted": {"tuned": {"b": [0.3, 1], "boost": [30, 100]}},
    "split": {
        "tuned": {"lr": [0.1, 0.3], "b": [3, 10, 30], "boost": [30, 100]},
        "protective": {"lr": [0.01, 0.1], "a": [1, 3, 10, 30], "b": [1, 4]},
        "constant": {"lr": [0.001, 0.003, 0.01, 0.03], "a": [0.3, 1, 10]},
        "falling": {"lr": [0.001, 0.003, 0.01], "a": [10, 100], "power": [2, 4]},
    },
    "omniglot": {"tuned": {"b": [0.1, 0.5], "boost": [10]}},
    "conv": {
        "ewc": {"lr": [0.01, 0.03], "ewc_lambda": [300, 3000]},
        "naive": {"lr": [0.003, 0.01, 0.03]},
    },
}


def table(name, args):
    benchmark, share = ("digits", 0.5) if args.tiny else BENCHMARKS[name]
    grids = GRIDS.get(name, {}) if args.search else {}
    for label, (source, params) in ROWS[name].items():
        if (args.rows and label not in args.rows) or (args.search and label not in grids):
            continue
        params = {k: v for k, v in params.items() if k not in grids.get(label, {})}
        if args.tiny and source is not conv:
            params |= {"hidden": [8], "epochs": 1, "batch_size": 128}
        options = {"seeds": args.seeds, "evaluate": "last", "progress": False}
        if args.search:
            options |= {"tune": {label: grids[label]}, "validation": share}
        out = args.out and args.out / name
        (row,) = compare(
            Method(source, label=label, **params), benchmark, out=out, **options
        ).methods
        if not row.finished:
            raise RuntimeError(row.runs[0].error)
        for trial in row.trials:
            print(f"    {trial['params']}: {trial['acc'] and round(100 * trial['acc'], 2)}")
        figure = f"{100 * row.mean('acc'):.2f} ± {100 * row.std('acc'):.2f} ({len(row.finished)})"
        print(f"{name}, {label}: {figure}, {row.mean('cpu_seconds'):.0f} s", flush=True)


def in_order(benchmark, lr, plugin, seed, every):
    """Train without shuffling; return the final accuracy on each task, and the anytime accuracy."""
    torch.manual_seed(seed)
    context = Context(benchmark, "domain", benchmark.input_shape, benchmark.n_classes, 0)
    anytime = AnytimeAccuracyPlugin(benchmark.test_stream, every)
    strategy = naive(context.mlp([500, 500]), lr, [anytime, plugin])
    strategy.train(benchmark.train_stream, shuffle=False)
    final = []
    for experience in benchmark.test_stream:
        x, y, _ = next(iter(torch.utils.data.DataLoader(experience.dataset, 10_000)))
        final.append(100 * float((strategy.model(x).argmax(1) == y).float().mean()))
    return final, 100 * anytime.compute()


def long_stream(name, args):
    def rule(boundaries, **params):
        return lambda: ISYANAPlugin("directional", boundaries=boundaries, **params)

    contenders = {
        "defaults, no boundaries": (0.1, rule("none")),
        "protective, no boundaries": (
            0.03,
            lambda: ISYANAPlugin("protective", a=50, b=1, boundaries="none"),
        ),
        # Its buffer is refilled at the nominal boundaries, which the others are not told.
        "replay": (0.4, lambda: ReplayPlugin(2000)),
    }
    if name == "fifty":
        contenders = {"tuned": (0.1, rule("given", **LONG["tuned"][1]))}
    size, overlap, every = (50, 0, 5000) if name == "fifty" else (10, 0.5, 300)
    benchmark = blurry(split_digits() if args.tiny else permuted_mnist(size), overlap)
    for label, (lr, make) in contenders.items():
        for seed in args.seeds if not args.rows or label in args.rows else ():
            plugin = make()
            final, anytime = in_order(benchmark, lr, plugin, seed, 5 if args.tiny else every)
            first, last = statistics.mean(final[:5]), statistics.mean(final[-5:])
            print(f"{name}, {label}, seed {seed}: {statistics.mean(final):.2f}", end=", ")
            print(
                f"first five {first:.2f}, last five {last:.2f}, anytime {anytime:.2f}", flush=True
            )
            if controller := getattr(plugin, "controller", None):
                used = {layer: round(share, 2) for layer, share in controller.capacity_used.items()}
                print(f"    {controller.n_experiences} experiences ended, capacity used {used}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    tables = [*ROWS, "blurry", "fifty"]
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}")
    parser.add_argument("--out", type=Path, help="finished runs are kept here, and not repeated")
    parser.add_argument("--rows", nargs="+", metavar="LABEL", help="default: all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--search", action="store_true", help="tune first, with the first seed")
    parser.add_argument("--tiny", action="store_true", help="one seed on the bundled digits")
    args = parser.parse_args()
    if not set(args.tables) <= set(tables):
        parser.error(f"the tables are {', '.join(tables)}")
    if args.tiny:
        args.tables, args.seeds = ["conv", "omniglot", "fifty"], [0]
    warnings.filterwarnings("ignore", "No loggers specified")
    for name in args.tables or tables:
        (table if name in ROWS else long_stream)(name, args)


if __name__ == "__main__":
    main()
