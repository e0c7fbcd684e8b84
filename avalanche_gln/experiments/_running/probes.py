"""What a run records about a strategy, beside its accuracies and its size."""

import base64
import time
from typing import Any

import numpy as np
import torch
from avalanche.core import SupervisedPlugin

from avalanche_gln.experiments._names import plain
from avalanche_gln.models import OnlineClassifier
from avalanche_gln.strategies import ISYANAPlugin


def now(device: Any) -> float:
    """The time, once the device has finished its work."""
    if torch.device(device).type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


class Predictions(SupervisedPlugin):
    """Times the latest evaluation's forward passes, and notes which samples it got right."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device
        self.before_eval(None)

    def before_eval(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.hits: list[list[bool]] = []
        self.seconds = self.start = 0.0

    def before_eval_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.hits.append([])

    def before_eval_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.start = now(self.device)

    def after_eval_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.seconds += now(self.device) - self.start

    def after_eval_iteration(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.hits[-1] += (strategy.mb_output.argmax(dim=1).cpu() == strategy.mb_y.cpu()).tolist()

    def take(self) -> dict[str, Any]:
        """The fields of a ``Run``. The plugin forgets them."""
        hits, seconds = self.hits, self.seconds
        self.before_eval(None)
        bits = np.concatenate(hits).astype(bool)
        return {
            "predict_seconds": seconds / len(bits) or None,
            "n_tested": list(map(len, hits)),
            "hits": base64.b64encode(np.packbits(bits).tobytes()).decode(),
        }


def chosen_values(strategy: Any, params: dict[str, Any]) -> dict[str, Any]:
    """What a trained strategy made of the hyperparameters that were left to it."""
    model = strategy.model
    known = model.config | model.chosen if isinstance(model, OnlineClassifier) else {}
    for plugin in strategy.plugins:
        if isinstance(plugin, ISYANAPlugin):
            known |= plugin.controller.config
    left = [name for name, value in params.items() if value in (None, "auto")]
    found = {name: known.get(name) for name in left}
    return plain(
        {k: v for k, v in found.items() if isinstance(v, int | float | str | list | tuple)}
    )
