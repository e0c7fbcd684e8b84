"""Making a growing model behave as a PyTorch module."""

import copy
import dataclasses
import json
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from avalanche_gln.models._arrays import State
from avalanche_gln.models._core import Core
from avalanche_gln.models._settings import Settings
from avalanche_gln.models._state import require, take
from avalanche_gln.models._team import Ranks, Solo


class CoreModule(nn.Module):
    """Lets ``state_dict``, ``load_state_dict``, ``to``, pickle and deepcopy reach a `Core`.

    What the core learns cannot live in parameters or buffers, whose shapes are fixed.
    """

    def __init__(self, settings: Settings, features: nn.Module | None) -> None:
        super().__init__()
        self.features = features
        self._settings, self._device, self._team = settings, torch.device("cpu"), Solo()
        self._core: Core | None = None  # Until the first sample shows the widths.

    def train(self, mode: bool = True) -> Self:
        """Set the mode, which changes nothing: `learn` trains, and calling the network does not."""
        super().train(mode)
        if self.features is not None:
            self.features.eval()
        return self

    def _state(self) -> State:
        structure = json.dumps(self._settings.structure()).encode()
        state: State = {
            "structure": np.frombuffer(structure, np.uint8).copy(),
            "seed": np.array(self._settings.seed, np.int64),
        }
        return state | (self._core.state() if self._core else {})

    def _restore(self, state: State, features: nn.Module | None = None) -> None:
        """Replace all that was learned, or raise and change nothing.

        ``features`` is the backbone that goes with ``state``, if that is not yet our own.
        """
        try:
            theirs = json.loads(take(state, "structure", np.uint8, None).tobytes())
        except json.JSONDecodeError:
            theirs = {}
        for name, ours in self._settings.structure().items():
            require(theirs.get(name) == ours, f"it has {name} {theirs.get(name)!r}, not {ours!r}")
        settings = dataclasses.replace(self._settings, seed=int(take(state, "seed", np.int64)))
        core = None
        if len(state) > 2:
            widths = take(state, "widths", np.int64, None).tolist()
            require(len(widths) in (1, 2) and min(widths) > 0, "its widths are damaged")
            features = self.features if features is None else features
            core = Core(settings, widths, features, self._device, self._team)
            core.restore(state)
        self._settings, self._core = settings, core

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + k: torch.from_numpy(v) for k, v in self._state().items()})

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

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        before, self._device = self._device, fn(torch.empty(0, device=self._device)).device
        if self._device != before:
            try:
                self._restore(self._state())
            except BaseException:
                self._device = before
                raise
        return self

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._team, Ranks):
            raise TypeError("A distributed network cannot be copied: use save or state_dict.")
        return super().__getstate__() | {"_core": self._state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_core": None})
        self._restore(state["_core"])
