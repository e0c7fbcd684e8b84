"""The directional rule over a whole model."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.optim import Optimizer

from avalanche_gln._neurons.layers import Layer, LayerList, TrainableLayers
from avalanche_gln._neurons.precision import full_precision
from avalanche_gln.isyana._directional.directions import Directions
from avalanche_gln.isyana._directional.inputs import InputRecording, input_rows, input_width
from avalanche_gln.isyana._directional.steps import StepTurner, Turn
from avalanche_gln.isyana._rates import Batch, Rates
from avalanche_gln.isyana._rules import Rule

_NORMS = (_NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)


class DirectionalRates(Rates):
    """Slows each layer's steps along the directions in which old experiences' inputs lay."""

    def __init__(self, rule: Rule, layers: LayerList | None) -> None:
        self.rule, self._layers = rule, TrainableLayers(layers)
        self._directions: dict[str, Directions] = {}
        self._n_experiences = 0
        self._turner = StepTurner()
        self._pass: InputRecording | None = None
        # Both last from a pass until its step.
        self._found: tuple[dict[str, Layer], dict[str, nn.Module]] | None = None
        self._turns: dict[str, Turn] = {}

    @property
    def factors(self) -> dict[str, Tensor]:
        rule, layers = self.rule, self._directions.items()
        return {n: rule.a / (1 / rule.boost + d.strength(rule) * d.spectrum()) for n, d in layers}

    @property
    def capacity_used(self) -> dict[str, float]:
        unused = self.rule.a * self.rule.boost
        return {name: max(1 - float(f.mean()) / unused, 0) for name, f in self.factors.items()}

    @property
    def n_experiences(self) -> int:
        return self._n_experiences

    @property
    def has_begun(self) -> bool:
        return any(own.n_batches for own in self._directions.values())

    def check(self, model: nn.Module) -> None:
        self._layers.among(model)

    def watch(self, model: nn.Module) -> None:
        self._found = self._layers.among(model)
        self._pass = InputRecording(model, *self._found)

    def logits(self) -> Tensor | None:
        assert self._pass is not None
        return self._pass.last_output

    def close_pass(self) -> None:
        assert self._pass is not None
        self._pass.hooks.close()
        if not self._pass.calls:
            raise ValueError(
                "No trainable Linear or Conv2d layer of the model ran, with gradients, after "
                "watch(model)."
            )

    def observe(self, batch: Batch) -> None:
        assert self._pass is not None
        assert self._found is not None
        for name in self._pass.ran & self._directions.keys():
            self._directions[name].has_run = True
        for name, calls in self._pass.calls.items():
            layer, own = self._found[0][name], self._directions.get(name)
            with full_precision(layer.weight.device):
                rows, size = input_rows(layer, calls, own.n_batches if own else 0)
                if not 0 < size < math.inf:  # Such inputs have no direction.
                    continue
                if own is None or own.width != rows.shape[1]:
                    own = self._directions[name] = Directions(rows.shape[1])
                own.learn(rows[:-1], size, layer.weight, self.rule)
            change = partial(own.apply, size=size, rule=self.rule)
            self._turns[name] = Turn(layer, change, rows, calls)

    def before_step(self, model: nn.Module, optimizer: Optimizer | None) -> None:
        layers, modules = self._found or self._layers.among(model)
        turns = [
            self._turns.get(name) or self._turn_without_batch(own, layers[name])
            for name, own in self._directions.items()
            if own.inverse is not None and name in layers and own.width == input_width(layers[name])
        ]
        scaled = []
        if self._layers.are_found and (self._n_experiences or self.rule.a != 1):
            # A norm's scale multiplies inputs of mean square 1, so each experience adds 1 to its A.
            factor = self.rule.a / (1 + self.rule.b * self._n_experiences)
            norms = [module for module in modules.values() if isinstance(module, _NORMS)]
            learning = {p for norm in norms for p in norm.parameters() if p.requires_grad}
            scaled = [(parameter, factor) for parameter in learning]
        self._turner.before_step(turns, scaled, optimizer)

    def after_step(self) -> None:
        self._turner.after_step()
        self._found, self._turns = None, {}

    def end_experience(self) -> None:
        self._turns = {}
        if self.has_begun:
            for own in self._directions.values():
                own.freeze()
            self._n_experiences += 1

    def state_dict(self) -> dict[str, Any]:
        layers = {name: own.state_dict() for name, own in self._directions.items()}
        return {"rank": self.rule.rank, "n_experiences": self._n_experiences, "layers": layers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["rank"] != self.rule.rank:
            raise ValueError(
                f"The state has rank={state['rank']}, but this controller has {self.rule.rank}."
            )
        directions = {k: Directions.from_state_dict(v) for k, v in state["layers"].items()}
        self._n_experiences, self._directions, self._turns = state["n_experiences"], directions, {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pass": None, "_found": None, "_turns": {}}

    def _turn_without_batch(self, own: Directions, layer: Layer) -> Turn:
        """For a second step after one pass, or one that only momentum or a penalty drives."""
        kind = torch.promote_types(layer.weight.dtype, torch.float32)
        no_mean = layer.weight.new_zeros(1, own.width, dtype=kind)
        own.follow(no_mean)
        return Turn(layer, partial(own.apply, size=1.0, rule=self.rule), no_mean, [])
