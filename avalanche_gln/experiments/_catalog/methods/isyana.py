"""ISYANA with its published rule (Mao et al., 2021)."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context

BOUNDARIES = {"boundaries": "given", "window": 1000}
_OWN = ("a", "b", "c", "similarity", "boost", "rank", *BOUNDARIES)


def build(context: Context, rule: str = "published", **params: Any) -> Any:
    own = {name: params.pop(name) for name in _OWN if name in params}
    return gradient.naive(
        context, strategies.ISYANAPlugin(rule, **own, seed=context.seed), **params
    )


METHOD = gradient.record(
    build,
    defaults={"lr": 0.01, "a": 10.0, "b": None, "c": -0.1, "similarity": None} | BOUNDARIES,
    search={"lr": [0.01, 0.03, 0.1], "a": [1.0, 3.0, 10.0, 30.0]},
)
