"""The built-in benchmarks and methods. It imports no framework, so that ``--help`` is quick."""

from dataclasses import dataclass, field
from typing import Any

SCENARIOS = ("domain", "class", "task")

#: Each benchmark's function in ``avalanche_gln.streams``.
BENCHMARKS = {
    "digits": "split_digits",
    "split-mnist": "split_mnist",
    "permuted-mnist": "permuted_mnist",
    "rotated-mnist": "rotated_mnist",
    "omniglot": "omniglot",
    "split-fashion-mnist": "split_fashion_mnist",
    "split-cifar10": "split_cifar10",
    "split-cifar100": "split_cifar100",
}


@dataclass(frozen=True)
class Entry:
    """A built-in method.

    Attributes:
        builder: ``module:function`` within this package, called as a user's function is.
        defaults: every hyperparameter, with its value where nothing was tuned.
        gradient: whether it trains the shared MLP, and so can have a head per task.
        keeps_samples: whether raw training samples are part of its state.
        scenarios: those that it can run; ``limit`` says why not the others.
    """

    builder: str
    defaults: dict[str, Any] = field(default_factory=dict)
    gradient: bool = False
    keeps_samples: bool = False
    scenarios: tuple[str, ...] = SCENARIOS
    limit: str = ""


def _gated(builder: str, keeps_samples: bool = False, **defaults: Any) -> Entry:
    # None leaves the choice to the network.
    shared = dict.fromkeys(("layers", "lr", "standardize", "saturation", "max_memory", "backend"))
    shared |= {"shuffle": True}
    return Entry(f"_one_pass:{builder}", shared | defaults, keeps_samples=keeps_samples)


def _mlp(builder: str, own: dict[str, Any] | None = None, **traits: Any) -> Entry:
    shared = {"hidden": [256, 256], "optimizer": "sgd", "lr": 0.1, "epochs": 1, "batch_size": 128}
    return Entry(f"_gradient:{builder}", shared | (own or {}), gradient=True, **traits)


_ISYANA = {"lr": 0.01, "a": 10.0, "b": None, "c": -0.1, "similarity": None}

METHODS = {
    "gln": _gated("gln", n_hyperplanes=6),
    "protogln": _gated("protogln", n_prototypes=64, prototypes="random"),
    "growpgln": _gated("growpgln", True, threshold="auto", dropout=0.5, prune=False),
    "adaptivepgln": _gated("adaptivepgln", True, max_memory="1GiB"),
    "isyana": _mlp("isyana", _ISYANA),
    "isyana-protective": _mlp("protective_isyana", _ISYANA),
    "constant-rate": _mlp("constant_rate", {"lr": 0.01, "a": 10.0}),
    "falling-rate": _mlp("falling_rate", {"lr": 0.01, "a": 10.0, "power": 1.0}),
    "xdg": _mlp(
        "xdg",
        {"gated_fraction": 0.8},
        scenarios=("task",),
        limit="it chooses its gates by task id",
    ),
    "naive": _mlp("naive"),
    "ewc": _mlp("ewc", {"ewc_lambda": 100.0}),
    "online-ewc": _mlp("online_ewc", {"ewc_lambda": 100.0, "decay_factor": 1.0}),
    "si": _mlp("si", {"si_lambda": 300.0, "eps": 0.1}),
    "lwf": _mlp("lwf", {"alpha": 1.0, "temperature": 2.0}),
    "agem": _mlp("agem", {"mem_size": 2000, "sample_size": 128}, keeps_samples=True),
    "replay": _mlp("replay", {"mem_size": 2000}, keeps_samples=True),
    "generative-replay": _mlp(
        "generative_replay",
        {"generator_lr": 0.003, "latent_size": 16},
        scenarios=("domain", "class"),
        limit="Avalanche's version cannot label generated samples for several heads",
    ),
    "cumulative": _mlp("cumulative", keeps_samples=True),
    "slda": Entry("_one_pass:slda", {"shrinkage": 0.1}),
    "randumb": Entry("_one_pass:randumb", {"n_features": 2000, "width": 0.7, "shrinkage": 0.001}),
}

DEFAULT_METHODS = (
    "gln",
    "protogln",
    "growpgln",
    "adaptivepgln",
    "isyana",
    "ewc",
    "si",
    "lwf",
    "naive",
)
DEFAULT_SEEDS = (0, 1, 2)
