"""A benchmark from the arrays of a ``.npz`` file."""

import os
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from avalanche_gln.streams._arrays import split_classes
from avalanche_gln.streams._benchmark import Benchmark, Scenario
from avalanche_gln.streams._embedding import Features
from avalanche_gln.streams._versions import file_version

_INPUTS = ("x", "features", "embeddings", "images", "data", "inputs", "arr_0")
_LABELS = ("y", "labels", "label", "targets", "target", "arr_1")
_TRAIN = ("{}_train", "train_{}", "{}")
_TEST = ("{}_test", "test_{}")


def from_npz(
    path: str | os.PathLike[str],
    test: str | os.PathLike[str] | None = None,
    n_experiences: int | None = None,
    features: Features | None = None,
    seed: int | None = None,
    *,
    label: str | None = None,
    experience: str | None = None,
    scenario: Scenario | None = None,
    validation: float = 0.0,
    test_share: float = 0.2,
    device: str | torch.device = "cpu",
    progress: bool = True,
) -> Benchmark:
    """:func:`split_classes` on the arrays of a file. Pickled arrays are never opened.

    Args:
        path: holds ``x`` and ``y``, or ``x_train``, ``y_train``, ``x_test`` and ``y_test``, in any
            letter case. ``train_x`` does too, as do features, embeddings, images, data or inputs
            for ``x``, and labels or targets for ``y``.
        test: another file, with the test data.
        label: the name of the labels' array, if it is not a usual one.
        experience: the name of an array that gives each sample's experience.
    """
    wanted: list[tuple[str, ...]] = [_INPUTS, _LABELS if label is None else (label,)]
    wanted += [] if experience is None else [(experience,)]
    file = Path(path).expanduser()
    train = _pick(file, wanted, _TRAIN)
    held = None
    if test is not None:
        held = _pick(Path(test).expanduser(), wanted, (*_TEST, "{}"))
    elif any("test" in name.lower().split("_") for name in _arrays(file)):
        held = _pick(file, wanted, _TEST)
    return split_classes(
        train[0],
        train[1],
        held,
        n_experiences,
        seed,
        features=features,
        experience=None if experience is None else train[2],
        scenario=scenario,
        validation=validation,
        test_share=test_share,
        device=device,
        progress=progress,
    )


def _pick(
    path: Path, wanted: list[tuple[str, ...]], patterns: tuple[str, ...]
) -> tuple[np.ndarray, ...]:
    arrays = _arrays(path)
    known = {name.lower(): name for name in arrays}
    found = []
    for stems in wanted:
        stems = tuple(stem.lower().removesuffix("_train").removeprefix("train_") for stem in stems)
        names = [p.format(stem) for p in patterns for stem in stems if p.format(stem) in known]
        if not names:
            usual = " or ".join(repr(pattern.format(stems[0])) for pattern in patterns)
            raise ValueError(f"{path} has no array {usual}. Its arrays are {list(arrays)}.")
        if (array := arrays[known[names[0]]]) is None:
            raise ValueError(
                f"The array {known[names[0]]!r} of {path} is pickled or damaged. A pickle can run "
                "any code, so save numbers or strings instead: array.astype(str)."
            )
        found.append(array)
    return tuple(found)


def _arrays(path: Path) -> dict[str, np.ndarray | None]:
    if not path.is_file():
        raise FileNotFoundError(f"The file {path} does not exist.")
    return _read(path, file_version(path))


@lru_cache(maxsize=2)
def _read(path: Path, version: tuple[int, ...]) -> dict[str, np.ndarray | None]:
    """Every array by name, with None for a pickled one, which matters only if it is needed."""
    arrays: dict[str, np.ndarray | None] = {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            for name in archive.files:
                try:
                    arrays[name] = archive[name]
                except ValueError:
                    arrays[name] = None
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, or is no .npz file: {error}") from error
    return arrays
