"""Measure AdaptivePGLN: its accuracy, its rivals at equal bytes, and what each of its parts adds.

python benchmarks/adaptive.py targets   # three seeds on the test data
python benchmarks/adaptive.py rivals --out results/rivals
python benchmarks/adaptive.py ablation  # on validation data; needs huggingface_hub, safetensors
"""

import argparse
import statistics
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torchvision.models import resnet18

from avalanche_gln import AdaptivePGLN
from avalanche_gln.experiments import Method, compare
from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork
from avalanche_gln.models._learners.adaptive import Design
from avalanche_gln.models._learners.labelled_pool import LabelledPool
from avalanche_gln.streams import omniglot, permuted_mnist, read_tensors, split_digits, split_mnist

TARGETS = {
    "class-512": (lambda seed: split_mnist("class"), "512MiB"),
    "class-64": (lambda seed: split_mnist("class"), "64MiB"),
    "parity": (lambda seed: split_mnist("domain"), "512MiB"),
    "permuted": (lambda seed: permuted_mnist(8, seed=seed), "1GiB"),
}


def targets(args):
    for name in args.rows:
        build, budget = (lambda seed: split_digits(), "1MiB") if args.tiny else TARGETS[name]
        figures = []
        for seed in args.seeds:
            benchmark, strategy = build(seed), AdaptivePGLN(budget, seed=seed, evaluator=None)
            started = time.process_time()
            strategy.train(benchmark.train_stream)
            elapsed, network = time.process_time() - started, strategy.model
            tests = [read_tensors(experience.dataset) for experience in benchmark.test_stream]
            figures.append(statistics.mean(accuracy(network, *test) for test in tests))
            print(
                f"{name}, seed {seed}: {figures[-1]:.2f} %, {network.nbytes / 2**20:.0f} MiB, "
                f"{network.n_prototypes} prototypes, {elapsed:.0f} processor seconds",
                flush=True,
            )
        print(f"{name}: {np.mean(figures):.2f} ± {np.std(figures, ddof=len(figures) > 1):.2f}")


def accuracy(network, x, y):
    return 100 * (network(x).argmax(dim=1) == y).double().mean().item()


def with_best_rate(out, **options):
    """Replay's options with the rate that validates best, as that depends on its buffer."""
    candidates = [Method("replay", label=str(lr), lr=lr, **options) for lr in (0.1, 0.3, 0.6)]
    held_out = {"validation": 0.1, "seeds": [100], "out": out / "validation"}
    result = compare(candidates, "split-mnist", scenario="class", **held_out)
    return options | {"lr": max(result.methods, key=lambda row: row.mean("acc")).params["lr"]}


def rivals(args):
    families = {"StreamingLDA": [Method("slda", label="StreamingLDA")]}
    for mib in args.budgets:
        size = mib * 2**20
        # The random features take 2 D² + 1,568 D bytes; Replay has a 1.03 MiB network to hold too.
        n_features = int(((1600**2 + 8 * size) ** 0.5 - 1600) / 4) // 50 * 50
        mem_size = min((size - 1_100_000) // (4 * 784 + 8), 60_000)
        for family, name, options in [
            ("AdaptivePGLN", "adaptivepgln", {"max_memory": size}),
            ("Random features", "randumb", {"n_features": n_features}),
            ("Replay, 1 epoch", "replay", with_best_rate(args.out, mem_size=mem_size)),
            ("Replay, 5 epochs", "replay", with_best_rate(args.out, mem_size=mem_size, epochs=5)),
        ]:
            method = Method(name, label=f"{family}, {mib} MiB", **options)
            families.setdefault(family, []).append(method)
    methods = [method for family in families.values() for method in family]
    result = compare(methods, "split-mnist", scenario="class", seeds=args.seeds, out=args.out)

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    by_bytes, by_time = figure.subplots(1, 2, sharey=True)
    for family, members in families.items():
        rows = [result[method.label] for method in members]
        scores = [100 * row.mean("acc") for row in rows]
        sizes = [row.mean("bytes") / 2**20 for row in rows]
        times = [row.mean("cpu_seconds") for row in rows]
        by_bytes.semilogx(sizes, scores, "o-", label=family)
        by_time.semilogx(times, scores, "o-")
        for row, score, size, seconds in zip(rows, scores, sizes, times, strict=True):
            spread = f" ± {100 * row.std('acc'):.2f}" if len(row.finished) > 1 else ""
            print(f"| {row.label} | {score:.2f}{spread} | {size:.1f} | {seconds:.0f} |")
    by_bytes.set(xlabel="State, MiB", ylabel="Final accuracy, %")
    by_time.set(xlabel="Training, processor seconds")
    for axes in (by_bytes, by_time):
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        axes.minorticks_off()
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(args.out / "rivals.png", dpi=110)


def validation_sets():
    """Class-incremental ``(x, y)`` to train on and to score on. No test data is among them."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    backbone = resnet18().eval()
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    backbone.load_state_dict(load_file(weights))
    backbone.fc = torch.nn.Identity()

    @torch.no_grad()
    def features(images):
        images = torch.nn.functional.interpolate((images - 0.45) / 0.225, 64, mode="bilinear")
        return torch.cat([backbone(piece) for piece in images.expand(-1, 3, -1, -1).split(128)])

    def tensors(benchmark):
        streams = (benchmark.train_stream, benchmark.test_stream)
        parts = [zip(*(read_tensors(e.dataset) for e in stream), strict=True) for stream in streams]
        return [tuple(map(torch.cat, part)) for part in parts]

    sets = {
        "MNIST": tensors(split_mnist("class", validation=1 / 6)),
        "Digits": tensors(split_digits("class", validation=0.25)),
        "Omniglot": tensors(omniglot(20, "class", augment=False, validation=0.25)),
    }
    sets["Omniglot, ResNet"] = [(features(x), y) for x, y in sets["Omniglot"]]
    sets["MNIST, ResNet"] = [(features(x[::8]), y[::8]) for x, y in sets["MNIST"]]
    (x, y), held_out = sets["MNIST, ResNet"]
    flipped = torch.rand(len(y), generator=torch.Generator().manual_seed(0)) < 0.2
    sets["The same, 20 % wrong labels"] = [(x, torch.where(flipped, y ^ 1, y)), held_out]
    return sets


def evict_oldest(pool, most):
    pool._remove(np.argsort(pool._pool.ids)[:most])


#: Each variant's design, arguments of the network, and whether it only matters on large data.
VARIANTS = {
    "AdaptivePGLN": ({}, {}, False),
    "Regions of 1 prototype": ({"neighbours": 1, "margin": 0.5}, {}, False),
    "Regions of 24 prototypes": ({"neighbours": 24}, {}, False),
    "A vote by mass in place of the fit": ({"ridges": (1e5, 1e5)}, {}, False),
    "One neuron, no mixing": ({}, {"layers": (1, 1), "lr": 1e-12}, False),
    "No floor": ({"floor": 0}, {}, False),
    "Hard samples merged too": ({"margin": -np.inf}, {}, True),
    "Nothing merged": ({"margin": np.inf}, {}, True),
    "16 MiB": ({}, {"max_memory": "16MiB"}, True),
    "16 MiB, oldest evicted in place of merging": ({}, {"max_memory": "16MiB"}, True),
}


def ablation(args):
    sets = validation_sets()
    print("| Variant | MNIST's prototypes |", " | ".join(sets), "|")
    for variant, (design, options, large_only) in VARIANTS.items():
        gating = type("Variant", (AdaptiveGating,), {"_design": Design(**design)})()
        eviction = patch.object(LabelledPool, "_merge_cheapest", evict_oldest)
        cells = []
        for name, (train, held_out) in list(sets.items())[: 1 if large_only else None]:
            network = GatedLinearNetwork(gating, **options)
            with eviction if "evicted" in variant else nullcontext():
                network.learn(*train)
            cells += [f"{network.n_prototypes:,}"] if name == "MNIST" else []
            cells.append(f"{accuracy(network, *held_out):.1f}")
        print(f"| {variant} |", " | ".join(cells), "|", flush=True)

    def best_lda(train, held_out):
        (x, y), (v, w) = ((x.flatten(1), y) for x, y in (train, held_out))
        models = [LinearDiscriminantAnalysis("lsqr", shrinkage) for shrinkage in (0.01, 0.1, 0.5)]
        return 100 * max(model.fit(x, y).score(v, w) for model in models)

    print("| LDA | |", " | ".join(f"{best_lda(*pair):.1f}" for pair in sets.values()), "|")


def main():
    parts = {part.__name__: part for part in (targets, rivals, ablation)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts, nargs="?", default="targets")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--budgets", nargs="+", type=int, default=[8, 64, 512], help="in MiB")
    parser.add_argument("--out", type=Path, default=Path("results/rivals"))
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
