"""A benchmark from whatever lies at a path."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from avalanche_gln.streams._benchmark import Benchmark, Scenario
from avalanche_gln.streams._embedding import Features
from avalanche_gln.streams._folder import from_folder
from avalanche_gln.streams._npz import from_npz
from avalanche_gln.streams._table import from_table


def from_path(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    test: str | os.PathLike[str] | None = None,
    n_experiences: int | None = None,
    features: Features | None = None,
    seed: int | None = None,
    experience: str | None = None,
    scenario: Scenario | None = None,
    validation: float = 0.0,
    test_share: float = 0.2,
    device: str | torch.device = "cpu",
    progress: bool = True,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    text: Sequence[str] = (),
    standardize: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skip_rows: int = 0,
    image_size: int | None = None,
) -> Benchmark:
    """:func:`from_folder` for a folder, :func:`from_npz` for a ``.npz``, else :func:`from_table`.

    The arguments are theirs. One that is set, but does not apply to the data, is refused.
    """
    source = Path(path).expanduser()
    if not source.exists():
        raise FileNotFoundError(f"There is no file or folder {source}.")
    particular: dict[str, tuple[Any, Any]] = {  # Each with its default.
        "label": (label, None),
        "experience": (experience, None),
        "columns": (columns or None, None),
        "ignore": (ignore or (), ()),
        "categories": (categories or (), ()),
        "text": (text or (), ()),
        "standardize": (standardize, True),
        "separator": (separator, None),
        "decimal": (decimal, None),
        "encoding": (encoding or "utf-8", "utf-8"),
        "skip_rows": (skip_rows or 0, 0),
        "image_size": (image_size, None),
    }
    options = {name: value for name, (value, default) in particular.items() if value != default}
    build: Any
    if source.suffix.lower() == ".npz":
        build, kind, allowed = from_npz, "a .npz file", {"label", "experience"}
    elif source.is_dir() and source.suffix.lower() != ".parquet":
        build, kind, allowed = from_folder, "a folder of images", {"image_size"}
    else:
        build, kind, allowed = from_table, "a table", particular.keys() - {"image_size"}
    if unfit := [name for name in options if name not in allowed]:
        raise ValueError(f"{source} is read as {kind}, which takes no {' or '.join(unfit)}.")
    return build(
        source,
        test=test,
        n_experiences=n_experiences,
        features=features,
        seed=seed,
        scenario=scenario,
        validation=validation,
        test_share=test_share,
        device=device,
        progress=progress,
        **options,
    )
