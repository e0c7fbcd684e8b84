"""What a backbone can be given. Each sample has a key that depends on its content alone."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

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
    """Image files, known by their bytes and not by their names."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def keys(self) -> list[bytes]:
        return [_file_key(path, file_version(path)) for path in self._paths]

    def length(self, index: int) -> int:
        return 0

    def read(self, indices: Sequence[int]) -> list[Image.Image]:
        return [open_image(self._paths[index]).convert("RGB") for index in indices]


class Arrays:
    """Samples of one shape: float32, int64 token ids, or uint8 pixels that stand for 0..1."""

    def __init__(self, rows: Sequence[np.ndarray] | np.ndarray) -> None:
        self._rows = rows

    def keys(self) -> list[bytes]:
        return [_key(f"{row.dtype}{row.shape}".encode(), row.tobytes()) for row in self._rows]

    def length(self, index: int) -> int:
        return 0

    def read(self, indices: Sequence[int]) -> Tensor:
        batch = torch.from_numpy(np.stack([self._rows[index] for index in indices]))
        return batch / 255 if batch.dtype == torch.uint8 else batch


def open_image(path: Path) -> Image.Image:
    """The image as a viewer shows it: upright, 8 bits deep, on white where it is transparent."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image: {error}") from error
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip at 255.
        return Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError(f"{path} has 32-bit pixels, whose range is unknown. Use 8 or 16 bits.")
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def file_version(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does, so that a process need read it only once."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=2**19)
def _file_key(path: Path, version: tuple[int, ...]) -> bytes:
    return _key(b"image file", path.read_bytes())


def _key(kind: bytes, content: bytes) -> bytes:
    return hashlib.sha256(kind + b"\0" + content).digest()[:KEY_BYTES]
