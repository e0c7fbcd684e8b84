"""What the methods that keep only class statistics have in common."""

from typing import Any

from avalanche_gln.experiments._context import Context


def strategy(context: Context, model_name: str, **params: Any) -> Any:
    """The classifier of this name in ``avalanche_gln.models``, under Avalanche."""
    from avalanche_gln import models, strategies

    model = getattr(models, model_name)(**params, seed=context.seed)
    return strategies.GLNStrategy(model=model, device=context.device, evaluator=None)
