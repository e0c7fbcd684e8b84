"""Replay in which new samples compete only among their own classes (Caccia et al., 2022)."""

from typing import Any

from avalanche_gln._common.checks import whole_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context


def build(context: Context, mem_size: int, **training: Any) -> Any:
    from avalanche.training import ER_ACE

    arguments = gradient.arguments(context, **training)
    return ER_ACE(
        mem_size=whole_number("mem_size", mem_size, 1),
        batch_size_mem=gradient.replay_batch(context, mem_size, arguments["train_mb_size"]),
        **arguments,
    )


METHOD = gradient.record(build, {"mem_size": 2000}, search={}, keeps_samples=True)
