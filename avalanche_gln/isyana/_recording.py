"""What the layers put out during one forward pass."""

import warnings
from collections import defaultdict
from functools import partial

from torch import Tensor, nn

from avalanche_gln._neurons.hooks import OnePass
from avalanche_gln._neurons.layers import HiddenLayers, Layer
from avalanche_gln.isyana._batches import in_batch_order, per_neuron


class Recording:
    """The hidden layers' activations and the output layers' logits in the model's next pass."""

    def __init__(self, model: nn.Module, layers: HiddenLayers) -> None:
        self.model = model
        self.hooks = OnePass(model)
        self.calls: dict[str, list[Tensor]] = defaultdict(list)
        self.outputs: dict[str, Tensor] = {}
        if layers.stale:
            hidden = last = layers.survey(model, self.hooks)
        else:
            hidden, last = layers.modules(model), layers.modules(model, outputs=True)
        for name, layer in last.items():
            self.hooks.on_output(layer, partial(self._keep_output, name))
        for name, layer in hidden.items():
            self.hooks.on_activation(layer, partial(self._keep_activation, name, layer))

    def logits(self, layers: HiddenLayers) -> Tensor:
        """The first output of the output layer that ran last."""
        names = [name for name in self.outputs if name in layers.outputs]
        if not names:
            raise ValueError(
                "No Linear output layer ran in this pass, so the logits must be given."
            )
        return self.outputs[names[-1]]

    def activations(
        self, names: list[str], n_samples: int, tasks: Tensor | None, rows: Tensor | None
    ) -> dict[str, Tensor]:
        """``[rows, neurons]`` for each named layer that ran on these rows of the batch."""
        found = {}
        for name in filter(self.calls.__contains__, names):
            values = in_batch_order(self.calls[name], n_samples, tasks)
            if values is not None:
                found[name] = values if rows is None else values[rows]
            elif rows is not None:
                # A layer of one task's own sees that task's rows only.
                if len(self.calls[name][0]) == int(rows.sum()):
                    found[name] = self.calls[name][0]
            elif tasks is None or len(tasks.unique()) == 1:
                warnings.warn(
                    f"Layer {name!r} does not give one row per sample, so its relevance cannot "
                    "be measured and all its neurons get the same factor.",
                    stacklevel=3,
                )
        return found

    def _keep_output(self, name: str, output: Tensor) -> None:
        self.outputs.setdefault(name, output)

    def _keep_activation(self, name: str, layer: Layer, output: Tensor) -> Tensor:
        self.calls[name].append(per_neuron(layer, output))
        return output
