"""Dark Experience Replay++ (Buzzega et al., 2020): replay of samples with their old logits."""

from typing import Any

from avalanche_gln._common.checks import real_number, whole_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, mem_size: int, alpha: float, beta: float, **training: Any) -> Any:
    from avalanche.training import DER

    arguments = gradient.arguments(context, **training)
    return DER(
        mem_size=whole_number("mem_size", mem_size, 1),
        batch_size_mem=gradient.replay_batch(context, mem_size, arguments["train_mb_size"]),
        alpha=real_number("alpha", alpha, zero=True),
        beta=real_number("beta", beta, zero=True),
        **arguments,
    )


METHOD = gradient.record(
    build,
    defaults={"mem_size": 2000, "alpha": 0.1, "beta": 0.5},
    search={"alpha": [0.01, 0.1, 0.3], "beta": [0.5, 1.0]},
    keeps_samples=True,
    scenarios=("domain", "class"),
    limit="Avalanche's DER stores the logits of one head",
)
