"""Reading a table, and finding its columns by name."""

import codecs
import csv
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from avalanche_gln._common.checks import whole_number
from avalanche_gln.streams._versions import file_version

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_PARQUET = (".parquet", ".pq")
_USUAL_LABELS = ("label", "class", "category", "target")
_LAYOUT_HINT = (
    "If a title stands above the header, remove it or set skip_rows. If the columns were not told "
    "apart, set separator."
)


@dataclass(frozen=True)
class Format:
    """How a text file is written. Without a ``separator``, pandas takes it from the first line."""

    separator: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0

    def __post_init__(self) -> None:
        # Pandas makes a set of the numbers of all the lines to skip.
        whole_number("skip_rows", self.skip_rows, 0, 1_000_000)


@dataclass(frozen=True, eq=False)
class Table:
    """Cells under unique names, with no empty row. The index counts rows as a spreadsheet does."""

    cells: pd.DataFrame
    title: str
    hint: str = ""

    def find(self, name: Any) -> str:
        """The column called ``name``, in another letter case if need be."""
        names = list(self.cells.columns)
        found = [str(name)] if str(name) in names else [n for n in names if _key(n) == _key(name)]
        if len(found) != 1:
            raise ValueError(f"{self.title} has no column {name!r}. {self._listing()}")
        return found[0]

    def find_label(self, name: str | None) -> str:
        """The column called ``name``, or else the only one that has a label's usual name."""
        if name is not None:
            return self.find(name)
        found = [column for column in self.cells.columns if _key(column) in _USUAL_LABELS]
        if len(found) != 1:
            raise ValueError(
                f"Set label to the column of classes in {self.title}. {self._listing()}"
            )
        return found[0]

    def _listing(self) -> str:
        names = [repr(name[:60]) for name in self.cells.columns]
        shown = names if len(names) <= 50 else [*names[:40], "...", *names[-10:]]
        return f"Its columns are {', '.join(shown)}. {self.hint}".strip()


def read_table(source: Source, label: str | None, form: Format, role: str = "table") -> Table:
    """A DataFrame, or a Parquet, CSV or TSV file. A text file's cells all stay text."""
    if isinstance(source, pd.DataFrame):
        return _table(source.set_axis(range(1, len(source) + 1)), source.columns, f"The {role}")
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"The {role} must be a path or a DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"The {role} {path} does not exist.")
    return _read(path, file_version(path), label, form)


@lru_cache(maxsize=2)
def _read(path: Path, version: tuple[int, ...], label: str | None, form: Format) -> Table:
    if path.suffix.lower() in _PARQUET:
        try:
            frame = pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
        return _table(frame.set_axis(range(1, len(frame) + 1)), frame.columns, str(path))
    if path.is_dir() or path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".jsonl"):
        raise ValueError(f"{path} is not a CSV, TSV or Parquet file. Save the table as one.")
    rows = _read_text(path, form)
    rows.index += 1 + form.skip_rows
    # A spreadsheet pads a title to the table's width, so the header is the row with the label.
    wanted = _USUAL_LABELS if label is None else (_key(label),)
    top = rows.head(20).fillna("").to_numpy()
    header = next((i for i, row in enumerate(top) if any(_key(c) in wanted for c in row)), 0)
    table = _table(rows.iloc[header + 1 :], top[header], str(path), _LAYOUT_HINT)
    repeats = (rows.loc[table.cells.index].fillna("") == top[header]).all(axis=1)
    if repeats.any():
        raise ValueError(f"Row {repeats.idxmax()} of {path} repeats the header. Remove it.")
    return table


def _read_text(path: Path, form: Format) -> pd.DataFrame:
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty.")
    separator = form.separator or ("\t" if ".tsv" in path.name.lower() else None)
    try:
        # While it looks for the separator, pandas leaves a byte-order mark in the first name.
        encoding = "utf-8-sig" if codecs.lookup(form.encoding).name == "utf-8" else form.encoding
        return pd.read_csv(
            path,
            sep=separator,
            # The faster engine accepts a stray quote, and then swallows rows without a word.
            engine="python",
            encoding=encoding,
            skiprows=form.skip_rows,
            # Given a header, pandas renames its duplicates and makes surplus cells an index.
            header=None,
            dtype=str,
            keep_default_na=False,
        )
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be read as {form.encoding} text ({error}). Save it as UTF-8, or set "
            "encoding, for example to cp1252 or utf-16."
        ) from error
    except (csv.Error, OSError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be read as a table: {str(error).strip().rstrip('.')}. A cell that "
            f"holds a separator or a quote must be quoted. {_LAYOUT_HINT}"
        ) from error


def _table(cells: pd.DataFrame, header: Iterable[Any], title: str, hint: str = "") -> Table:
    names = [str(name).strip() for name in header]
    columns, filled = {}, pd.Series(False, cells.index)
    for position, name in enumerate(names):
        column = _tidy(cells.iloc[:, position])
        filled |= column.notna()
        # A first column without a name is the row number that pandas and R write.
        if name in ("", "Unnamed: 0") and (position == 0 or column.isna().all()):
            continue
        name = name or f"column {position + 1}"
        if name in columns:
            raise ValueError(f"{title} has two columns called {name!r}. {hint}".strip())
        columns[name] = column
    if not filled.any() or not columns:
        raise ValueError(f"{title} has no rows below its header.")
    return Table(pd.DataFrame(columns)[filled], title, hint)


def _tidy(column: pd.Series) -> pd.Series:
    """Text without spaces around it, and an empty cell as a missing value."""
    if column.dtype == object:
        column = column.infer_objects()
    if pd.api.types.infer_dtype(column) != "string":
        return column
    text = column.astype("string[pyarrow]").str.strip().str.replace(r"\r\n?", "\n", regex=True)
    return text.mask(text.fillna("") == "")


def _key(name: Any) -> str:
    return "".join(str(name).casefold().replace("_", " ").replace("-", " ").split())
