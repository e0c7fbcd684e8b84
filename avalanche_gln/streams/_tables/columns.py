"""Sorting a table's columns into numbers, categories and text."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

import numpy as np
import pandas as pd

from avalanche_gln.streams._labels import as_names
from avalanche_gln.streams._tables.numbers import decimal_mark, holds_numbers, read_numbers
from avalanche_gln.streams._tables.read import Table


@dataclass
class Columns:
    """Each column's values for all rows. An empty cell is NaN in numbers, and "" elsewhere."""

    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)
    #: The names of those that look like ids.
    ids: list[str] = field(default_factory=list)


def sort_columns(
    tables: Sequence[Table],
    names: Sequence[str],
    training: np.ndarray,
    decimal: str | None = None,
    categories: Collection[str] = (),
    text: Collection[str] = (),
) -> Columns:
    """Read the columns ``names`` of ``tables``, whose rows are taken one table after the other.

    The ``training`` rows alone decide a column's kind, unless ``categories`` or ``text`` does.
    """
    rows = np.sort(training).astype(np.int64).tobytes()
    found = _sort(tuple(tables), tuple(names), rows, decimal, tuple(categories), tuple(text))
    for name in found.ids:
        warnings.warn(
            f"The column {name!r} looks like an id, which may give the label away or drown the "
            "other columns. Name it in ignore to leave it out.",
            stacklevel=3,
        )
    return found


# A comparison asks again for each seed, once for its validation runs and once for its tests.
@lru_cache(maxsize=2)
def _sort(
    tables: tuple[Table, ...],
    names: tuple[str, ...],
    rows: bytes,
    decimal: str | None,
    categories: tuple[str, ...],
    text: tuple[str, ...],
) -> Columns:
    training = np.frombuffer(rows, np.int64)
    found = Columns()
    numeric = {}
    for name in names:
        parts = [table.cells[table.find(name)] for table in tables]
        cells = pd.concat(parts, ignore_index=True)
        seen = cells.iloc[training].dropna()
        declared = name in categories or isinstance(parts[0].dtype, pd.CategoricalDtype)
        if name in text:
            found.texts[name] = _strings(cells)
        elif seen.empty:
            continue
        elif not pd.api.types.is_scalar(seen.iloc[0]):
            found.numbers.update(_vectors(name, cells))
        elif not declared and holds_numbers(seen):
            numeric[name] = cells
        elif not declared and _is_text(seen):
            found.texts[name] = _strings(cells)
            if len(names) > 1 and seen.is_unique and _words(seen) == 1:
                found.ids.append(name)
        else:
            found.categories[name] = as_names(cells)
    usual = cache(lambda: decimal_mark(cells.iloc[training] for cells in numeric.values()))
    for name, cells in numeric.items():
        found.numbers[name] = read_numbers(cells, decimal, usual, partial(_locate, tables, name))
        if _counts_rows(found.numbers[name][: len(tables[0].cells)]):
            found.ids.append(name)
    if not (found.numbers or found.categories or found.texts):
        raise ValueError(f"{tables[0].title} has no column to learn from, besides the label.")
    return found


def required_names(tables: Sequence[Table], name: str) -> list[list[str]]:
    """For each table, the cells of a column that may have no empty one, such as the label."""
    found = []
    for table in tables:
        cells = table.cells[table.find(name)]
        if (empty := cells.isna()).any():
            raise ValueError(
                f"{table.title} has no {name!r} in {empty.sum()} of its rows, first in row "
                f"{empty.idxmax()}. Fill those cells, or remove the rows."
            )
        found.append(as_names(cells))
    return found


def _locate(tables: Sequence[Table], name: str, position: int) -> str:
    table, row = [(table, row) for table in tables for row in table.cells.index][position]
    return f"{table.title}, row {row}, column {name!r},"


def _vectors(name: str, cells: pd.Series) -> dict[str, np.ndarray]:
    """A column of lists, which is how Parquet stores embeddings, as one column for each place."""
    problem = f"Each cell of {name!r} must be a single value, or a list of numbers of one length."
    try:
        values = np.array(cells.tolist(), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(problem) from error
    if values.ndim != 2 or np.isinf(values).any():
        raise ValueError(problem)
    return {f"{name}[{place}]": column for place, column in enumerate(values.T)}


def _strings(cells: pd.Series) -> list[str]:
    return cells.astype("string").fillna("").tolist()


def _words(cells: pd.Series) -> float:
    return 1 + cells.astype("string").str.count(r"\s+").mean()


def _is_text(cells: pd.Series) -> bool:
    return _words(cells) >= 3 or cells.nunique() > max(20, len(cells) / 2)


def _counts_rows(values: np.ndarray) -> bool:
    return len(values) > 20 and bool((np.diff(values) == 1).all())
