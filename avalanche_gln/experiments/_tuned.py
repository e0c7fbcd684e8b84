"""Hyperparameters chosen on validation data. Written by ``benchmarks/tune.py``."""

from typing import Any

TUNED: dict[tuple[str, str], dict[str, dict[str, Any]]] = {
    ("digits", "domain"): {
        "agem": {"lr": 0.05},
        "constant-rate": {"lr": 0.01, "a": 3.0},
        "cumulative": {"lr": 0.3},
        "ewc": {"lr": 0.03, "ewc_lambda": 1000.0},
        "falling-rate": {"lr": 0.01, "a": 10.0},
        "generative-replay": {"lr": 0.1, "generator_lr": 0.003},
        "gln": {"n_hyperplanes": 8, "lr": 0.1},
        "growpgln": {"threshold": 1.5, "lr": 0.01},
        "isyana": {"lr": 0.01, "a": 3.0},
        "isyana-protective": {"lr": 0.03, "a": 1.0},
        "lwf": {"lr": 0.03, "alpha": 10.0},
        "naive": {"lr": 0.02},
        "online-ewc": {"lr": 0.03, "ewc_lambda": 3000.0},
        "protogln": {"n_prototypes": 256, "lr": 0.1},
        "randumb": {"width": 0.7, "shrinkage": 0.3},
        "replay": {"lr": 0.3},
        "si": {"lr": 0.03, "si_lambda": 1000.0},
        "slda": {"shrinkage": 0.03},
    },
    ("permuted-mnist", "domain"): {
        "ewc": {"lr": 0.2, "ewc_lambda": 100.0},
        "lwf": {"lr": 0.2, "alpha": 1.0},
        "replay": {"lr": 0.4},
        "si": {"lr": 0.2, "si_lambda": 100.0},
    },
    ("split-mnist", "class"): {
        "randumb": {"width": 0.7, "shrinkage": 0.001},
        "replay": {"lr": 0.6},
        "slda": {"shrinkage": 0.1},
    },
    ("split-mnist", "domain"): {
        "ewc": {"lr": 0.0037, "ewc_lambda": 1000.0},
        "isyana": {"lr": 0.01, "a": 0.33},
        "lwf": {"lr": 0.015, "alpha": 10.0},
        "naive": {"lr": 0.0025},
        "replay": {"lr": 0.6},
        "si": {"lr": 0.03, "si_lambda": 27000.0},
    },
}
