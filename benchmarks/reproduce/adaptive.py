"""AdaptivePGLN's tables: its accuracy, what each of its parts adds, drift, and its confidence.

    python benchmarks/reproduce/adaptive.py accuracy --rows mnist:8 letter:8 --seeds 0 1 2
    python benchmarks/reproduce/adaptive.py ablation    # on validation data
    python benchmarks/reproduce/adaptive.py drift       # needs river
    python benchmarks/reproduce/adaptive.py trust       # calibration and novelty

A row is a data set and a budget in MiB. Its figure is the ACC of `avalanche-gln compare --orders
shuffled`, but only the last row of the accuracy matrix is measured, which takes far less time.
"""

import argparse
import math
import os
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from avalanche_gln import streams
from avalanche_gln.models import AdaptiveGating, GatedLinearNetwork
from avalanche_gln.models._learners.adaptive.design import Design
from avalanche_gln.strategies import GLNStrategy

MINILM, BART = "sentence-transformers/all-MiniLM-L6-v2", "facebook/bart-base"
ROWS = ["mnist:8", "mnist:64", "banking-bart:32", "clinc-bart:32", "banking:2", "clinc:2"]
ROWS += ["cifar:32", "cifar-noisy:32", "letter:8", "letter-units:8"]
VARIANTS = {
    "AdaptivePGLN": {},
    "Features not divided by their ranges": {"ranges": False},
    "No damping": {"mildness": (math.inf,)},
    "The same damping for all data": {"mildness": (3.0,)},
    "No global neuron": {"first_weights": (1.0, 0.0), "established": (math.inf, 0)},
    "Output weights as they start": {"established": (math.inf, 0)},
    "A vote in place of the fit": {"ridge": 1e5},
}


def letter(root, units=False, **options):
    frames = [pd.read_csv(root / f"tables/letter_{part}.csv") for part in ("train", "test")]
    factors = 10 ** np.random.default_rng(options["seed"]).uniform(-3, 3, 16) if units else 1
    train, test = ((f.drop(columns="label").to_numpy() * factors, f["label"]) for f in frames)
    return streams.split_classes(*train, test, **options)


def cifar(root, noise=0.0, validation=0.0, **options):
    arrays = np.load(root / "features/cifar100-dinov2-small.npz")
    x, y, test = arrays["x_train"], arrays["y_train"], (arrays["x_test"], arrays["y_test"])
    random = np.random.default_rng(options["seed"])
    if validation:  # Held out here, so that its labels stay right.
        held = random.random(len(y)) < validation
        x, y, test = x[~held], y[~held], (x[held], y[held])
    y = np.where(random.random(len(y)) < noise, random.integers(100, size=len(y)), y)
    return streams.split_classes(x, y, test, **options)


def text(folder, label, features, root, **options):
    train, test = (root / folder.format(part) for part in ("train", "test"))
    return streams.from_table(train, label, test, features=features, progress=False, **options)


DATA = {
    "digits": lambda root, **options: streams.split_digits("class", **options),
    "mnist": partial(streams.split_mnist, "class"),
    "mnist-parity": lambda root, seed, **options: streams.split_mnist(root=root, **options),
    "banking": partial(text, "banking77/{}.csv", "category", MINILM),
    "clinc": partial(text, "clinc150/{}.csv", "intent", MINILM),
    "banking-bart": partial(text, "klda-splits/banking_{}.csv", "label", BART),
    "clinc-bart": partial(text, "klda-splits/clinc_{}.csv", "label", BART),
    "cifar": cifar,
    "cifar-noisy": partial(cifar, noise=0.2),
    "letter": letter,
    "letter-units": partial(letter, units=True),
}


def trained(row, root, seed, gating, **options):
    """The network, the test experiences as tensors, and the training time."""
    name, mib = row.split(":")
    benchmark = DATA[name](root, seed=seed, **options)
    network = GatedLinearNetwork(gating, max_memory=f"{mib}MiB", seed=seed)
    started = time.process_time()
    GLNStrategy(model=network, evaluator=None).train(benchmark.train_stream)
    seconds = time.process_time() - started
    tests = [streams.read_tensors(experience.dataset) for experience in benchmark.test_stream]
    return network, tests, seconds


def final_accuracy(*arguments, **options):
    """The mean accuracy over the test experiences in %, the network, and its training time."""
    network, tests, seconds = trained(*arguments, **options)
    scores = [(network(x).argmax(dim=1) == y).double().mean().item() for x, y in tests]
    return 100 * statistics.mean(scores), network, seconds


def accuracy(args):
    print("| Data and MiB | Accuracy, % | MiB used | Samples kept | Training, s |")
    for row in args.rows or ROWS:
        runs = [final_accuracy(row, args.root, seed, AdaptiveGating()) for seed in args.seeds]
        scores, networks, seconds = zip(*runs, strict=True)
        spread = f" ± {statistics.stdev(scores):.2f}" if len(scores) > 1 else ""
        size = f"{networks[0].nbytes / 2**20:.1f} | {networks[0].n_prototypes:,}"
        print(f"| {row} | {np.mean(scores):.2f}{spread} | {size} | {np.mean(seconds):.0f} |")


def ablation(args):
    rows = args.rows or ["banking-bart:32", "cifar-noisy:32", "letter-units:8"]
    print("| Variant |", " | ".join(rows), "|")
    for variant in args.variants:
        gating = type("Variant", (AdaptiveGating,), {"_design": Design(**VARIANTS[variant])})()
        runs = [
            final_accuracy(row, args.root, args.seeds[0], gating, validation=0.2) for row in rows
        ]
        print(f"| {variant} |", " | ".join(f"{run[0]:.1f}" for run in runs), "|")


def drift(args):
    from river.forest import ARFClassifier

    frame = pd.read_csv(args.root / "tables/electricity.csv", nrows=60 if args.tiny else None)
    y, x = frame.pop("class").to_numpy(), frame.to_numpy()
    first = len(y) // 5

    def show(name, predictions, seconds):
        right = 100 * (predictions == y)
        print(
            f"| {name} | {right[:first].mean():.1f} | {right[first:].mean():.1f} | {seconds:.0f} |"
        )

    print("| Test, then train, % | First fifth | The rest | Seconds |")
    show("The last label", np.roll(y, 1), 0)
    for half_life in (None, 1000, 100, 30, 10, 3):
        network, started = GatedLinearNetwork(AdaptiveGating(half_life)), time.process_time()
        predictions = network.learn(x, y).argmax(dim=1).numpy()
        show(f"AdaptivePGLN, half_life={half_life}", predictions, time.process_time() - started)
    forest, predictions, started = ARFClassifier(seed=args.seeds[0]), [], time.process_time()
    for row, label in zip(frame.to_dict("records"), y.tolist(), strict=True):
        predictions.append(forest.predict_one(row))
        forest.learn_one(row, label)
    show("River's adaptive random forest", np.array(predictions), time.process_time() - started)


def calibration_error(probabilities, labels):
    """The gap between confidence and accuracy, averaged over 15 bins of confidence."""
    confidence, predicted = probabilities.max(dim=1)
    gaps = confidence.double() - (predicted == labels).double()
    return float((15 * confidence).long().clamp(max=14).bincount(gaps).abs().sum()) / len(labels)


def trust(args):
    print("| Data and MiB | Expected calibration error, by seed |")
    for row in args.rows or ["banking:1024", "mnist:1024", "letter:1024"]:
        errors = []
        for seed in args.seeds:
            network, tests, _ = trained(row, args.root, seed, AdaptiveGating())
            x, y = map(torch.cat, zip(*tests, strict=True))
            errors.append(f"{calibration_error(network.predict_proba(x), y):.3f}")
        print(f"| {row} | {', '.join(errors)} |", flush=True)
    if args.tiny:
        return
    unknown = pd.read_csv(args.root / "clinc150/out_of_scope.csv")
    unknown["intent"] = np.arange(len(unknown)) % 2  # The builder embeds a table that has classes.
    table = streams.from_table(unknown, "intent", unknown, 1, features=MINILM, progress=False)
    outside = streams.read_tensors(table.test_stream[0].dataset)[0]
    for seed in args.seeds:
        network, tests, _ = trained("clinc:1024", args.root, seed, AdaptiveGating())
        x = torch.cat([outside, *(x for x, _ in tests)])
        truth, novelty = np.arange(len(x)) < len(outside), network.novelty(x).numpy()
        caught = (novelty[truth] > np.quantile(novelty[~truth], 0.95)).mean()
        area = roc_auc_score(truth, novelty)
        print(f"CLINC150, seed {seed}: AUROC {area:.3f}; refusing 5 % catches {caught:.1%}")


def main():
    parts = {part.__name__: part for part in (accuracy, ablation, drift, trust)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts, nargs="?", help="by default all")
    parser.add_argument("--rows", nargs="+", metavar="DATA:MIB", help=", ".join(DATA))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--root", type=Path, default=os.environ.get("AVALANCHE_GLN_DATA", "."))
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    args = parser.parse_args()
    if args.tiny:
        args.rows, args.seeds, args.variants = ["digits:1"], [0], ["No global neuron"]
    for part in [args.part] if args.part else parts:
        parts[part](args)


if __name__ == "__main__":
    main()
