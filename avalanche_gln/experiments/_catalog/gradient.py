"""What the methods that train the shared network by gradient descent have in common."""

from collections.abc import Callable
from typing import Any

from avalanche_gln._common.checks import one_of, real_number, whole_number
from avalanche_gln.experiments._catalog.record import Params, Record, steps
from avalanche_gln.experiments._context import Context

_DEFAULTS = {"hidden": [256, 256], "optimizer": "sgd", "lr": 0.1, "epochs": 1, "batch_size": 128}


def record(
    build: Callable[..., Any], defaults: Params, search: dict[str, list[Any]], **traits: Any
) -> Record:
    """A record with the network's hyperparameters beside the method's own, and a rate to tune."""
    rates = {"lr": steps(0.003, 0.3, 5) if search else steps(0.001, 1, 12)}
    return Record(build, _DEFAULTS | defaults, rates | search, uses_task_ids=True, **traits)


def arguments(
    context: Context, hidden: list[int], optimizer: str, lr: float, epochs: int, batch_size: int
) -> dict[str, Any]:
    """The arguments that all of Avalanche's supervised strategies take, with a new network."""
    import torch
    from avalanche.training.plugins import EvaluationPlugin

    model, optimizers = context.mlp(hidden), {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}
    kind = optimizers[one_of("optimizer", optimizer, list(optimizers))]
    return {
        "model": model,
        "optimizer": kind(model.parameters(), lr=real_number("lr", lr)),
        "criterion": torch.nn.CrossEntropyLoss(),
        "train_epochs": whole_number("epochs", epochs, 1),
        "train_mb_size": whole_number("batch_size", batch_size, 1),
        "eval_mb_size": 1024,
        "device": context.device,
        "evaluator": EvaluationPlugin(),
    }


def naive(context: Context, *plugins: Any, **training: Any) -> Any:
    """Plain fine-tuning of a new network, with these plugins."""
    from avalanche.training import Naive

    return Naive(plugins=list(plugins), **arguments(context, **training))
