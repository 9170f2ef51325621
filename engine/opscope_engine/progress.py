"""Word that a kernel is being compiled, so that a first run does not seem to hang."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Listener: TypeAlias = Callable[[str], None]
"""Gets a sentence when a compilation starts, and an empty string when it ends."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_default: list[Listener] = []


def listen_by_default(listener: Listener) -> None:
    _default[:] = [listener]


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Hear of this thread's compilations, in the place of the default listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(text: str) -> None:
    if listener := _listener.get() or next(iter(_default), None):
        listener(text)
