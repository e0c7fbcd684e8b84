"""Choose the hyperparameters that `avalanche-gln compare` ships, on validation data alone.

    python benchmarks/tune.py digits domain
    python benchmarks/tune.py split-mnist class --methods replay randumb --write

Every candidate is scored by its final mean accuracy on a split held out of the training data.
With --write, the winners go into avalanche_gln/experiments/_tuned.py.
"""

import argparse
import itertools
import json
import runpy
from dataclasses import dataclass
from pathlib import Path

import torch

from avalanche_gln import streams
from avalanche_gln.experiments import Method, compare
from avalanche_gln.experiments._registry import BENCHMARKS, METHODS, SCENARIOS
from avalanche_gln.experiments._settings import PROTOCOLS
from avalanche_gln.streams import read_tensors

TUNED = Path(__file__).parents[1] / "avalanche_gln" / "experiments" / "_tuned.py"

# The factor by which a grid grows. Sizes, such as the number of regions, stay within theirs.
STEPS = dict.fromkeys(["a", "alpha", "ewc_lambda", "si_lambda", "shrinkage"], 3)
STEPS |= {"lr": 2, "width": 1.4}

# Grids of at most 12 candidates a method, ours and the baselines alike.
RATES = [0.01, 0.03, 0.1]
ONLY_RATE = {"lr": [0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3]}
SCALED = {"lr": RATES, "a": [1.0, 3.0, 10.0, 30.0]}
DIGITS = {
    "gln": {"n_hyperplanes": [4, 6, 8, 10], "lr": [0.03, 0.1, 0.3]},
    "protogln": {"n_prototypes": [16, 64, 256], "lr": [0.01, 0.03, 0.1, 0.3]},
    "growpgln": {"threshold": ["auto", 2.5, 2.0, 1.5], "lr": RATES},
    **dict.fromkeys(["isyana", "isyana-protective", "constant-rate", "falling-rate"], SCALED),
    "xdg": {"lr": [0.03, 0.1, 0.3, 1.0], "gated_fraction": [0.4, 0.6, 0.8]},
    **dict.fromkeys(["naive", "agem", "replay", "cumulative"], ONLY_RATE),
    "ewc": {"lr": [0.03, 0.1, 0.3], "ewc_lambda": [1.0, 10.0, 100.0, 1000.0]},
    "online-ewc": {"lr": [0.03, 0.1, 0.3], "ewc_lambda": [1.0, 10.0, 100.0, 1000.0]},
    "si": {"lr": [0.03, 0.1, 0.3], "si_lambda": [30.0, 300.0, 1000.0, 3000.0]},
    "lwf": {"lr": [0.03, 0.1, 0.3], "alpha": [0.3, 1.0, 3.0, 10.0]},
    "generative-replay": {"lr": [0.03, 0.1, 0.3], "generator_lr": [0.003, 0.01]},
    "slda": {"shrinkage": [0.0001, 0.001, 0.01, 0.03, 0.1, 0.3]},
    "randumb": {"width": [0.35, 0.5, 0.7, 1.0], "shrinkage": [0.001, 0.03, 0.3]},
}
# Smaller grids for the larger data sets. The gated networks use the thesis's settings there.
FEW_RATES = {"lr": [0.01, 0.03, 0.1, 0.3]}
LARGE = {
    "isyana": {"lr": [0.01], "a": [3.0, 10.0, 30.0, 100.0]},
    **dict.fromkeys(["naive", "replay"], FEW_RATES),
    "ewc": {"lr": [0.03, 0.1], "ewc_lambda": [10.0, 100.0, 300.0, 1000.0]},
    "si": {"lr": [0.03, 0.1], "si_lambda": [100.0, 300.0, 1000.0, 3000.0]},
    "lwf": {"lr": [0.03, 0.1], "alpha": [0.3, 1.0, 3.0, 10.0]},
    "slda": {"shrinkage": [0.001, 0.01, 0.1]},
    "randumb": {"width": [0.7, 1.0, 1.4], "shrinkage": [0.001, 0.1]},
}
LONG = LARGE | {
    "ewc": {"lr": [0.1, 0.2], "ewc_lambda": [100.0, 300.0]},
    "si": {"lr": [0.1, 0.2], "si_lambda": [100.0, 1000.0]},
    "lwf": {"lr": [0.1, 0.2], "alpha": [0.3, 1.0]},
    "replay": {"lr": [0.1, 0.2, 0.4]},
}
GRIDS = {"digits": DIGITS, "permuted-mnist": LONG, "rotated-mnist": LONG}


@dataclass(frozen=True)
class Effort:
    """How much of a benchmark the search uses."""

    validation: float = 0.1
    growth: int = 3  # How often a grid may grow when the best lies on its edge.
    most_experiences: int = 5
    most_train: int = 20_000  # Samples in each experience, as is the next.
    most_validation: int = 1_000


EFFORT = {
    "digits": Effort(validation=0.25),
    # A shortened stream favours high rates, so these grids must not grow.
    "permuted-mnist": Effort(most_experiences=4, growth=0),
    "rotated-mnist": Effort(most_experiences=4, growth=0),
}
# StreamingLDA takes a millisecond a sample, and its best shrinkage moves little with more.
MOST_TRAIN = {"slda": 1_000, "randumb": 4_000}


def reduced(name, scenario, root, most_train=None):
    """The benchmark with validation data in place of its test data, cut down as EFFORT says."""
    effort = EFFORT.get(name, Effort())
    where = {} if name == "digits" else {"root": root}
    build = getattr(streams, BENCHMARKS[name])
    full = build(scenario=scenario, validation=effort.validation, **where)
    generator = torch.Generator().manual_seed(0)

    def sample(stream, most):
        for experience in stream[: effort.most_experiences]:
            picks = torch.randperm(len(experience.dataset), generator=generator)[:most]
            yield read_tensors(experience.dataset.subset(picks.sort().values.tolist()))

    train = sample(full.train_stream, most_train or effort.most_train)
    return streams.from_tensors(train, sample(full.test_stream, effort.most_validation), scenario)


def score(method, candidates, name, benchmark, seeds, jobs):
    """Each candidate's final accuracy, or -1 if it diverged."""
    defaults = METHODS[method].defaults
    fixed = defaults | {k: v for k, v in PROTOCOLS.get(name, {}).items() if k in defaults}
    rows = [Method(method, label=str(one), **fixed | one) for one in candidates]
    scores = []
    for row in compare(rows, benchmark, seeds=seeds, jobs=jobs, progress=False).methods:
        broken = any(run.error or run.diverged for run in row.runs)
        scores.append(-1 if broken else row.mean("acc"))
        print(f"  {method} {row.label}: {'broke' if broken else f'{scores[-1]:.2%}'}", flush=True)
    return scores


def beyond(best, tried):
    """Candidates one step further out, wherever nothing was tried beyond ``best``."""
    for key in sorted(STEPS.keys() & best.keys()):
        values = {one[key] for one in tried if one | {key: best[key]} == best}
        for edge, step in ((min(values), 1 / STEPS[key]), (max(values), STEPS[key])):
            value = float(f"{edge * step:.2g}")
            if best[key] == edge and not (key == "shrinkage" and value >= 1):
                yield best | {key: value}


def search(method, grid, name, *setting):
    """The best of the grid, which grows while the best lies on its edge."""
    candidates = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
    tried, scores = [], []
    for _ in range(1 + EFFORT.get(name, Effort()).growth):
        if candidates:
            scores += score(method, candidates, name, *setting)
            tried += candidates
            best = tried[scores.index(max(scores))]
            candidates = list(beyond(best, tried))
    print(f"{method}: {best}, {max(scores):.2%}, of {len(tried)}", flush=True)
    return best


def write(case, method, best):
    table = runpy.run_path(str(TUNED))["TUNED"]
    table.setdefault(case, {})[method] = best
    lines = [TUNED.read_text().partition(" = {")[0] + " = {"]
    for (name, scenario), methods in sorted(table.items()):
        lines.append(f'    ("{name}", "{scenario}"): {{')
        lines += [f'        "{key}": {json.dumps(methods[key])},' for key in sorted(methods)]
        lines.append("    },")
    TUNED.write_text("\n".join([*lines, "}", ""]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--methods", nargs="+", choices=DIGITS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[100])
    parser.add_argument("--root")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    name, scenario = options.benchmark, options.scenario
    grids = GRIDS.get(name, LARGE)
    for method in options.methods or grids:
        if scenario in METHODS[method].scenarios:
            benchmark = reduced(name, scenario, options.root, MOST_TRAIN.get(method))
            grid = grids.get(method, DIGITS[method])
            best = search(method, grid, name, benchmark, options.seeds, options.jobs)
            if options.write:
                write((name, scenario), method, best)


if __name__ == "__main__":
    main()
