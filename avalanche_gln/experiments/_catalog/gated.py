"""What the gated networks have in common."""

import math
from typing import Any

from avalanche_gln._common.checks import whole_number
from avalanche_gln.experiments._catalog.record import Params
from avalanche_gln.experiments._context import Context

#: None leaves the choice to the network, except that ``future_samples=None`` means all.
DEFAULTS: Params = dict.fromkeys(["layers", "lr", "standardize", "saturation", "max_memory"])
DEFAULTS |= {"scale": None}
DEFAULTS |= {"backend": None, "shuffle": True, "future_samples": 20_000}
#: The published settings suit MNIST's scale, and the user's data may have any.
BY_INPUT: dict[str, Params] = {k: {"scale": "auto"} for k in ("embeddings", "table", "own images")}


def sees_future(params: Params) -> bool:
    """Whether the inputs are standardised with statistics of all tasks."""
    return params["standardize"] in ("offline", "global")


def arguments(context: Context, future_samples: int | None, **params: Any) -> dict[str, Any]:
    """The arguments of a gated strategy."""
    options = {name: value for name, value in params.items() if value is not None}
    if sees_future(params):
        options["statistics_from"] = all_tasks(context, future_samples)
    return options | {"seed": context.seed, "device": context.device, "evaluator": None}


def all_tasks(context: Context, most: int | None) -> Any:
    """``[samples, ...]``: the whole training stream, or each experience's share of ``most``."""
    import torch

    from avalanche_gln.streams import read_tensors

    datasets = [experience.dataset.eval() for experience in context.benchmark.train_stream]
    if most is not None:
        share = min(whole_number("future_samples", most, 1) / sum(map(len, datasets)), 1)
        picks = [torch.randperm(len(data))[: math.ceil(share * len(data))] for data in datasets]
        datasets = [data.subset(pick.tolist()) for data, pick in zip(datasets, picks, strict=True)]
    return torch.cat([read_tensors(data)[0] for data in datasets])
