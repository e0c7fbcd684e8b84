"""The controller that a training loop drives to give each hidden neuron its own rate."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from avalanche_gln._common.checks import seed_number
from avalanche_gln._neurons.layers import HiddenLayers, Layer, LayerList
from avalanche_gln._neurons.steps import StepScaler
from avalanche_gln.isyana._batches import checked_targets, unmasked
from avalanche_gln.isyana._memory import Memory
from avalanche_gln.isyana._recording import Recording
from avalanche_gln.isyana._rules import Rule

_STATE_VERSION = 1


class RateController:
    """Multiplies the optimizer's step for each hidden neuron's incoming weights.

    Biases and output layers keep the optimizer's own rate. No samples are stored.

    Args:
        rule: ``"published"``, ``a exp(c - b exp(-Σ TT ST))`` over all classes, or
            ``"protective"``, ``a / (1 + b P)``, where ``P`` is a neuron's relative relevance to
            old, dissimilar classes. Only the protective rule slows the neurons that old classes
            rely on.
        a: the overall scale. The paper's setting is SGD at 0.01 with ``a=100``.
        b: how strongly relevance counts. None is 1 for the published rule, 0.5 for the other.
        c: the published rule's offset; the protective rule has none.
        similarity: whether to measure task similarity (TT) with an autoencoder. None is on for
            the published rule and off for the protective one.
        layers: the hidden layers, as names or modules. None finds them.
        seed: for the autoencoder's initial weights. Torch's global generator is never used.

    >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> optimizer = torch.optim.Adam(model.parameters())
    >>> controller = RateController("protective")
    >>> for x, y in [(torch.randn(16, 4), torch.arange(16) % 2) for _ in range(3)]:
    ...     optimizer.zero_grad()
    ...     controller.watch(model)
    ...     logits = model(x)
    ...     controller.observe(x, y, logits)
    ...     nn.functional.cross_entropy(logits, y).backward()
    ...     controller.before_step(model, optimizer)
    ...     optimizer.step()
    ...     controller.after_step()
    >>> controller.end_experience()
    >>> {name: bool(factors.mean() < 1) for name, factors in controller.factors.items()}
    {'0': True}
    """

    def __init__(
        self,
        rule: str = "published",
        *,
        a: float = 1.0,
        b: float | None = None,
        c: float = -0.1,
        similarity: bool | None = None,
        layers: LayerList | None = None,
        seed: int = 0,
    ) -> None:
        self._memory = Memory(Rule.checked(rule, a, b, c, similarity), seed_number(seed))
        self._layers = HiddenLayers(layers)
        self._widths: dict[str, int] = {}
        self._scaler = StepScaler()
        self._pass: Recording | None = None

    @property
    def config(self) -> dict[str, Any]:
        """``rule``, ``a``, ``b``, ``c`` and ``similarity``, with the rule's defaults filled in."""
        values = asdict(self._memory.rule)
        return {"rule": values.pop("name"), **values}

    @property
    def factors(self) -> dict[str, Tensor]:
        """Each hidden layer's ``[neurons]`` factors; empty before the first batch.

        Between experiences they are those of the last step, except that the protective rule
        without similarity already knows the next experience's.
        """
        return self._memory.factors(self._widths)

    @property
    def relevance(self) -> dict[str, Tensor]:
        """ST of each layer to the current classes, in order of label: ``[neurons, classes]``."""
        memory = self._memory
        return {name: each.relevance(memory.labels).T for name, each in memory.moments.items()}

    @property
    def task_similarity(self) -> Tensor | None:
        """``[experiences, experiences]``: the mean TT of each row to each earlier experience.

        The diagonal is 1 and the rest NaN. None when similarity is off.
        """
        memory = self._memory
        if not memory.rule.similarity:
            return None
        return memory.gaussians.between_experiences(memory.sizes, memory.labels)

    @property
    def n_experiences(self) -> int:
        """The number of experiences that have ended."""
        return len(self._memory.sizes)

    def check(self, model: nn.Module) -> None:
        """Raise a ValueError if ``model`` lacks a listed layer, or any trainable one."""
        self._layers.check(model)

    def watch(self, model: nn.Module) -> None:
        """Record the next forward pass. Its hooks go when ``model`` returns, or at ``observe``."""
        self.release()
        if self._layers.stale:
            self._layers.check(model)
        self._pass = Recording(model, self._layers)

    def release(self) -> None:
        """Abandon the watched pass, if there is one, and remove its hooks."""
        if self._pass is not None:
            self._pass.hooks.close()
            self._pass = None

    def observe(
        self,
        x: Tensor,
        y: Tensor,
        logits: Tensor | None = None,
        *,
        tasks: Tensor | None = None,
        current: Tensor | None = None,
    ) -> None:
        """Learn from the watched pass.

        Args:
            x: ``[batch, ...]``, the model's input. Only task similarity reads it.
            y: ``[batch]`` labels.
            logits: ``[batch, classes]``. None takes the output of the model's last layer.
            tasks: ``[batch]`` task labels, for models that run once per task in the batch.
            current: ``[batch]`` booleans, false for samples replayed from earlier experiences.
        """
        watched = self._pass
        if watched is None:
            raise RuntimeError("Call watch(model) before the forward pass that observe() follows.")
        self.release()
        if not any(watched.calls.values()) and not watched.outputs:
            raise ValueError("No Linear or Conv2d layer of the model ran after watch(model).")
        if self._layers.stale:
            self._layers.conclude(watched.model)
            self._note_widths(self._layers.modules(watched.model))
        y, logits = checked_targets(y, watched.logits(self._layers) if logits is None else logits)
        if self._memory.rule.similarity and not (isinstance(x, Tensor) and len(x) == len(y)):
            raise ValueError("Task similarity needs the input as one tensor with a row per label.")
        rows = None if current is None or bool(current.all()) else current
        activations = watched.activations(self._layers.names, len(y), tasks, rows)
        if rows is not None:
            x, y, logits = x[rows] if self._memory.rule.similarity else x, y[rows], logits[rows]
        if len(y) > 0:
            with _full_precision(logits.device.type):
                self._memory.update(x, y, unmasked(logits), activations)

    def before_step(self, model: nn.Module, optimizer: Optimizer | None = None) -> None:
        """Call just before the step. Naming the optimizer saves a copy if it is plain SGD."""
        layers = self._layers.modules(model)
        self._note_widths(layers)
        self._scaler.before_step(layers, self.factors, optimizer)

    def after_step(self) -> None:
        """Scale the step taken since ``before_step``. Does nothing if there was no such call."""
        self._scaler.after_step()

    def end_experience(self) -> None:
        """Freeze the current classes as old ones. Does nothing if no batch was observed."""
        self.release()
        self._memory.freeze(self._widths)
        self._layers.stale = True  # The next experience may bring new layers.

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that was learned, which ``torch.load(weights_only=True)`` accepts."""
        rule = self._memory.rule
        return {
            "version": _STATE_VERSION,
            "rule": rule.name,
            "similarity": rule.similarity,
            "widths": dict(self._widths),
            **self._memory.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state of a controller with the same ``rule`` and ``similarity``."""
        rule = self._memory.rule
        expected = {"version": _STATE_VERSION, "rule": rule.name, "similarity": rule.similarity}
        try:
            for key, value in expected.items():
                if state[key] != value:
                    raise ValueError(
                        f"The state has {key}={state[key]!r}, but this controller has {value!r}."
                    )
            memory, widths = Memory.from_state_dict(rule, state), dict(state["widths"])
        except (KeyError, TypeError) as error:
            raise ValueError(f"This is not a RateController's state: {error!r}.") from error
        self.release()
        self._memory, self._widths = memory, widths
        self._layers.names, self._layers.stale = list(widths), True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pass": None}

    def _note_widths(self, layers: dict[str, Layer]) -> None:
        self._widths = {name: layer.weight.shape[0] for name, layer in layers.items()}


def _full_precision(device: str) -> AbstractContextManager[Any]:
    # Entering autocast is slow enough to show in a small model's step.
    active = torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if active else nullcontext()
