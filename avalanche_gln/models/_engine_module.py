"""Making a growing model behave as a PyTorch module."""

import copy
import dataclasses
import json
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from avalanche_gln._common.turns import reads, writes
from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.devices import CPU, is_present
from avalanche_gln.models._data.inputs import as_samples
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._online import OnlineClassifier
from avalanche_gln.models._runtime.engine import Engine
from avalanche_gln.models._runtime.settings import Settings
from avalanche_gln.models._runtime.sharding import Sharded, Unsharded


class EngineModule(OnlineClassifier):
    """Lets ``state_dict``, ``load_state_dict``, ``to``, pickle and deepcopy reach an `Engine`.

    What the engine learns cannot live in parameters or buffers, whose shapes are fixed.
    """

    _settings: Settings

    def __init__(self, features: nn.Module | None) -> None:
        super().__init__(features)
        self._device, self._shards = torch.device("cpu"), Unsharded()
        self._engine: Engine | None = None  # Until the first sample shows the widths.

    def _read(self, x: ArrayLike, context: ArrayLike | None) -> list[Array]:
        return as_samples(x, context, self.features, self._engine.widths if self._engine else None)

    def _identity(self) -> State:
        """The state of a network that has learned nothing."""
        structure = json.dumps(self._settings.structure()).encode()
        return {
            "structure": np.frombuffer(structure, np.uint8).copy(),
            "seed": np.array(self._settings.seed, np.int64),
        }

    def _state(self) -> State:
        return self._identity() | (self._engine.state() if self._engine else {})

    def _restore(self, state: State, features: nn.Module | None = None, **changes: Any) -> None:
        """Replace all that was learned, or raise and change nothing.

        ``features`` is the backbone that goes with ``state``, if that is not yet our own.
        ``changes`` are settings to replace along with it.
        """
        try:
            theirs = json.loads(take(state, "structure", np.uint8, None).tobytes())
        except json.JSONDecodeError:
            theirs = {}
        for name, ours in self._settings.structure().items():
            require(theirs.get(name) == ours, f"it has {name} {theirs.get(name)!r}, not {ours!r}")
        seed = int(take(state, "seed", np.int64))
        settings = dataclasses.replace(self._settings, seed=seed, **changes)
        engine = None
        if len(state) > 2:
            widths = take(state, "widths", np.int64, None).tolist()
            require(len(widths) in (1, 2) and min(widths) > 0, "its widths are damaged")
            features = self.features if features is None else features
            engine = Engine(settings, widths, features, self._device, self._shards)
            engine.restore(state)
        self._settings, self._engine = settings, engine

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + k: torch.from_numpy(v) for k, v in self._state().items()})

    @writes
    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, metadata: Any, strict: bool, missing: list[str], *_: Any
    ) -> None:
        if f"{prefix}structure" not in state_dict:
            missing.append(f"{prefix}structure")
            return
        own = {k[len(prefix) :]: v for k, v in state_dict.items() if k.startswith(prefix)}
        backbone = {k.partition(".")[2]: own.pop(k) for k in list(own) if k.startswith("features.")}
        require(self.features is not None or not backbone, "it has features")
        # PyTorch loads submodules after this call, but prototypes have to pass through them now.
        features = copy.deepcopy(self.features)
        if features is not None:
            try:
                features.load_state_dict(backbone)
            except RuntimeError as error:
                require(False, f"its features differ ({error})")
        self._restore({name: value.detach().cpu().numpy() for name, value in own.items()}, features)

    @writes
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        before, self._device = self._device, fn(torch.empty(0, device=self._device)).device
        if self._settings.home(self._device) != self._settings.home(before):
            try:
                self._restore(self._state())
            except BaseException:
                self._device = before
                raise
        return self

    @reads
    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._shards, Sharded):
            raise TypeError("A distributed network cannot be copied: use save or state_dict.")
        state = super().__getstate__() | {"_core": self._state()}
        return {name: value for name, value in state.items() if name not in ("_engine", "_shards")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = {name: value for name, value in state.items() if name not in ("_core", "_team")}
        super().__setstate__(own | {"_shards": Unsharded()})
        # The map_location of torch.load moves tensors, such as a backbone's, but not a device.
        backbone = next(self.parameters(), None)
        if (backbone is not None and backbone.is_cpu) or not is_present(self._device):
            self._device = CPU
        self._restore(state["_core"])
