"""Noticing that a file has changed, so that a process need read it only once."""

from pathlib import Path


def file_version(path: Path) -> tuple[int, ...]:
    """A value that changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
