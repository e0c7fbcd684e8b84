"""Embeddings on disk: a folder for each backbone, which holds chunks of keys and vectors.

A chunk is written whole or not at all and never changes, so reading needs no lock.
"""

import hashlib
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from avalanche_gln._common.files import atomic_write
from avalanche_gln.streams._embedding.inputs import KEY_BYTES

# Raise this whenever the same weights and sample would give another vector, or chunks change.
_FORMAT = "embeddings-1"


class Cache:
    """The vectors that one backbone gave for the ``wanted`` keys.

    Attributes:
        vectors: those found or added so far, by key.
        backbone_bytes: the size of the backbone. Chunks record it, so a rerun loads no model.
    """

    def __init__(self, fingerprint: str, wanted: Collection[bytes]) -> None:
        root = os.environ.get("AVALANCHE_GLN_CACHE") or user_cache_path("avalanche-gln")
        self.vectors: dict[bytes, np.ndarray] = {}
        self.backbone_bytes = 0
        self._folder = Path(root).expanduser() / _FORMAT / fingerprint
        self._wanted = set(wanted)
        self._seen: set[Path] = set()

    def refresh(self) -> None:
        """Read the chunks that have appeared since the last call."""
        for path in sorted(set(self._folder.glob("*.npz")) - self._seen):
            self._seen.add(path)
            try:
                self._read(path)
            except MemoryError:
                raise
            except Exception:  # What zipfile and NumPy raise depends on which byte is damaged.
                continue

    def lock(self) -> FileLock:
        """Makes a process that wants the same samples wait for them."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OSError(
                f"Cannot keep embeddings in {self._folder}: {error.strerror}. Name another folder "
                "with the AVALANCHE_GLN_CACHE variable."
            ) from error
        return FileLock(self._folder / f"{_name(sorted(self._wanted))}.lock")

    def add(self, keys: Sequence[bytes], vectors: np.ndarray, backbone_bytes: int) -> None:
        """Store ``vectors`` ``[len(keys), width]`` as one chunk."""
        path = self._folder / f"{_name(keys)}.npz"
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)
        with atomic_write(path) as file:
            np.savez(file, keys=packed, vectors=vectors, backbone_bytes=backbone_bytes)
        self._seen.add(path)
        self.vectors.update(zip(keys, vectors, strict=True))
        self.backbone_bytes = backbone_bytes

    def _read(self, path: Path) -> None:
        with path.open("rb") as file, np.load(file) as chunk:
            keys = [row.tobytes() for row in chunk["keys"]]
            if self._wanted.isdisjoint(keys):
                return
            # The archive's checksums are tested as its arrays are read.
            found = dict(zip(keys, chunk["vectors"], strict=True))
            self.backbone_bytes = int(chunk["backbone_bytes"])
        self.vectors.update({key: found[key] for key in self._wanted.intersection(found)})


def _name(keys: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(keys)).hexdigest()[:32]
