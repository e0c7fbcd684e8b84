"""The result of a comparison: its measurements, with the ways to show, save and load them."""

import json
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from avalanche_gln.experiments._measurements import FORMAT_VERSION, MethodResult, Results, Run

FORMAT = "avalanche-gln comparison"


@dataclass(frozen=True)
class Comparison(Results):
    """The result of :func:`compare`. ``comparison["ewc"]`` is the row with that label.

    Attributes:
        configuration: benchmark, scenario, validation share, data digest, seeds, device, threads,
            backbone, orders, tuning, warnings about the data, the accuracy of guessing, and each
            order's class names.
        versions: those of the libraries.
        methods: the rows, in the order given.
    """

    def __str__(self) -> str:
        return self.table()

    def table(self, style: str = "text") -> str:
        """The table as ``"text"``, ``"markdown"``, ``"latex"``, ``"csv"`` or ``"html"``."""
        from avalanche_gln.experiments._reporting.tables import render

        return render(self, style)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write ``results.json``, the tables, the TensorBoard runs and ``report.html``."""
        from avalanche_gln.experiments._reporting.outputs import write_outputs

        write_outputs(self, self.to_json(), Path(out).expanduser())

    def to_json(self) -> str:
        """The content of ``results.json``."""
        content: dict[str, Any] = {"format": FORMAT, "version": FORMAT_VERSION} | asdict(self)
        for run in (run for row in content["methods"] for run in row["runs"]):
            for row in (run["untrained"], *run["matrix"]):
                row[:] = [None if math.isnan(value) else value for value in row]
        return json.dumps(content, indent=1, allow_nan=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Comparison":
        """Read a ``results.json``, or the one in the folder ``path``."""
        file = Path(path).expanduser()
        file = file / "results.json" if file.is_dir() else file
        try:
            content = json.loads(file.read_bytes())
            if content["format"] == FORMAT and content["version"] <= FORMAT_VERSION:
                methods = [
                    MethodResult(**row | {"runs": [Run(**run) for run in row["runs"]]})
                    for row in content["methods"]
                ]
                return cls(content["configuration"], content["versions"], methods)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{file} is damaged, or is no comparison: {error!r}.") from error
        raise ValueError(
            f"{file} is a {content['format']!r} of version {content['version']}, but this "
            f"release reads a {FORMAT!r} up to version {FORMAT_VERSION}."
        )
