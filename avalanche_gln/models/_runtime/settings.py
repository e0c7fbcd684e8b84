"""A network's hyperparameters: checking them, and writing them down as plain data."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from avalanche_gln._common.checks import one_of, real_number, whole_number
from avalanche_gln._common.sizes import parse_bytes
from avalanche_gln.models._backends.choice import BACKENDS, ON_DEVICE
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.devices import CPU
from avalanche_gln.models._data.inputs import as_rows
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._learners.families import FAMILIES, Family, family_of
from avalanche_gln.models._runtime.standardize import Statistics

_MOST_LAYERS, _MOST_NEURONS, _MOST_LOCAL_NEURONS = 100, 2**18, 1024


@dataclass(frozen=True)
class Settings:
    """The arguments of `GatedLinearNetwork`, checked and with defaults filled in."""

    gating: Gating
    n_classes: int | None
    layers: tuple[int, ...]
    lr: float
    standardize: str
    #: For the offline modes: those of the input, then of a separate context if there is one.
    statistics: tuple[Statistics, ...]
    saturation: str
    seed: int
    max_memory: int | None
    backend: str
    scale: float | str | None = None

    @property
    def family(self) -> Family:
        """The learner and the defaults that go with the gating."""
        return family_of(self.gating)

    @property
    def kind(self) -> str:
        """The gating's name in a configuration."""
        return next((n for n, f in FAMILIES.items() if type(self.gating) is f.gating), "custom")

    def home(self, device: torch.device) -> torch.device:
        """Where the gates and weights are, when the network is on ``device``."""
        return device if self.backend in ON_DEVICE and not self.family.shared else CPU

    def structure(self) -> dict[str, Any]:
        """What two networks must share for the state of one to mean the same in the other."""
        return {
            "gating": self.kind,
            "prototypes from data": self.gating._examples() is not None,
            "standardize": self.standardize,
            # The adaptive learner checks its own, since release 0.1 had another default.
        } | ({} if self.family.shared else {"layers": list(self.layers), "scale": self.scale})

    def to_config(self) -> dict[str, Any]:
        """Numbers, strings, lists, dictionaries and tensors only."""
        config = _fields(self)
        gating = (
            {"name": type(self.gating).__name__} if self.kind == "custom" else _fields(self.gating)
        )
        config["gating"] = {"kind": self.kind, **gating}
        config["layers"] = list(self.layers)
        config["statistics"] = [
            {name: torch.from_numpy(value) for name, value in dataclasses.asdict(own).items()}
            for own in self.statistics
        ]
        return config


def checked_layers(gating: Gating, layers: Sequence[int]) -> tuple[int, ...]:
    """The layers' sizes, if they suit the gating."""
    family = family_of(gating)
    if isinstance(layers, str) or not hasattr(layers, "__len__") or len(layers) == 0:
        raise ValueError(f"layers must be sizes such as {family.layers}, not {layers!r}.")
    layers = tuple(whole_number("Each size in layers", size, 1) for size in layers)
    most = _MOST_LOCAL_NEURONS if family.shared else _MOST_NEURONS
    if len(layers) > _MOST_LAYERS or sum(layers) > most:
        raise ValueError(
            f"layers may have at most {most:,} neurons in {_MOST_LAYERS} layers, but has "
            f"{sum(layers):,} in {len(layers)}."
        )
    if family.shared and layers[1:] != (1,):
        raise ValueError(f"With {gating!r}, layers must be (neurons, 1), not {layers}.")
    if layers[-1] != 1:
        raise ValueError(f"layers must end in 1, each class's output neuron, not {layers}.")
    return layers


def checked_scale(gating: Gating, scale: float | str | None) -> float | str | None:
    """The scale, or None for a learner to which the data's units make no difference."""
    if scale is not None and not (isinstance(scale, str) and scale == "auto"):
        scale = real_number("scale, unless 'auto',", scale, 1e6)
    return None if family_of(gating).shared else scale


def checked_backend(gating: Gating, backend: str) -> str:
    """The backend's name, if it suits the gating."""
    if one_of("backend", backend, BACKENDS) == "triton" and family_of(gating).shared:
        raise ValueError(
            f"backend='triton' has no kernels for {type(gating).__name__}, which runs on the CPU. "
            "Use backend='auto': features still run on the device."
        )
    return backend


def checked_limit(gating: Gating, size: int | str | None) -> int | None:
    """``max_memory`` in bytes, or the gating's default."""
    return family_of(gating).budget if size is None else parse_bytes("max_memory", size)


def arguments_from(config: Mapping[str, Any], gating: Gating | None) -> dict[str, Any]:
    """The inverse of `Settings.to_config`, as arguments for `GatedLinearNetwork`."""
    arguments, described = dict(config), dict(config["gating"])
    kind = described.pop("kind")
    if gating is None and kind == "custom":
        name = described["name"]
        raise ValueError(f"This network has a gating of your own: pass gating={name}(...).")
    arguments["gating"] = FAMILIES[kind].gating(**described) if gating is None else gating
    measured = [
        Statistics(entry["mean"].cpu().numpy(), entry["variance"].cpu().numpy())
        for entry in arguments.pop("statistics")
    ]
    return arguments | {"statistics_from": tuple(measured) or None}


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def measure(mode: str, samples: Any, features: nn.Module | None) -> tuple[Statistics, ...]:
    """The statistics that ``statistics_from`` stands for."""
    if (samples is None) == (mode in ("offline", "global")):
        raise ValueError(
            "standardize='offline' and 'global' need statistics_from, samples of the data, and the "
            f"other modes take none; got standardize={mode!r} with{'out' * (samples is None)} it."
        )
    if samples is None:
        return ()
    sources = samples if isinstance(samples, tuple) else (samples,)
    if len(sources) not in (1, 2):
        raise ValueError("statistics_from must be samples of x, or a pair (x, context).")
    measured = []
    for source, extractor in zip(sources, (features, None), strict=False):
        if not isinstance(source, Statistics):
            rows = as_rows("statistics_from", source, extractor)
            if len(rows) == 0:
                raise ValueError("statistics_from holds no samples.")
            source = Statistics.of(rows, per_feature=mode == "offline")
        measured.append(source)
    return tuple(measured)


def fingerprint(config: Any) -> list[Array]:
    """A configuration as arrays that are equal only for equal configurations."""
    if isinstance(config, dict | list):
        values = config.values() if isinstance(config, dict) else config
        return [array for value in values for array in fingerprint(value)]
    if isinstance(config, Tensor):
        return [config.cpu().float().numpy()]
    return [np.frombuffer(repr(config).encode(), np.uint8)]
