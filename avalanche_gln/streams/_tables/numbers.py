"""Telling whether a column of text holds numbers, and reading them as they were meant."""

import re
from collections.abc import Callable, Iterable
from typing import NoReturn

import numpy as np
import pandas as pd

_MISSING = ["na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "none", "?", "-", "--", ".", "–"]
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_UNITS = "[$€£¥%]"
_SPACED_THOUSANDS = "(\\d)[ '\u2019\u00a0\u202f](\\d{3})"
_NUMBER_LIKE = r"[+-]?([.,]?\d[\d.,]*(e[+-]?\d+)?|inf|infinity)"
_PLAIN_NUMBER = r"-?\d+(\.\d+)?([eE][+-]?\d+)?"
_ISO_DATE = r"\d{4}[/-]\d\d[/-]\d\d([ t]\d\d:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = (
    rf"(\d\d?[./-]\d\d?[./-](\d\d|\d{{4}})|\d{{4}}/\d\d?/\d\d?"
    rf"|\d\d?\.?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(,? \d\d?:.*)?"
)
_EPOCH = pd.Timestamp(0, tz="UTC")

Locate = Callable[[int], str]


def holds_numbers(cells: pd.Series) -> bool:
    """Whether most cells that are not empty are numbers or dates, or all are truth values."""
    if _is_typed(cells) or _matches(cells.astype("string[pyarrow]"), _PLAIN_NUMBER).all():
        return True
    text = _plain(cells).dropna()
    numeric = text.str.fullmatch(f"(?:{_NUMBER_LIKE}|{_ISO_DATE}|{_OTHER_DATE})")
    return bool(text.isin(_TRUTH).all() or numeric.mean() > 0.5)


def decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """The decimal mark that some cells of numbers prove and none contradicts, if there is one."""
    marks = set()
    for text in (_plain(cells.drop_duplicates()) for cells in columns if not _is_typed(cells)):
        point, comma = (_matches(text, _number(mark)) for mark in ".,")
        marks |= {mark for mark, only in ((".", point > comma), (",", comma > point)) if only.any()}
    return marks.pop() if len(marks) == 1 else None


def read_numbers(
    cells: pd.Series, decimal: str | None, usual: Callable[[], str | None], locate: Locate
) -> np.ndarray:
    """Float64 ``[rows]``, with NaN for an empty cell and seconds for a date.

    Args:
        cells: a column that :func:`holds_numbers`.
        decimal: the decimal mark, or None to go by the column.
        usual: gives the table's :func:`decimal_mark`, for a column that leaves doubt.
        locate: says where the cell at a position lies, for messages.
    """

    def refuse(bad: pd.Series | np.ndarray, reason: str) -> NoReturn:
        position = int(np.argmax(bad))
        raise ValueError(f"{locate(position)} holds {str(cells.iloc[position])!r}, {reason}")

    if cells.dtype.kind == "M":
        values = _seconds(cells)
    elif cells.dtype.kind == "m":
        values = cells.dt.total_seconds()
    else:
        values = cells if _is_typed(cells) else _parse(_plain(cells), decimal, usual, refuse)
    array = values.to_numpy(np.float64, na_value=np.nan)
    if (huge := np.abs(array) > np.finfo(np.float32).max).any():
        refuse(huge, "which is too large for float32. Correct it, or leave the cell empty.")
    return array


def _parse(
    text: pd.Series,
    decimal: str | None,
    usual: Callable[[], str | None],
    refuse: Callable[[pd.Series, str], NoReturn],
) -> pd.Series:
    filled = text.notna()
    if text[filled].isin(_TRUTH).all():
        return text.map(_TRUTH)
    if _matches(text, _ISO_DATE).any():
        values = _seconds(text)
    elif (dates := _matches(text, _OTHER_DATE)).any():
        refuse(dates, "but dates must look like 2024-12-31. Or name the column in ignore.")
    else:
        point, comma = (_matches(text, _number(mark)) for mark in ".,")
        if decimal is None:
            decimal = "," if comma.sum() > point.sum() else "."
            if point.sum() == comma.sum() == filled.sum():
                doubtful = _matches(text, ".*,.*")
                # Programs write 1.234 for a fraction, but not 1.200 beside a bare 7.
                if _matches(text, r"-?\d+").any():
                    doubtful |= _matches(text, r".*\.\d\d0")
                if doubtful.any() and usual() is None:
                    refuse(doubtful, "whose mark may be for decimals or thousands. Set decimal.")
                if _matches(text, ".*[.,].*").any():
                    decimal = usual() or "."
        digits = text.where(comma if decimal == "," else point)
        digits = digits.str.replace("." if decimal == "," else ",", "", regex=False)
        values = digits.str.replace(",", ".", regex=False).astype("float64[pyarrow]")
    if (bad := filled & values.isna()).any():
        refuse(
            bad,
            "unlike the numbers in the rest of that column. Correct it, set decimal, or name the "
            "column in categories or in ignore.",
        )
    return values


def _number(mark: str) -> str:
    decimal, thousands = re.escape(mark), re.escape("." if mark == "," else ",")
    whole = rf"(\d+|[1-9]\d{{0,2}}({thousands}\d{{3}})+)"
    return rf"-?({whole}({decimal}\d*)?|{decimal}\d+)(e[+-]?\d+)?"


def _plain(cells: pd.Series) -> pd.Series:
    """Lower case, without units or spaces between thousands; missing if a word says so."""
    text = cells.astype("string[pyarrow]").str.lower()
    if _matches(text, r".*[^\d.,-].*").any():
        text = text.str.replace(_UNITS, "", regex=True).str.strip().str.lstrip("+")
        text = text.str.replace("\u2212", "-", regex=False)
        for _ in range(2):  # Neighbouring groups overlap, so one pass finds every other one.
            text = text.str.replace(_SPACED_THOUSANDS, r"\1\2", regex=True)
    return text.mask(text.isin(_MISSING))


def _matches(text: pd.Series, pattern: str) -> pd.Series:
    return text.str.fullmatch(pattern).fillna(False).astype(bool)


def _seconds(cells: pd.Series) -> pd.Series:
    dates = cells if cells.dtype.kind == "M" else cells.str.upper().str.replace("/", "-")
    moments = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    return (moments - _EPOCH).dt.total_seconds()


def _is_typed(cells: pd.Series) -> bool:
    return cells.dtype.kind in "biufMm"
