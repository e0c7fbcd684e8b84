"""The output folder, and the finished runs that it keeps for a rerun."""

import json
import os
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from avalanche_gln._common.files import atomic_write
from avalanche_gln.experiments._measurements import FORMAT_VERSION, Run
from avalanche_gln.experiments._names import ConfigurationError

FILES = ("results.json", "results.csv", "results.md", "results.tex", "report.html")


class Store:
    """One file per finished run in ``out/runs``, named by the run's key.

    As a context manager, it keeps other comparisons out of the folder.
    """

    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.folder = Path(out).expanduser()
        try:
            for folder in (self.folder, self.folder / "runs", self.folder / "tensorboard"):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                    probe.write(b"?")
            for name in FILES:
                if (self.folder / name).is_dir():
                    raise IsADirectoryError(f"{name} is a folder")
        except OSError as error:
            reason = error.strerror or error
            raise ConfigurationError(f"Cannot write to the folder {out}: {reason}.") from error

    def __enter__(self) -> "Store":
        self._lock = FileLock(self.folder / ".lock", timeout=0)
        try:
            self._lock.acquire()
        except Timeout:
            raise ConfigurationError(
                f"Another comparison is writing to {self.folder}. Wait for it, or choose another "
                "folder."
            ) from None
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def load(self, key: str) -> Run | None:
        """The finished run with this key. A damaged or foreign file is as good as none."""
        try:
            content = json.loads(self._path(key).read_bytes())
            run = Run(**content["run"])
            whole = len(run.matrix) == len(run.train_seconds) > 0
            return (
                run if content["version"] == FORMAT_VERSION and run.key == key and whole else None
            )
        except (KeyError, OSError, TypeError, ValueError):
            return None

    def save(self, run: Run) -> None:
        """Keep a finished run. A failed one is left out, so that a rerun tries it again."""
        if run.error is None:
            # A full disk must not cost the results in memory. It shows when they are saved.
            with suppress(OSError), atomic_write(self._path(run.key)) as file:
                file.write(json.dumps({"version": FORMAT_VERSION, "run": asdict(run)}).encode())

    def _path(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"
