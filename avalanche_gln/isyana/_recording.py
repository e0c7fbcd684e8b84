"""What the layers put out during one forward pass."""

import warnings
from collections import defaultdict
from functools import partial

from torch import Tensor, nn

from avalanche_gln._neurons.batch_axis import BatchAxis, note_sequence
from avalanche_gln._neurons.hooks import OnePass
from avalanche_gln._neurons.layers import HiddenLayers, Layer
from avalanche_gln.isyana._batches import in_batch_order, per_neuron


class Recording:
    """The hidden layers' activations and the output layers' logits in the model's next pass."""

    def __init__(self, model: nn.Module, layers: HiddenLayers) -> None:
        self.model = model
        self.hooks = OnePass(model)
        self.calls: dict[str, list[list[Tensor]]] = defaultdict(list)
        self._sequences: dict[str, BatchAxis] = {}
        self.outputs: dict[str, Tensor] = {}
        if layers.stale:
            hidden = last = layers.survey(model, self.hooks)
        else:
            hidden, last = layers.modules(model), layers.modules(model, outputs=True)
        for name, layer in last.items():
            self.hooks.on_output(layer, partial(self._keep_output, name))
        for name, layer in hidden.items():
            if isinstance(layer, nn.Linear):
                self.hooks.on_output(layer, partial(note_sequence, self._sequences, name))
            self.hooks.on_activation(layer, partial(self._keep_activation, name, layer))

    def logits(self, layers: HiddenLayers) -> Tensor | None:
        """The first output of the output layer that ran last."""
        names = [name for name in self.outputs if name in layers.outputs]
        return self.outputs[names[-1]] if names else None

    def activations(
        self, layers: HiddenLayers, logits: Tensor, tasks: Tensor | None, rows: Tensor | None
    ) -> dict[str, Tensor]:
        """``[rows, neurons]`` for each hidden layer that ran on these rows of the batch."""
        found = {}
        for name in filter(self.calls.__contains__, layers.names):
            sequence = self._sequences.get(name)
            axis = 0 if sequence is None else layers.batch_axis(name, sequence, logits)
            calls = [] if axis is None else [c[axis] for c in self.calls[name] if axis < len(c)]
            values = in_batch_order(calls, len(logits), tasks)
            if values is not None:
                found[name] = values if rows is None else values[rows]
            elif rows is not None and calls:
                # A layer of one task's own sees that task's rows only.
                if len(calls[0]) == int(rows.sum()):
                    found[name] = calls[0]
            elif tasks is None or len(tasks.unique()) == 1:
                warnings.warn(
                    f"Layer {name!r} does not give one row per sample, so its relevance cannot "
                    "be measured and all its neurons get the same factor.",
                    stacklevel=4,
                )
        return found

    def _keep_output(self, name: str, output: Tensor) -> None:
        self.outputs.setdefault(name, output)

    def _keep_activation(self, name: str, layer: Layer, output: Tensor) -> Tensor:
        self.calls[name].append(per_neuron(layer, output))
        return output
