"""Holding back Ctrl-C while a model is between two consistent states."""

# The signal module wraps these two functions in lookups that cost as much as learning a sample.
from _signal import SIGINT, getsignal, signal
from threading import current_thread, main_thread
from types import FrameType
from typing import Any


class uninterrupted:
    """Delivers a SIGINT that arrives during the block once the block has ended."""

    def __enter__(self) -> None:
        handler = getsignal(SIGINT)
        self._handler: Any = (
            handler if callable(handler) and current_thread() is main_thread() else None
        )
        self._pending: list[FrameType | None] = []
        if self._handler is not None:
            signal(SIGINT, self._postpone)

    def __exit__(self, *error: object) -> None:
        if self._handler is not None:
            signal(SIGINT, self._handler)
            if self._pending:
                self._handler(SIGINT, self._pending[0])

    def _postpone(self, _: int, frame: FrameType | None) -> None:
        self._pending.append(frame)
