"""Whether ISYANA's relevance (ST) and task similarity (TT) help the directional rule.

    python benchmarks/reproduce/directional_variants.py [--benchmark rotated-mnist] [--seeds 0]

Each variant is scored on validation data at each `b`, since either changes the best one.
"""

import argparse
import copy

import torch
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin

from avalanche_gln.experiments import Method, compare
from avalanche_gln.strategies import ISYANAPlugin


class WithST(ISYANAPlugin):
    """Beside the directional rule, slows the neurons that old classes rely on, and not the mean."""

    def __init__(self):
        super().__init__("protective", b=1)

    def before_update(self, strategy, **kwargs):
        layers = {name: strategy.model.get_submodule(name) for name in self.controller.factors}
        self.before = {name: (one.weight, one.weight.clone()) for name, one in layers.items()}

    @torch.no_grad()
    def after_training_iteration(self, strategy, **kwargs):
        for name, factors in self.controller.factors.items():
            weight, before = self.before[name]
            weight.copy_(before.lerp(weight, factors[:, None] / factors.mean()))


class WithTT(ISYANAPlugin):
    """Weighs each old experience's moments by 1 - TT. That takes a matrix for each of them."""

    def __init__(self, directional):
        super().__init__("protective", similarity=True)
        self.layers, self.moments = directional.controller._rates._directions, []

    def before_update(self, strategy, **kwargs):
        if self.moments and strategy.clock.train_exp_iterations % 32 in (0, 30):
            weights = 1 - self.controller.task_similarity[-1, :-1]
            for name, layer in self.layers.items():
                parts = zip(weights, self.moments, strict=True)
                layer.old.matrix = sum(weight * own[name].matrix for weight, own in parts)

    def after_training_exp(self, strategy, **kwargs):
        self.moments.append({k: copy.deepcopy(layer.current) for k, layer in self.layers.items()})
        super().after_training_exp(strategy, **kwargs)


def variant(context, extra, b, width):
    model, rule = context.mlp([width, width]), ISYANAPlugin("directional", b=b)
    others = {"neither": list, "ST": lambda: [WithST()], "TT": lambda: [WithTT(rule)]}[extra]()
    return Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.1),
        criterion=torch.nn.CrossEntropyLoss(),
        plugins=[*others, rule],
        train_mb_size=128,
        eval_mb_size=1024,
        evaluator=EvaluationPlugin(loggers=[]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--benchmark", default="split-mnist")
    parser.add_argument("--b", nargs="+", type=float, default=[1, 3])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tiny", action="store_true", help="one seed on the bundled digits")
    args = parser.parse_args()
    if args.tiny:
        args.benchmark, args.b, args.seeds = "digits", [1], [0]
    methods = [
        Method(variant, label=f"{extra}, b={b}", extra=extra, b=b, width=8 if args.tiny else 256)
        for extra in ("neither", "ST", "TT")
        for b in args.b
    ]
    options = {"validation": 1 / 6, "evaluate": "last", "progress": False}
    result = compare(methods, args.benchmark, seeds=args.seeds, **options)
    for label, run in result.failures:
        raise RuntimeError(f"{label} failed:\n{run.error}")
    for row in result.methods:
        print(f"{row.label}: {100 * row.mean('acc'):.2f} ± {100 * row.std('acc'):.2f}")


if __name__ == "__main__":
    main()
