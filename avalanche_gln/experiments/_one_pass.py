"""The methods that learn in one pass, without gradients."""

import math
from typing import Any

import torch
from avalanche.training import StreamingLDA
from avalanche.training.plugins import EvaluationPlugin
from torch import Tensor, nn

from avalanche_gln import strategies
from avalanche_gln._common.checks import one_of, real_number
from avalanche_gln._reading.reader import read_tensors
from avalanche_gln.experiments._context import Context

_MOST_FUTURE_SAMPLES = 20_000


def gln(context: Context, **params: Any) -> Any:
    return strategies.GLN(**_options(context, params), n_classes=context.n_classes)


def protogln(context: Context, prototypes: str, **params: Any) -> Any:
    if one_of("prototypes", prototypes, ["random", "data"]) == "data":
        params["prototypes"] = _all_tasks(context)
    return strategies.ProtoGLN(**_options(context, params), n_classes=context.n_classes)


def growpgln(context: Context, **params: Any) -> Any:
    return strategies.GrowPGLN(**_options(context, params), n_classes=context.n_classes)


def adaptivepgln(context: Context, **params: Any) -> Any:
    return strategies.AdaptivePGLN(**_options(context, params))


def randumb(context: Context, **params: Any) -> Any:
    return strategies.RandomFeatureLDA(**_options(context, params))


def slda(context: Context, shrinkage: float) -> Any:
    return StreamingLDA(
        slda_model=nn.Flatten(),
        criterion=nn.CrossEntropyLoss(),
        input_size=math.prod(context.input_shape),
        num_classes=context.n_classes,
        shrinkage_param=real_number("shrinkage", shrinkage, 1, zero=True),
        # It learns sample by sample whatever the batch, but inverts its covariance once a batch.
        train_mb_size=4096,
        eval_mb_size=1024,
        device=context.device,
        evaluator=EvaluationPlugin(),
    )


def _options(context: Context, params: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in params.items() if value is not None}
    if options.get("standardize") in ("offline", "global"):
        options["statistics_from"] = _all_tasks(context)
    return options | {"seed": context.seed, "device": context.device, "evaluator": None}


def _all_tasks(context: Context) -> Tensor:
    """A random sample of the whole training stream, each experience in proportion."""
    datasets = [experience.dataset.eval() for experience in context.benchmark.train_stream]
    share = min(_MOST_FUTURE_SAMPLES / sum(map(len, datasets)), 1)
    picks = [torch.randperm(len(data))[: math.ceil(share * len(data))] for data in datasets]
    subsets = [data.subset(pick.tolist()) for data, pick in zip(datasets, picks, strict=True)]
    return torch.cat([read_tensors(subset)[0] for subset in subsets])
