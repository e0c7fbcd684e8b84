"""Learning without Forgetting (Li and Hoiem, 2017)."""

from typing import Any

from avalanche_gln._common.checks import real_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, alpha: float, temperature: float, **training: Any) -> Any:
    from avalanche.training.plugins import LwFPlugin

    alpha = real_number("alpha", alpha, zero=True)
    plugin = LwFPlugin(alpha, real_number("temperature", temperature))
    return gradient.naive(context, plugin, **training)


METHOD = gradient.record(
    build, {"alpha": 1.0, "temperature": 2.0}, search={"alpha": [0.3, 1.0, 3.0, 10.0]}
)
