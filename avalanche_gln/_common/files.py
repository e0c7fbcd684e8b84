"""Writing files so that a failure never damages the last version, and noticing damage."""

import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` only once it is whole and on disk."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # A private file stays private.
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def archive_is_whole(file: BinaryIO) -> bool:
    """Whether ``file`` is an undamaged ``torch.save`` archive; ``torch.load`` never checks."""
    try:
        with zipfile.ZipFile(file) as archive:
            # PyTorch reads an entry that is marked as a folder as uninitialised memory.
            has_folders = any(entry.external_attr & 0x10 for entry in archive.infolist())
            return not has_folders and archive.testzip() is None
    except Exception:  # What zipfile raises depends on which byte is damaged.
        return False
