"""The memory that Linux's control groups leave to this process, in a container or a batch job."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PROCESS = Path("/proc/self")


class _Names(NamedTuple):
    """What a version of control groups calls things: files, then entries of ``memory.stat``."""

    limits: tuple[str, ...]
    usage: str
    file_cache: tuple[str, ...]


_VERSIONS = {
    "cgroup": _Names(
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    # Beyond memory.high a process is not killed, but slowed to a crawl.
    "cgroup2": _Names(
        ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
    ),
}


def headrooms() -> Iterator[int]:
    """Each limit on this process, less what all the processes under that limit use.

    Cached files do not count as used, since the system drops them to make room.
    """
    for folder, names in _groups():
        stat = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
        cached = sum(int(stat.get(name, 0)) for name in names.file_cache)
        used = max(int(_read(folder / names.usage) or 0) - cached, 0)
        limits = [_read(folder / name) for name in names.limits]
        # Version 1 also tells of limits further up, which a container cannot see for itself.
        limits.append(stat.get("hierarchical_memory_limit", ""))
        yield from (int(limit) - used for limit in limits if limit.isdigit())


def _groups() -> Iterator[tuple[Path, _Names]]:
    """The folders of this process's memory groups, and of all visible groups above them."""
    own = {}
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _read(_PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        (root, mounted_at), (kind, _, options) = fields[3:5], fields[-3:]
        if kind in own and (kind == "cgroup2" or "memory" in options.split(",")):
            # A container's mount starts at its own group, and not at the top.
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            for group in (inner, *inner.parents):
                yield mounted_at / group, _VERSIONS[kind]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:  # Not Linux, or a group without this file.
        return ""
