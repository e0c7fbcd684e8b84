"""The published and the protective rule over a whole model."""

from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from avalanche_gln._neurons.layers import HiddenLayers, Layer
from avalanche_gln._neurons.precision import full_precision
from avalanche_gln._neurons.steps import StepScaler
from avalanche_gln.isyana._batches import checked_targets, unmasked
from avalanche_gln.isyana._memory import Memory
from avalanche_gln.isyana._rates import Batch, Rates
from avalanche_gln.isyana._recording import Recording


class NeuronRates(Rates):
    """Multiplies the step of each hidden neuron's incoming weights by the neuron's factor."""

    def __init__(self, memory: Memory, layers: HiddenLayers, widths: dict[str, int]) -> None:
        self.rule, self._memory, self._layers, self._widths = memory.rule, memory, layers, widths
        self._scaler = StepScaler()
        self._pass: Recording | None = None

    @property
    def factors(self) -> dict[str, Tensor]:
        return self._memory.factors(self._widths)

    @property
    def capacity_used(self) -> dict[str, float]:
        if self.rule.uses_current_classes:  # The published rule slows nothing.
            return {}
        return {name: max(1 - float(f.mean()) / self.rule.a, 0) for name, f in self.factors.items()}

    @property
    def relevance(self) -> dict[str, Tensor]:
        memory = self._memory
        return {name: each.relevance(memory.labels).T for name, each in memory.moments.items()}

    @property
    def task_similarity(self) -> Tensor | None:
        memory = self._memory
        if not self.rule.similarity:
            return None
        return memory.gaussians.between_experiences(memory.sizes, memory.labels)

    @property
    def n_experiences(self) -> int:
        return len(self._memory.sizes)

    @property
    def has_begun(self) -> bool:
        return bool(self._memory.labels)

    def check(self, model: nn.Module) -> None:
        self._layers.check(model)

    def watch(self, model: nn.Module) -> None:
        if self._layers.stale:
            self._layers.check(model)
        self._pass = Recording(model, self._layers)

    def close_pass(self) -> None:
        assert self._pass is not None
        self._pass.hooks.close()
        if not any(self._pass.calls.values()) and not self._pass.outputs:
            raise ValueError("No Linear or Conv2d layer of the model ran after watch(model).")
        if self._layers.stale:
            self._layers.conclude(self._pass.model)
            self._note_widths(self._layers.modules(self._pass.model))

    def logits(self) -> Tensor | None:
        assert self._pass is not None
        return self._pass.logits(self._layers)

    def observe(self, batch: Batch) -> None:
        assert self._pass is not None
        x, (y, logits) = batch.x, checked_targets(batch.y, batch.logits)
        if self.rule.similarity and not (isinstance(x, Tensor) and len(x) == len(y)):
            raise ValueError(
                "Task similarity needs the input as one tensor with a row per label. Pass "
                "similarity=False for other inputs."
            )
        rows = None if batch.current is None or bool(batch.current.all()) else batch.current
        activations = self._pass.activations(self._layers, batch.logits, batch.tasks, rows)
        if rows is not None:
            x, y, logits = x[rows] if self.rule.similarity else x, y[rows], logits[rows]
        if len(y) > 0:
            with full_precision(logits.device):
                self._memory.update(x, y, unmasked(logits), activations)

    def before_step(self, model: nn.Module, optimizer: Optimizer | None) -> None:
        layers = self._layers.modules(model)
        self._note_widths(layers)
        self._scaler.before_step(layers, self.factors, optimizer)

    def after_step(self) -> None:
        self._scaler.after_step()

    def end_experience(self) -> None:
        self._memory.freeze(self._widths)
        self._layers.stale = True  # The next experience may bring new layers.

    def state_dict(self) -> dict[str, Any]:
        return {"widths": dict(self._widths), **self._memory.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._memory, self._widths = Memory.from_state_dict(self.rule, state), dict(state["widths"])
        self._layers.names, self._layers.stale = list(self._widths), True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pass": None}

    def _note_widths(self, layers: dict[str, Layer]) -> None:
        self._widths = {name: layer.weight.shape[0] for name, layer in layers.items()}
