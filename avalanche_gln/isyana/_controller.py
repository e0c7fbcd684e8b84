"""The controller that a training loop drives to give neurons, or directions, their own rates."""

from dataclasses import asdict
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from avalanche_gln._common.checks import one_of, seed_number, whole_number
from avalanche_gln._neurons.layers import HiddenLayers, LayerList
from avalanche_gln.isyana._batches import checked_targets, count_errors
from avalanche_gln.isyana._changes import ChangeDetector
from avalanche_gln.isyana._directional.rates import DirectionalRates
from avalanche_gln.isyana._memory import Memory
from avalanche_gln.isyana._per_neuron import NeuronRates
from avalanche_gln.isyana._rates import Batch, Rates
from avalanche_gln.isyana._rules import Rule

_STATE_VERSION = 2


class RateController:
    """Changes the optimizer's step, so that it disturbs old experiences less. It stores no samples.

    Args:
        rule: ``"directional"`` slows every layer's step along the directions in which old inputs
            lay, and is the most accurate. The other two multiply the step of each hidden neuron's
            incoming weights: ``"published"`` by ``a exp(c - b exp(-Σ TT ST))`` over all classes,
            and ``"protective"`` by ``a / (1 + b P)``, where ``P`` is the neuron's relative
            relevance to old, dissimilar classes.
        a: the overall scale. The paper's setting is SGD at 0.01 with ``a=100``.
        b: how strongly old experiences count. None is 1 for the published rule, 0.5 for the
            protective one and 2 for the directional one.
        c: the published rule's offset.
        similarity: whether to measure task similarity (TT) with an autoencoder. None is on for
            the published rule alone. The directional rule has none.
        layers: the layers to act on, as names or modules. None finds them.
        seed: for the autoencoder's initial weights. Torch's global generator is never used.
        boundaries: with ``"given"``, `end_experience` says where an experience ends. With
            ``"none"``, the controller ends one when the model's error rate rises.
        window: with ``boundaries="none"``, an experience also ends after so many batches.
        boost: the directional rule speeds up a direction that no input uses by this factor.
        rank: the directional rule keeps so many directions for a layer with more than four times
            as many inputs.

    >>> import torch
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
        boundaries: str = "given",
        window: int = 1000,
        boost: float = 10.0,
        rank: int = 256,
    ) -> None:
        checked, seed = Rule.checked(rule, a, b, c, similarity, boost, rank), seed_number(seed)
        self._rates: Rates = (
            DirectionalRates(checked, layers)
            if rule == "directional"
            else NeuronRates(Memory(checked, seed), HiddenLayers(layers), {})
        )
        self._boundaries = one_of("boundaries", boundaries, ("given", "none"))
        self._window = whole_number("window", window, 1)
        self._detector = ChangeDetector()

    @property
    def config(self) -> dict[str, Any]:
        """The arguments but ``layers`` and ``seed``, with the rule's defaults filled in."""
        values = asdict(self._rates.rule)
        own = {"boundaries": self._boundaries, "window": self._window}
        return {"rule": values.pop("name"), **values, **own}

    @property
    def boundaries(self) -> str:
        """``"given"`` or ``"none"``."""
        return self._boundaries

    @property
    def factors(self) -> dict[str, Tensor]:
        """Each layer's factors; empty before the first batch.

        The directional rule has one for each principal direction of the old inputs, the most used
        first, before the current inputs' own damping. The others have one for each hidden neuron.
        Between experiences those are the last step's, except that the protective rule without
        similarity already knows the next experience's.
        """
        return self._rates.factors

    @property
    def capacity_used(self) -> dict[str, float]:
        """For each layer, the share of its mean factor that old experiences have taken, 0 to 1.

        It is empty for the published rule, which slows nothing.
        """
        return self._rates.capacity_used

    @property
    def relevance(self) -> dict[str, Tensor]:
        """ST of each layer to the current classes, in order of label: ``[neurons, classes]``.

        It is empty for the directional rule.
        """
        return self._rates.relevance

    @property
    def task_similarity(self) -> Tensor | None:
        """``[experiences, experiences]``: the mean TT of each row to each earlier experience.

        The diagonal is 1 and the rest NaN. None when similarity is off.
        """
        return self._rates.task_similarity

    @property
    def n_experiences(self) -> int:
        """The number of experiences that have ended."""
        return self._rates.n_experiences

    def check(self, model: nn.Module) -> None:
        """Raise a ValueError if ``model`` lacks a listed layer, or any trainable one."""
        self._rates.check(model)

    def watch(self, model: nn.Module) -> None:
        """Record the next forward pass. Its hooks go when ``model`` returns, or at ``observe``."""
        self.release()
        self._rates.watch(model)

    def release(self) -> None:
        """Abandon the watched pass, if there is one, and remove its hooks."""
        self._rates.release()

    def observe(
        self,
        x: Tensor,
        y: Tensor,
        logits: Tensor | None = None,
        *,
        tasks: Tensor | None = None,
        current: Tensor | None = None,
    ) -> None:
        """Learn from the watched pass. Given boundaries, the directional rule reads no argument.

        Args:
            x: ``[batch, ...]``, the model's input. Only task similarity reads it.
            y: ``[batch]`` labels, or one-hot, multi-hot or soft targets ``[batch, classes]``.
            logits: ``[batch, classes]``. None takes the output of the model's last layer.
            tasks: ``[batch]`` task labels, for models that run once per task in the batch.
            current: ``[batch]`` booleans, false for samples replayed from earlier experiences.
        """
        rates = self._rates
        if not rates.is_watching:
            raise RuntimeError("Call watch(model) before the forward pass that observe() follows.")
        try:
            rates.close_pass()
            logits = rates.logits() if logits is None else logits
            if self._boundaries == "none":
                self._look_for_change(*checked_targets(y, logits))
            rates.observe(Batch(x, y, logits, tasks, current))
        finally:
            rates.release()

    def before_step(self, model: nn.Module, optimizer: Optimizer | None = None) -> None:
        """Call just before the step. Naming the optimizer saves time if it is plain SGD."""
        self._rates.before_step(model, optimizer)

    def after_step(self) -> None:
        """Change the step taken since ``before_step``. Does nothing if there was no such call."""
        self._rates.after_step()

    def end_experience(self) -> None:
        """Make the current experience an old one. Does nothing if no batch was observed."""
        self.release()
        self._rates.end_experience()
        self._detector = ChangeDetector()

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that was learned, which ``torch.load(weights_only=True)`` accepts."""
        own = {"version": _STATE_VERSION, "detector": asdict(self._detector)}
        return own | self._identity() | self._rates.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state of a controller with the same ``rule``, ``similarity`` and ``rank``."""
        try:
            if state["version"] not in range(1, _STATE_VERSION + 1):
                raise ValueError(
                    f"The state has version={state['version']!r}, but this release reads up to "
                    f"{_STATE_VERSION}."
                )
            for key, value in self._identity().items():
                if state[key] != value:
                    raise ValueError(
                        f"The state has {key}={state[key]!r}, but this controller has {value!r}."
                    )
            detector = ChangeDetector(**state["detector"] if state["version"] > 1 else {})
            self._rates.load_state_dict(state)
        except (KeyError, TypeError) as error:
            raise ValueError(f"This is not a RateController's state: {error!r}.") from error
        self.release()
        self._detector = detector

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_memory" in state:  # From release 0.1.
            rates = NeuronRates(state["_memory"], state["_layers"], state["_widths"])
            state = vars(RateController()) | {"_rates": rates}
        vars(self).update(state)

    def _identity(self) -> dict[str, Any]:
        return {"rule": self._rates.rule.name, "similarity": self._rates.rule.similarity}

    def _look_for_change(self, y: Tensor, logits: Tensor) -> None:
        changed = self._detector.has_changed(count_errors(y, logits), len(y))
        if changed or self._detector.n_batches > self._window:
            self._rates.end_experience()
            self._detector = ChangeDetector(n_batches=1)
