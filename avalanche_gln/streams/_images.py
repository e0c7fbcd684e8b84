"""Reading image files as pixels."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from avalanche_gln.streams._versions import file_version

MAX_PIXEL_BYTES = 4 * 2**30
_MIXED_SIDE = 64
_GREY = ("1", "L", "LA", "I;16", "I;16L", "I;16B")

Shape = tuple[int, int, int]


def open_image(path: Path) -> Image.Image:
    """The RGB image that a viewer shows: upright, and on white where it is transparent."""
    with _opened(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip at 255.
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError(f"{path} has 32-bit pixels, whose range is unknown. Use 8 or 16 bits.")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def common_shape(paths: Sequence[Path], side: int | None) -> Shape:
    """Channels, height and width that suit all the images, from their headers alone."""
    shapes = {_shape(path, file_version(path)) for path in paths}
    channels = max(shape[0] for shape in shapes)
    sizes = {shape[1:] for shape in shapes}
    if side is None and len(sizes) == 1:
        return (channels, *sizes.pop())
    return channels, side or _MIXED_SIDE, side or _MIXED_SIDE


def read_pixels(path: Path, shape: Shape) -> np.ndarray:
    """The image as uint8 of ``shape``, scaled and cropped about its centre if need be."""
    channels, height, width = shape
    image = open_image(path).convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height))
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def load_pixels(paths: Sequence[Path], shape: Shape) -> np.ndarray:
    """All the images as uint8 ``[len(paths), *shape]``."""
    if (size := len(paths) * math.prod(shape)) > MAX_PIXEL_BYTES:
        raise ValueError(
            f"{len(paths):,} images of shape {list(shape)} take {size / 2**30:,.1f} GiB, and the "
            f"limit is {MAX_PIXEL_BYTES // 2**30} GiB. Set features, or a smaller image_size."
        )
    return _load(tuple((path, file_version(path)) for path in paths), shape)


@lru_cache(maxsize=1)
def _load(files: tuple[tuple[Path, tuple[int, ...]], ...], shape: Shape) -> np.ndarray:
    pixels = np.empty((len(files), *shape), np.uint8)
    for row, (path, _) in enumerate(files):
        pixels[row] = read_pixels(path, shape)
    return pixels


@lru_cache(maxsize=2**19)
def _shape(path: Path, version: tuple[int, ...]) -> Shape:
    with _opened(path) as image:
        width, height = image.size
        # Pillow already reports a TIFF's size as it is once upright.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4:
            width, height = height, width
        return 1 if image.mode in _GREY else 3, height, width


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image: {error}") from error
