"""Context-dependent gating (Masse, Grant and Freedman, 2018)."""

from dataclasses import replace
from typing import Any

from avalanche_gln import strategies
from avalanche_gln._common.checks import flag
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, gated_fraction: float, one_head: bool, **training: Any) -> Any:
    if flag("one_head", one_head):  # The task labels then choose the gates alone.
        context = replace(context, scenario="domain")
    plugin = strategies.XdGPlugin(gated_fraction, seed=context.seed)
    return gradient.naive(context, plugin, **training)


METHOD = gradient.record(
    build,
    defaults={"gated_fraction": 0.8, "one_head": False},
    search={"lr": [0.03, 0.1, 0.3, 1.0], "gated_fraction": [0.4, 0.6, 0.8]},
    scenarios=("task",),
    limit="it chooses its gates by task id",
)
