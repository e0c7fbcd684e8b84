"""Keeping what the builder of a benchmark warns of, for the results."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class DataWarnings:
    """The distinct warnings of all the builds of one comparison.

    Attributes:
        texts: those that are meant for users, in the order in which they first came.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._seen: set[str] = set()

    @contextmanager
    def recording(self, prefix: str = "") -> Iterator[None]:
        """Keep each new warning with the ``prefix``, and raise it once, as the build would have."""
        caught: list[warnings.WarningMessage] = []
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                yield
        finally:
            for one in caught:
                if (text := str(one.message)) not in self._seen:
                    self._seen.add(text)
                    if issubclass(one.category, UserWarning):
                        self.texts.append(prefix + text)
                    warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
