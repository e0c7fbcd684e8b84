"""Writing a comparison's files: JSON, tables, TensorBoard runs and the report."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from avalanche_gln._common.files import atomic_write
from avalanche_gln._common.heat_map import heat_map, pixels
from avalanche_gln.experiments._measurements import Results, Run
from avalanche_gln.experiments._reporting.report import report
from avalanche_gln.experiments._reporting.tables import render

_TABLES = {"results.csv": "csv", "results.md": "markdown", "results.tex": "latex"}
_SUFFIX = ".avalanche-gln"
_TAGS = {"acc": "AccuracyMatrix/ACC", "a": "AccuracyMatrix/A", "bwt": "AccuracyMatrix/BWT"}
_TAGS |= {"fwt": "AccuracyMatrix/FWT", "seconds": "Cost/train_seconds"}


def write_outputs(comparison: Results, as_json: str, folder: Path) -> None:
    """Replace the files of any earlier comparison in ``folder``, the most valuable first."""
    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / "results.json", as_json)
    for name, style in _TABLES.items():
        _write(folder / name, render(comparison, style))
    _write(folder / "report.html", report(comparison))
    with _naming(folder / "tensorboard"):
        _write_tensorboard(comparison, folder / "tensorboard")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file, and another's only the draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _write(path: Path, text: str) -> None:
    with _naming(path), atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


def _write_tensorboard(comparison: Results, folder: Path) -> None:
    """One run per method and seed. Drawn from the results, so workers need no shared folder."""
    for file in list(folder.glob(f"*/seed*/events.out.tfevents.*{_SUFFIX}")):
        file.unlink()
        with suppress(OSError):  # A folder that holds anything else stays.
            file.parent.rmdir()
            file.parent.parent.rmdir()
    for method in comparison.methods:
        for run in method.finished:
            place = folder / _folder_name(method.label) / f"seed{run.seed}"
            with closing(SummaryWriter(str(place), filename_suffix=_SUFFIX)) as writer:
                _log(writer, run)
                if method.flags:
                    writer.add_text("Flags", "; ".join(method.flags))


def _folder_name(label: str) -> str:
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", label):
        return label
    # The digest keeps apart labels that differ only in case or punctuation.
    readable = re.sub(r"[^A-Za-z0-9_=.]+", "-", label)[:60].strip("-.")
    digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()
    return f"{readable or 'method'}-{digest[:8]}"


def _log(writer: SummaryWriter, run: Run) -> None:
    """The step is the number of experiences trained."""
    for step, row in enumerate([run.untrained, *run.matrix]):
        scalars = {f"Experience/{i:03}": accuracy for i, accuracy in enumerate(row)}
        if step:
            scalars |= {_TAGS[k]: v for k, v in run.figures(step).items() if k in _TAGS}
            scalars |= {f"Cost/{name}": sizes[step - 1] for name, sizes in run.sizes.items()}
        for tag, value in scalars.items():
            if not math.isnan(value):
                writer.add_scalar(tag, value, step)
    picture = pixels(heat_map(run.matrix)[0])
    writer.add_image("AccuracyMatrix/HeatMap", picture, len(run.matrix), dataformats="HWC")
