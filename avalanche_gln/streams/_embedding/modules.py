"""Telling the user's own modules apart, so that a changed one never gets old embeddings."""

import hashlib
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_BOOKKEEPING = frozenset(vars(nn.Module()))
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def module_fingerprint(module: nn.Module) -> str:
    """A digest of the weights, and of every layer's attributes and source code."""
    digest = hashlib.sha256()
    layers = dict(module.named_modules(remove_duplicate=False))
    classes = dict.fromkeys(type(layer) for layer in layers.values())
    parts: list[Any] = [*module.state_dict().items(), *module.named_buffers(), *classes]
    for name, layer in layers.items():
        attributes = {key: value for key, value in vars(layer).items() if key not in _BOOKKEEPING}
        parts += [name, type(layer).__qualname__, attributes, getattr(layer, "code", None)]
    for piece in _describe(parts):
        digest.update(piece.encode() if isinstance(piece, str) else piece.data)
        digest.update(b"\0")
    return digest.hexdigest()[:32]


def _describe(value: Any) -> Iterator[str | np.ndarray]:
    if isinstance(value, Tensor):
        plain = value.dequantize() if value.is_quantized else value.detach().to_dense()
        yield f"{value.dtype}{value.shape}"
        yield plain.cpu().contiguous().view(-1).view(torch.uint8).numpy()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{value.tobytes().hex()}"
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe(item)
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif inspect.isclass(value):
        for base in value.__mro__:
            if not base.__module__.startswith(("torch.", "builtins")):
                yield from _describe([f for f in vars(base).values() if inspect.isfunction(f)])
    elif inspect.isfunction(value):
        # Code typed at a prompt has no source, but it has constants and names.
        code = value.__code__
        text = _ADDRESS.sub("", repr((code.co_code, code.co_consts, code.co_names)))
        with suppress(OSError):
            text = inspect.getsource(value)
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        yield text + repr([item for item in captured if isinstance(item, int | float | str)])
    else:
        yield _ADDRESS.sub("", repr(value))
