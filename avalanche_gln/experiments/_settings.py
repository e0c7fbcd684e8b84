"""Each built-in method's hyperparameters on each benchmark, and where they come from."""

from typing import Any

from avalanche_gln.experiments._names import unknown
from avalanche_gln.experiments._registry import METHODS
from avalanche_gln.experiments._tuned import TUNED

#: Network, schedule and buffer: the same for every method on a benchmark, and never tuned.
#: Those of the MNIST benchmarks and Omniglot follow Mao et al. (2021).
PROTOCOLS: dict[str, dict[str, Any]] = {
    "digits": {"hidden": [100, 100], "epochs": 5, "batch_size": 32, "mem_size": 100}
    | {"sample_size": 32, "n_features": 1000},
    "permuted-mnist": {"hidden": [500, 500]},
    "rotated-mnist": {"hidden": [500, 500]},
    "omniglot": {"hidden": [500, 500], "batch_size": 32},
}

#: Munari (2022). ProtoGLN's 4,096 prototypes for Split MNIST are too slow to be a default.
THESIS: dict[tuple[str, str], dict[str, dict[str, Any]]] = {
    ("split-mnist", "domain"): {
        "gln": {"n_hyperplanes": 12},
        "growpgln": {"threshold": 6.0, "dropout": 0.7},
    },
    ("permuted-mnist", "domain"): {
        "gln": {"n_hyperplanes": 6},
        "protogln": {"n_prototypes": 64},
        "growpgln": {"threshold": 10.16, "dropout": 0.5},
    },
}

#: The benchmarks for which Mao et al. (2021) give ISYANA's scale.
_ISYANAS = ("split-mnist", "permuted-mnist", "rotated-mnist", "omniglot")


def resolve(
    name: str, benchmark: str, scenario: str, given: dict[str, Any]
) -> tuple[dict[str, Any], str]:
    """All of a method's hyperparameters, and "tuned", "thesis", "untuned" or "custom"."""
    defaults = METHODS[name].defaults
    for key in given.keys() - defaults.keys():
        raise unknown(f"hyperparameter of {name}", key, defaults)
    protocol = {k: v for k, v in PROTOCOLS.get(benchmark, {}).items() if k in defaults}
    chosen, origin = _chosen(name, benchmark, scenario)
    shipped = defaults | protocol | chosen
    params = shipped | given
    return params, origin if params == shipped else "custom"


def _chosen(name: str, benchmark: str, scenario: str) -> tuple[dict[str, Any], str]:
    for origin, table in (("thesis", THESIS), ("tuned", TUNED)):
        if name in table.get((benchmark, scenario), {}):
            return table[benchmark, scenario][name], origin
    # Nothing is borrowed from another case: the rate that wins one can be at chance in the next.
    return ({"a": 100.0} if name == "isyana" and benchmark in _ISYANAS else {}), "untuned"
