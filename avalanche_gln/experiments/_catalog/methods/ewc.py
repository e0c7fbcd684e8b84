"""Elastic Weight Consolidation (Kirkpatrick et al., 2017)."""

from typing import Any

from avalanche_gln import strategies
from avalanche_gln._common.checks import real_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._catalog.record import steps
from avalanche_gln.experiments._context import Context


def build(context: Context, ewc_lambda: float, **training: Any) -> Any:
    plugin = strategies.MergedEWCPlugin(real_number("ewc_lambda", ewc_lambda, zero=True))
    return gradient.naive(context, plugin, **training)


METHOD = gradient.record(build, {"ewc_lambda": 100.0}, search={"ewc_lambda": steps(1, 1e4, 5)})
