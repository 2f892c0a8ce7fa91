"""Stops work in a thread, which cannot be killed as a process can.

Outside a scope, as in a job's own process, nothing here has any effect.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar


class Cancelled(Exception):
    """The work is no longer wanted."""


class CancelScope:
    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.interrupts: list[Callable[[], object]] = []
        self.lock = threading.Lock()

    def cancel(self) -> None:
        """From another thread. Repeat it until the work ends, since an interrupt between two queries is lost."""
        self.cancelled.set()
        with self.lock:
            for interrupt in self.interrupts:
                with suppress(Exception):  # what it interrupts may have just failed
                    interrupt()


_current: ContextVar[CancelScope | None] = ContextVar("cancel scope", default=None)


@contextmanager
def cancel_scope() -> Iterator[CancelScope]:
    """It covers this thread, and any that runs in a copy of its context."""
    token = _current.set(scope := CancelScope())
    try:
        yield scope
    finally:
        _current.reset(token)


def raise_if_cancelled() -> None:
    if (scope := _current.get()) and scope.cancelled.is_set():
        raise Cancelled


@contextmanager
def on_cancel(interrupt: Callable[[], object]) -> Iterator[None]:
    """For a long call into a library. ``interrupt`` makes it fail, as closing the file that it reads does."""
    raise_if_cancelled()
    scope = _current.get() or CancelScope()
    with scope.lock:
        scope.interrupts.append(interrupt)
    try:
        yield
    finally:
        with scope.lock:
            scope.interrupts.remove(interrupt)
    raise_if_cancelled()  # an interrupted call may also return, with half of its work done
