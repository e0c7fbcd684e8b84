"""What the methods that train the shared network by gradient descent have in common."""

from collections.abc import Callable
from functools import partial
from typing import Any

from avalanche_gln._common.checks import flag, one_of, real_number, whole_number
from avalanche_gln.experiments._catalog.record import Params, Record, steps
from avalanche_gln.experiments._context import Context

_DEFAULTS = {"hidden": [256, 256], "optimizer": "sgd", "lr": 0.1, "epochs": 1, "batch_size": 128}
_DEFAULTS |= {"standardize": False, "clip": None}
#: Embeddings and tables come at any scale, and with few samples a class, so they need more steps.
#: Without clipping, the step on a last batch of two or three samples can undo an epoch.
_FOR_VECTORS = {"standardize": True, "clip": 1.0, "hidden": [256], "epochs": 5, "batch_size": 64}
_MOST_EPOCHS = 10_000
MOST_IN_A_BATCH = 2**20


def record(
    build: Callable[..., Any], defaults: Params, search: dict[str, list[Any]], **traits: Any
) -> Record:
    """A record with the network's hyperparameters beside the method's own, and a rate to tune."""
    rates = {"lr": steps(0.003, 0.3, 5) if search else steps(0.001, 1, 12)}
    by_input = dict.fromkeys(("embeddings", "table"), _FOR_VECTORS)
    return Record(
        build, _DEFAULTS | defaults, rates | search, by_input, uses_task_ids=True, **traits
    )


def arguments(
    context: Context,
    hidden: list[int],
    optimizer: str,
    lr: float,
    epochs: int,
    batch_size: int,
    standardize: bool,
    clip: float | None,
) -> dict[str, Any]:
    """The arguments that all of Avalanche's supervised strategies take, with a new network."""
    import torch
    from avalanche.training.plugins import EvaluationPlugin

    model = context.mlp(hidden, standardize=flag("standardize", standardize))
    optimizers = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}
    kind = optimizers[one_of("optimizer", optimizer, list(optimizers))]
    descent = kind(model.parameters(), lr=real_number("lr", lr))
    if clip is not None:
        descent.register_step_pre_hook(partial(_clip, model, real_number("clip", clip)))
    return {
        "model": model,
        "optimizer": descent,
        "criterion": torch.nn.CrossEntropyLoss(),
        "train_epochs": whole_number("epochs", epochs, 1, _MOST_EPOCHS),
        "train_mb_size": whole_number("batch_size", batch_size, 1, MOST_IN_A_BATCH),
        "eval_mb_size": 1024,
        "device": context.device,
        "evaluator": EvaluationPlugin(),
    }


def replay_batch(context: Context, mem_size: int, batch_size: int) -> int:
    """As large as a batch of new samples, if the buffer will hold that many after one experience.

    Avalanche's DER and ER-ACE replay nothing while their buffer is smaller than this.
    """
    return min(batch_size, mem_size, len(context.benchmark.train_stream[0].dataset))


def naive(context: Context, *plugins: Any, **training: Any) -> Any:
    """Plain fine-tuning of a new network, with these plugins."""
    from avalanche.training import Naive

    return Naive(plugins=list(plugins), **arguments(context, **training))


def _clip(model: Any, length: float, *step: Any) -> None:
    from torch.nn.utils import clip_grad_norm_

    clip_grad_norm_(model.parameters(), length)
