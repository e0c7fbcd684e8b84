"""A backbone: a frozen model that is named or handed over, and loaded only when it must run."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol
from weakref import WeakKeyDictionary

import torch
from torch import nn

from avalanche_gln.streams._embedding.encoders import Encoder, SentenceEncoder, encoders_for
from avalanche_gln.streams._embedding.hub import folder_fingerprint, model_folder
from avalanche_gln.streams._embedding.modules import module_fingerprint

Features = str | os.PathLike[str] | nn.Module
Content = Literal["text", "images"]

# Running a module may change its attributes, such as a counter, and it is still the same module.
# This holds its fingerprints after and before its last run.
_LAST_RUN: WeakKeyDictionary[nn.Module, tuple[str, str]] = WeakKeyDictionary()


class Backbone(Protocol):
    """A model that may never have to be loaded.

    Attributes:
        name: what the progress bar calls it.
        fingerprint: a digest of its weights and preprocessing.
        device: where it runs.
    """

    name: str
    fingerprint: str
    device: torch.device

    def running(self) -> AbstractContextManager[Encoder]:
        """The model, on its device and in evaluation mode."""


def open_backbone(features: Features, content: Content, device: str | torch.device) -> Backbone:
    """The backbone for ``features``. A named one must be able to read ``content``."""
    if isinstance(features, nn.Module):
        return _Given(features, _usable(device))
    if not isinstance(features, str | os.PathLike) or not os.fspath(features):
        raise ValueError(
            f"features must be a model's name or folder, or a torch.nn.Module, not {features!r}."
        )
    return _Named(os.fspath(features), content, _usable(device))


class _Named:
    def __init__(self, name: str, content: Content, device: torch.device) -> None:
        self.name = name
        self.device = device
        self._folder = model_folder(name)
        encoders = encoders_for(self._folder)
        if content not in encoders:
            reads = " and ".join(encoders) or "neither text nor images"
            raise ValueError(f"The backbone {name} reads {reads}, but the data holds {content}.")
        self._loader = encoders[content]
        self.fingerprint = folder_fingerprint(self._folder)

    def running(self) -> AbstractContextManager[Encoder]:
        return nullcontext(_load(self._loader, self._folder, self.device, self.fingerprint))


class _Given:
    def __init__(self, module: nn.Module, device: torch.device) -> None:
        self.name = type(module).__name__
        self.device = device
        self._module = module
        now = module_fingerprint(module)
        after, before = _LAST_RUN.get(module, (now, now))
        self.fingerprint = before if now == after else now

    @contextmanager
    def running(self) -> Iterator[Encoder]:
        module = self._module
        modes = {layer: layer.training for layer in module.modules()}
        home = next((t.device for t in (*module.parameters(), *module.buffers())), self.device)
        sentences = any(kind.__name__ == "SentenceTransformer" for kind in type(module).__mro__)
        try:
            module.to(self.device).eval()
            yield (SentenceEncoder if sentences else Encoder)(module, self.device)
        finally:
            module.to(home)
            for layer, mode in modes.items():
                layer.training = mode
            _LAST_RUN[module] = module_fingerprint(module), self.fingerprint


@lru_cache(maxsize=1)
def _load(loader: Any, folder: Path, device: torch.device, fingerprint: str) -> Encoder:
    return loader(folder, device)


def _usable(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ValueError(f"The device {device!r} cannot be used: {error}") from error
