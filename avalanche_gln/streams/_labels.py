"""From labels as users have them, text or numbers, to class numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

MAX_CLASSES = 10_000
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_WHOLE = re.compile(r"(-?\d+)(\.0+)?")


def as_names(values: Any) -> list[str]:
    """Each value as text, and "" for a missing one. Among whole numbers, 3.0 is "3"."""
    codes, distinct = pd.factorize(pd.Series(values))
    names = [(v.decode() if isinstance(v, bytes) else str(v)).strip() for v in distinct]
    if all(map(_WHOLE.fullmatch, names)):
        names = [name.partition(".")[0] for name in names]
    names.append("")  # The code of a missing value is -1.
    return [names[code] for code in codes]


def class_names(train: Sequence[str], test: Sequence[str]) -> list[str]:
    """The classes in the order of their numbers: by value if all are numbers, else as text."""
    counts = Counter([*train, *test])
    total = len(train) + len(test)
    single = sum(count == 1 for count in counts.values())
    if len(counts) > MAX_CLASSES or len(counts) > total / 2 or single > max(20, len(counts) / 2):
        raise ValueError(
            f"Too many classes: the {total:,} samples have {len(counts):,} different labels, such "
            f"as {listing(counts, 3)}. Is the label an id or a measurement? There may be "
            f"{MAX_CLASSES:,} classes at most, and most of them need several samples."
        )
    known = set(train)
    if unknown := [name for name in counts if name not in known]:
        raise ValueError(
            f"The test data has classes that the training data lacks: {listing(unknown)}. The "
            f"training data has {listing(sorted(known))}."
        )
    if len(known) < 2:
        raise ValueError(f"There must be two classes or more, but the labels are {listing(known)}.")
    names = sorted(known)
    return sorted(names, key=float) if all(map(_NUMBER.fullmatch, names)) else names


def experience_names(values: Sequence[str]) -> list[str]:
    """The experiences in order: as they come if each is one block of rows with a name in words,
    and otherwise sorted, with "task 2" before "task 10"."""
    names = list(dict.fromkeys(values))
    if all(map(_NUMBER.fullmatch, names)):
        return sorted(names, key=float)
    blocks = 1 + sum(map(str.__ne__, values, values[1:]))
    if blocks == len(names) and not all(re.search(r"\d", name) for name in names):
        return names
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))


def listing(names: Iterable[str], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = [repr(name[:40]) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
