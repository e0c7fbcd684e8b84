"""Finding data sets on disk."""

import os
from pathlib import Path

from avalanche.benchmarks.datasets import default_dataset_location

Root = str | os.PathLike[str] | None


def data_root(root: Root, name: str) -> Path:
    """``root``, else ``$AVALANCHE_GLN_DATA``, else the folder where Avalanche keeps ``name``."""
    chosen = root or os.environ.get("AVALANCHE_GLN_DATA") or default_dataset_location(name)
    return Path(chosen).expanduser()


def missing_data(title: str, files: str, folder: Path) -> FileNotFoundError:
    """The error for a data set whose ``files`` should be in ``folder``."""
    return FileNotFoundError(
        f"{title} was not found. Put {files} in {folder}, or name another data folder with "
        "root= or the AVALANCHE_GLN_DATA variable, or pass download=True to fetch it."
    )
