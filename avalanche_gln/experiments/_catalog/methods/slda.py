"""Avalanche's streaming linear discriminant analysis, on the inputs themselves."""

import math
from typing import Any

from avalanche_gln._common.checks import real_number
from avalanche_gln.experiments._catalog.record import Record, steps
from avalanche_gln.experiments._context import Context

#: Their covariance takes 1 GiB.
_MOST_INPUTS = 2**14


def build(context: Context, shrinkage: float) -> Any:
    from avalanche.training import StreamingLDA
    from avalanche.training.plugins import EvaluationPlugin
    from torch import nn

    from avalanche_gln.experiments._catalog.batched_slda import BatchedLDA

    if (width := math.prod(context.input_shape)) > _MOST_INPUTS:
        raise ValueError(
            f"A sample has {width:,} values, and the limit for their covariance is "
            f"{_MOST_INPUTS:,}. Set features, or a smaller image_size."
        )
    # The results on the pixel benchmarks keep Avalanche's own rounding.
    strategy = StreamingLDA if context.input_kind == "pixels" else BatchedLDA
    return strategy(
        slda_model=nn.Flatten(),
        criterion=nn.CrossEntropyLoss(),
        input_size=width,
        num_classes=context.n_classes,
        shrinkage_param=real_number("shrinkage", shrinkage, 1, zero=True),
        # It learns sample by sample whatever the batch, but inverts its covariance once a batch.
        train_mb_size=4096,
        eval_mb_size=1024,
        device=context.device,
        evaluator=EvaluationPlugin(),
    )


METHOD = Record(
    build,
    defaults={"shrinkage": 0.1},
    search={"shrinkage": steps(1e-5, 0.7, 12)},
    # It shrinks towards the identity, which dwarfs the variances of an embedding of length 1.
    by_input={kind: {"shrinkage": 1e-4} for kind in ("embeddings", "table")},
)
