"""EWC with one penalty, about the latest weights (Schwarz et al., 2018)."""

from typing import Any

from avalanche_gln._common.checks import real_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._catalog.record import steps
from avalanche_gln.experiments._context import Context


def build(context: Context, ewc_lambda: float, decay_factor: float, **training: Any) -> Any:
    from avalanche.training.plugins import EWCPlugin

    strength = real_number("ewc_lambda", ewc_lambda, zero=True)
    plugin = EWCPlugin(strength, "online", real_number("decay_factor", decay_factor, zero=True))
    return gradient.naive(context, plugin, **training)


METHOD = gradient.record(
    build, {"ewc_lambda": 100.0, "decay_factor": 1.0}, search={"ewc_lambda": steps(1, 1e4, 5)}
)
