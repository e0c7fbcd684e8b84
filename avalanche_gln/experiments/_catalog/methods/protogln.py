"""A Gated Linear Network with fixed prototypes, random or from the data (Munari, 2022)."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln._common.checks import one_of
from avalanche_gln.experiments._catalog import gated
from avalanche_gln.experiments._catalog.record import Record
from avalanche_gln.experiments._context import Context


def build(context: Context, prototypes: str, **params: Any) -> Any:
    if one_of("prototypes", prototypes, ["random", "data"]) == "data":
        params["prototypes"] = gated.all_tasks(context, params["future_samples"])
    return strategies.ProtoGLN(**gated.arguments(context, **params), n_classes=context.n_classes)


METHOD = Record(
    build,
    defaults=gated.DEFAULTS | {"n_prototypes": 64, "prototypes": "random"},
    search={"n_prototypes": [16, 64, 256], "lr": [0.01, 0.03, 0.1, 0.3]},
    by_input=gated.BY_INPUT,
    keeps_samples=lambda params: params["prototypes"] == "data",
    sees_future=lambda params: params["prototypes"] == "data" or gated.sees_future(params),
)
