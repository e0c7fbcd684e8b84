"""Linear discriminant analysis on random Fourier features, as in RanDumb."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln.experiments._catalog.record import Record
from avalanche_gln.experiments._context import Context


def build(context: Context, **params: Any) -> Any:
    given = {name: value for name, value in params.items() if value is not None}
    return strategies.RandomFeatureLDA(
        **given, seed=context.seed, device=context.device, evaluator=None
    )


METHOD = Record(
    build,
    defaults={"n_features": 2000, "width": 0.7, "shrinkage": 0.001},
    search={"width": [0.35, 0.5, 0.7, 1.0], "shrinkage": [0.001, 0.03, 0.3]},
)
