"""Letting threads share a model: many may read it at once, and one that changes it is alone."""

import os
from collections.abc import Callable
from functools import wraps
from threading import Condition, Lock, get_ident
from typing import Any, TypeVar, cast
from weakref import finalize

Method = TypeVar("Method", bound=Callable[..., Any])


class _Turns:
    """A lock for readers and writers that serves them in order of arrival, so that none starves.

    A thread that has its turn may call further methods.
    """

    def __init__(self) -> None:
        self._mutex = Lock()
        self._changed = Condition(self._mutex)
        self._queue: dict[int, bool] = {}  # Whether each thread writes, in order of arrival.

    def run(self, writes: bool, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Call ``function`` once it is this thread's turn."""
        thread = get_ident()
        if thread in self._queue:
            if writes and not self._queue[thread]:
                raise RuntimeError("A model cannot be changed from inside one of its predictions.")
            return function(*args, **kwargs)
        try:
            with self._mutex:
                self._queue[thread] = writes
                while len(self._queue) > 1 and self._must_wait(thread, writes):
                    self._changed.wait()
            return function(*args, **kwargs)
        finally:
            with self._mutex:
                self._queue.pop(thread, None)
                if self._queue:
                    self._changed.notify_all()

    def _must_wait(self, thread: int, writes: bool) -> bool:
        earlier = list(self._queue.values())[: list(self._queue).index(thread)]
        return bool(earlier) if writes else any(earlier)


#: By the id of their object, which thus holds nothing that a pickle or a copy would trip over.
_LOCKS: dict[int, _Turns] = {}
if hasattr(os, "register_at_fork"):  # The threads that were waiting do not exist in the child.
    os.register_at_fork(after_in_child=_LOCKS.clear)


def reads(method: Method) -> Method:
    """Have ``method`` wait while its object is being changed."""
    return _in_turn(method, False)


def writes(method: Method) -> Method:
    """Have ``method`` wait until it has its object to itself."""
    return _in_turn(method, True)


def _in_turn(method: Method, changes: bool) -> Method:
    @wraps(method)
    def waiting(*args: Any, **kwargs: Any) -> Any:
        return _lock_of(args[0]).run(changes, method, args, kwargs)

    return cast(Method, waiting)


def _lock_of(owner: object) -> _Turns:
    if (turns := _LOCKS.get(id(owner))) is None:
        turns = _LOCKS.setdefault(id(owner), _Turns())
        finalize(owner, _LOCKS.pop, id(owner), None)
    return turns
