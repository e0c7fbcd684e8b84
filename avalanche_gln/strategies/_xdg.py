"""Context-dependent gating (Masse, Grant and Freedman, 2018), a baseline in ISYANA's paper."""

import warnings
import zlib
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import real_number, seed_number
from avalanche_gln._neurons.batch_axis import BatchAxis, note_sequence
from avalanche_gln._neurons.hooks import OnePass
from avalanche_gln._neurons.layers import HiddenLayers, Layer, LayerList
from avalanche_gln.strategies._experiences import (
    OrdinaryStepPlugin,
    batch_tasks,
    own_values,
    starts_task,
)


class XdGPlugin(OrdinaryStepPlugin):
    """Silences a fixed random share of each hidden layer's neurons, a different one per task.

    It needs task labels, in training and in evaluation. The gates act in the strategy's own
    forward passes; the model itself is not changed.

    Args:
        gated_fraction: the share of neurons that each task leaves out. At least one stays.
        layers: the hidden layers, as names or modules. None finds them.
        seed: fixes the gates, which do not depend on the order of the tasks.
    """

    def __init__(
        self, gated_fraction: float = 0.8, *, layers: LayerList | None = None, seed: int = 0
    ) -> None:
        super().__init__()
        self.gated_fraction = real_number("gated_fraction", gated_fraction, 1, zero=True)
        self.seed = seed_number(seed)
        self._layers = HiddenLayers(layers)
        self._hooks: OnePass | None = None

    def before_training_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self._layers.check(strategy.model)
        if starts_task(strategy.experience):
            self._layers.stale = True
            unlabelled = own_values(strategy.experience, "targets_task_labels") in (None, [0])
            if unlabelled and strategy.clock.train_exp_counter > 0:
                warnings.warn(
                    "XdGPlugin gates by task label, but this later experience has label 0 or "
                    "none, so it shares its gates. Use a benchmark with task labels.",
                    stacklevel=2,
                )

    def before_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.after_forward(strategy)
        if self._layers.stale:
            self._survey(strategy)
        tasks = batch_tasks(strategy)
        if tasks is None:
            tasks = torch.zeros(len(strategy.mb_y), dtype=torch.long)
        self._hooks = OnePass(strategy.model)
        for name, layer in self._layers.modules(strategy.model).items():
            turns = cycle(tasks.unique().tolist())
            gate = partial(self._gate, name, layer, tasks, turns)
            self._hooks.on_activation(layer, gate, first=True)

    def after_forward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self._hooks is not None:
            self._hooks.close()
            self._hooks = None

    before_eval_forward = before_forward
    after_eval_forward = after_forward

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_hooks": None}

    def _survey(self, strategy: Any) -> None:
        """Find the hidden layers in an extra pass, which leaves no trace in evaluation mode."""
        model = strategy.model
        self._layers.check(model)
        modes = [(module, module.training) for module in model.modules()]
        sequences: dict[str, BatchAxis] = {}
        with OnePass.suspended(model), torch.enable_grad():
            hooks = OnePass(model)
            try:
                model.eval()
                for name, layer in self._layers.survey(model, hooks).items():
                    if isinstance(layer, nn.Linear):
                        hooks.on_output(layer, partial(note_sequence, sequences, name))
                logits = strategy.forward()
                for name, output in sequences.items() if isinstance(logits, Tensor) else ():
                    self._layers.batch_axis(name, output, logits)
            finally:
                hooks.close()
                for module, mode in modes:
                    module.training = mode
        self._layers.conclude(model)

    def _gate(
        self, name: str, layer: Layer, tasks: Tensor, turns: Iterator[int], output: Tensor
    ) -> Tensor:
        # A multi-task model may run the layer once per task, in order of task label.
        axis = self._batch_axis(name, layer, tasks, output)
        whole_batch = output.shape[axis] == len(tasks)
        rows = tasks if whole_batch else tasks.new_tensor([next(turns)])
        labels, index = rows.unique(return_inverse=True)
        width = len(layer.weight)
        masks = [_mask(self.seed, name, t, width, self.gated_fraction) for t in labels.tolist()]
        gates = torch.stack(masks).to(output)[index]
        if isinstance(layer, nn.Conv2d):
            return output * gates[:, :, None, None]
        shape = [1] * (output.ndim - 1) + [width]
        shape[axis] *= len(gates)
        return output * gates.view(shape)

    def _batch_axis(self, name: str, layer: Layer, tasks: Tensor, output: Tensor) -> int:
        if isinstance(layer, nn.Conv2d) or output.ndim <= 2:
            return 0
        known = self._layers.batch_axes
        if name not in known and len(tasks) in output.shape[1:-1] and len(tasks.unique()) > 1:
            raise ValueError(
                f"XdGPlugin cannot tell which axis of layer {name!r}, of shape "
                f"{list(output.shape)}, runs over the samples. Use another batch size."
            )
        return known.get(name, 0)


@lru_cache(maxsize=4096)
def _mask(seed: int, name: str, task: int, width: int, gated_fraction: float) -> Tensor:
    """``[width]`` booleans, true for the neurons that this task uses."""
    # NumPy promises that RandomState's output never changes, so saved models keep their gates.
    random = np.random.RandomState([*divmod(seed, 2**32), zlib.crc32(name.encode()), task % 2**32])
    return torch.from_numpy(
        random.permutation(width) >= min(round(gated_fraction * width), width - 1)
    )
