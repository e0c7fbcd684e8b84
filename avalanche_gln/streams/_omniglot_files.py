"""Reading Omniglot's drawings from archives or folders (data: Lake, Salakhutdinov and Tenenbaum).

Torchvision's own class checks the archives' MD5 on every use, so it refuses repacked archives and
extracted folders. Here it only downloads.
"""

import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image
from torchvision.datasets import Omniglot

from avalanche_gln.streams._root import Root, data_root, missing_data

SIZE = 105
N_CHARACTERS = 10
N_DRAWINGS = 20
_PARTS = ("images_background", "images_evaluation")

# alphabet -> character -> file name -> a function that reads the file
_Index = dict[str, dict[str, dict[str, Callable[[], bytes]]]]


def read_alphabets(root: Root, download: bool, n_alphabets: int) -> Iterator[np.ndarray]:
    """The first ten characters of each alphabet: ``[10, 20, 105, 105]`` uint8, ink bright.

    Alphabets come in order of name, the 30 background ones before the 20 evaluation ones.
    """
    folder = data_root(root, "omniglot")
    remaining = n_alphabets
    for part in _PARTS:
        if remaining == 0:
            return
        source = _locate(folder, part, download)
        try:
            with ExitStack() as stack:
                for name, characters in islice(sorted(_index(source, stack).items()), remaining):
                    remaining -= 1
                    yield _read(name, characters)
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            raise OSError(f"Omniglot in {source} is damaged or incomplete: {error}") from error
    if remaining:
        found = n_alphabets - remaining
        raise OSError(f"Omniglot in {folder} has {found} alphabets, but {n_alphabets} are needed.")


def _locate(folder: Path, part: str, download: bool) -> Path:
    home = folder / Omniglot.folder
    # An archive comes first: a folder beside it may be an extraction that was interrupted.
    for place in (home, folder):
        for source in (place / f"{part}.zip", place / part):
            if source.exists():
                return source
    if not download:
        raise missing_data("Omniglot", f"{part}.zip, or the folder extracted from it,", home)
    Omniglot(folder, background=part == _PARTS[0], download=True)
    return _locate(folder, part, download=False)


def _index(source: Path, stack: ExitStack) -> _Index:
    files: dict[str, Callable[[], bytes]]
    if source.is_dir():
        files = {p.relative_to(source).as_posix(): p.read_bytes for p in source.rglob("*.png")}
    else:
        archive = stack.enter_context(zipfile.ZipFile(source))
        files = {name: partial(archive.read, name) for name in archive.namelist()}
    index: _Index = defaultdict(lambda: defaultdict(dict))
    for name, read in files.items():
        parts = PurePosixPath(name).parts[-3:]
        # Archives made on a Mac hold a hidden twin of each file.
        if len(parts) == 3 and name.endswith(".png") and not any(p[0] == "." for p in parts):
            index[parts[0]][parts[1]][parts[2]] = read
    return index


def _read(alphabet: str, characters: dict[str, dict[str, Callable[[], bytes]]]) -> np.ndarray:
    if len(characters) < N_CHARACTERS:
        raise OSError(f"{alphabet} has {len(characters)} characters, not {N_CHARACTERS} or more")
    images = np.empty((N_CHARACTERS, N_DRAWINGS, SIZE, SIZE), dtype=np.uint8)
    for i, (character, drawings) in enumerate(sorted(characters.items())[:N_CHARACTERS]):
        if len(drawings) != N_DRAWINGS:
            raise OSError(f"{alphabet}/{character} has {len(drawings)} drawings, not {N_DRAWINGS}")
        for j, name in enumerate(sorted(drawings)):
            with Image.open(io.BytesIO(drawings[name]()), formats=["PNG"]) as image:
                if image.size != (SIZE, SIZE):
                    raise OSError(f"{alphabet}/{character}/{name} is not {SIZE} pixels square")
                images[i, j] = 255 - np.asarray(image.convert("L"))
    return images
