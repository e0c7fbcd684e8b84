"""A benchmark from a folder of images by class."""

import math
import os
from pathlib import Path

import torch
from torch import nn

from avalanche_gln._common.checks import whole_number
from avalanche_gln.streams._benchmark import Benchmark, Scenario
from avalanche_gln.streams._embedding import Features, ImageFiles, embed, open_backbone
from avalanche_gln.streams._images import common_shape, load_pixels
from avalanche_gln.streams._split import Splitter

_KINDS = ("avif", "bmp", "gif", "jfif", "jpeg", "jpg", "pgm", "png", "ppm", "tif", "tiff", "webp")
_SUFFIXES = tuple(f".{kind}" for kind in _KINDS)
_TEST_NAMES = ("test", "val", "valid", "validation")
_MAX_SIDE = 2048


def from_folder(
    folder: str | os.PathLike[str],
    test: str | os.PathLike[str] | None = None,
    n_experiences: int | None = None,
    features: Features | None = None,
    seed: int | None = None,
    *,
    scenario: Scenario | None = None,
    validation: float = 0.0,
    test_share: float = 0.2,
    device: str | torch.device = "cpu",
    progress: bool = True,
    image_size: int | None = None,
) -> Benchmark:
    """Split images into experiences by class. Other arguments are those of :func:`from_table`.

    Args:
        folder: holds one folder of images for each class, or ``train`` and ``test`` folders that
            do. Hidden files, and files that are no images, are passed over.
        test: a folder of test images by class.
        features: a backbone. The name or folder of a timm or transformers model brings its own
            preprocessing, and a module gets the pixels. Without one, samples are the pixels:
            ``[1 or 3, height, width]`` in 0..1, and 4 GiB at most at one byte each.
        image_size: pixels are scaled and cropped to a central square of this side. By default
            images keep their size if all have the same, and otherwise become 64 by 64.
    """
    splitter = Splitter(n_experiences, seed, scenario, validation, test_share)
    named = features is not None and not isinstance(features, nn.Module)
    if image_size is not None:
        # Without a backbone, the limit on all the pixels together applies.
        most = math.inf if features is None else _MAX_SIDE
        image_size = whole_number("image_size", image_size, 1, most)
    if image_size is not None and named:
        raise ValueError(f"Leave out image_size: the backbone {features} sets the size itself.")
    parts = [_labelled_images(root) for root in _roots(folder, test)]
    split = splitter.split([list(part.values()) for part in parts])
    paths = [path for part in parts for path in part]
    if features is None:
        return split.serve(load_pixels(paths, common_shape(paths, image_size)), "pixels")
    shape = None if named else common_shape(paths, image_size)
    backbone = open_backbone(features, "images", device)
    vectors, size = embed(backbone, ImageFiles(paths, shape), progress)
    return split.serve(vectors, "embeddings", size)


def _roots(folder: str | os.PathLike[str], test: str | os.PathLike[str] | None) -> list[Path]:
    """The folder of training classes, and that of test classes if there is one."""
    roots = [Path(path).expanduser() for path in (folder, test) if path is not None]
    for root in roots:
        if not root.is_dir():
            raise FileNotFoundError(f"{root} is not a folder.")
    inside = {path.name.lower(): path for path in _subfolders(roots[0])}
    tests = [inside[name] for name in _TEST_NAMES if name in inside]
    # "train" may well be a class, beside "bus" and "car".
    others = (path for name, path in inside.items() if name != "train")
    if "train" in inside and (tests or not any(map(_images, others))):
        return [inside["train"], *(roots[1:] or tests[:1])]
    return roots


def _labelled_images(root: Path) -> dict[Path, str]:
    found = {path: folder.name for folder in _subfolders(root) for path in _images(folder)}
    if not found:
        raise ValueError(
            f"{root} has no images by class. It needs a folder for each class, such as "
            f"{root / 'cat' / '1.jpg'}, with files that end in {', '.join(_SUFFIXES)}."
        )
    return found


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.is_dir())


def _images(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = (n for n in sorted(files) if n.lower().endswith(_SUFFIXES) and n[0] != ".")
        found += map(Path(parent).joinpath, names)
    return found
