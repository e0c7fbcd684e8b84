"""What a backbone can be given. Each sample has a key that depends on its content alone."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from avalanche_gln.streams._images import Shape, open_image, read_pixels
from avalanche_gln.streams._versions import file_version

KEY_BYTES = 16


class Inputs(Protocol):
    """Samples that are read only if they have to be embedded."""

    def keys(self) -> list[bytes]:
        """One key for each sample."""

    def length(self, index: int) -> int:
        """Samples of like length are batched together, which saves padding."""

    def read(self, indices: Sequence[int]) -> Any:
        """A batch: a list of strings, a list of RGB images, or a tensor."""


class Texts:
    """Strings."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def keys(self) -> list[bytes]:
        return [_key(b"text", text.encode(errors="surrogatepass")) for text in self._texts]

    def length(self, index: int) -> int:
        return len(self._texts[index])

    def read(self, indices: Sequence[int]) -> list[str]:
        return [self._texts[index] for index in indices]


class ImageFiles:
    """Image files, known by their bytes. With a ``shape``, a batch is a tensor in 0..1."""

    def __init__(self, paths: Sequence[Path], shape: Shape | None = None) -> None:
        self._paths = paths
        self._shape = shape

    def keys(self) -> list[bytes]:
        keys = [_file_key(path, file_version(path)) for path in self._paths]
        return keys if self._shape is None else [_key(f"{self._shape}".encode(), k) for k in keys]

    def length(self, index: int) -> int:
        return 0

    def read(self, indices: Sequence[int]) -> list[Image.Image] | Tensor:
        if self._shape is None:
            return [open_image(self._paths[index]) for index in indices]
        pixels = [read_pixels(self._paths[index], self._shape) for index in indices]
        return torch.from_numpy(np.stack(pixels)) / 255


class Arrays:
    """Samples of one shape, for a module. Uint8 stands for pixels in 0..1."""

    def __init__(self, rows: Sequence[np.ndarray] | np.ndarray, token_ids: bool = False) -> None:
        self._rows = rows
        self._token_ids = token_ids

    def keys(self) -> list[bytes]:
        return [_array_key(self._row(index)) for index in range(len(self._rows))]

    def length(self, index: int) -> int:
        return 0

    def read(self, indices: Sequence[int]) -> Tensor:
        return torch.from_numpy(np.stack([self._row(index) for index in indices]))

    def _row(self, index: int) -> np.ndarray:
        row = self._rows[index]
        if not self._token_ids:
            return row / np.float32(255) if row.dtype == np.uint8 else row
        if (row != np.floor(row)).any():
            raise ValueError("The backbone takes token ids, but some samples hold fractions.")
        return row.astype(np.int64)


class Pixels:
    """Grey or colour arrays from 0 to ``brightest``, as images for a model's own preprocessing."""

    def __init__(self, rows: Sequence[np.ndarray] | np.ndarray, brightest: int) -> None:
        self._rows = rows
        self._brightest = brightest

    def keys(self) -> list[bytes]:
        return [_array_key(self._row(index)) for index in range(len(self._rows))]

    def length(self, index: int) -> int:
        return 0

    def read(self, indices: Sequence[int]) -> list[Image.Image]:
        return [Image.fromarray(self._row(index)).convert("RGB") for index in indices]

    def _row(self, index: int) -> np.ndarray:
        """Uint8 ``[height, width]`` or ``[height, width, 3]``."""
        row = self._rows[index]
        if row.ndim == 3 and len(row) in (1, 3):
            row = row.transpose(1, 2, 0)
        if row.ndim < 2 or row.shape[2:] not in ((), (1,), (3,)):
            raise ValueError(
                "A named backbone reads text, or images of 1 or 3 channels, but the samples are "
                f"shaped {list(row.shape)}. Give a module for such data."
            )
        if row.dtype != np.uint8:
            pixels = np.rint(row * (255 / self._brightest))
            if not 0 <= pixels.min() <= pixels.max() <= 255:
                raise ValueError(
                    "A named backbone normalises images itself, so it needs pixels in 0..1 or "
                    f"0..255, but a sample spans {row.min():.3g} to {row.max():.3g}."
                )
            row = pixels.astype(np.uint8)
        return row[..., 0] if row.shape[2:] == (1,) else row


def _array_key(row: np.ndarray) -> bytes:
    return _key(f"{row.dtype.str}{row.shape}".encode(), row.tobytes())


@lru_cache(maxsize=2**19)
def _file_key(path: Path, version: tuple[int, ...]) -> bytes:
    return _key(b"image file", path.read_bytes())


def _key(kind: bytes, content: bytes) -> bytes:
    return hashlib.sha256(kind + b"\0" + content).digest()[:KEY_BYTES]
