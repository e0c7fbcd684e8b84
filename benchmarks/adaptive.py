"""Measure AdaptivePGLN: its rivals at equal bytes, and what each of its parts adds.

python benchmarks/adaptive.py rivals --out results/rivals
python benchmarks/adaptive.py ablation  # on validation data; needs huggingface_hub, safetensors
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torchvision.models import resnet18

from avalanche_gln.experiments import Method, compare
from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork
from avalanche_gln.models._learners.adaptive import Design
from avalanche_gln.models._learners.labelled_pool import LabelledPool
from avalanche_gln.streams import omniglot, read_tensors, split_digits, split_mnist


def accuracy(network, x, y):
    return 100 * (network(x).argmax(dim=1) == y).double().mean().item()


def with_best_rate(out, **options):
    """Replay's options with the rate that validates best, as that depends on its buffer."""
    candidates = [Method("replay", label=str(lr), lr=lr, **options) for lr in (0.1, 0.3, 0.6)]
    held_out = {"validation": 0.1, "seeds": [100], "out": out / "validation"}
    result = compare(candidates, "split-mnist", scenario="class", **held_out)
    return options | {"lr": max(result.methods, key=lambda row: row.mean("acc")).params["lr"]}


def rivals(args):
    methods = [Method("slda", label="StreamingLDA")]
    for mib in [] if args.tiny else args.budgets:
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
            methods.append(Method(name, label=f"{family}, {mib} MiB", **options))
    data = "digits" if args.tiny else "split-mnist"
    result = compare(methods, data, scenario="class", seeds=args.seeds, out=args.out)

    print(result)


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
    parts = {part.__name__: part for part in (rivals, ablation)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts, nargs="?", default="rivals")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--budgets", nargs="+", type=int, default=[8, 64, 512], help="in MiB")
    parser.add_argument("--out", type=Path, default=Path("results/rivals"))
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
