"""Calls a user's callback, and notes what it returned, printed and raised."""

import io
import reprlib
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from opscope_engine.runtime import OperatorInfo, is_refusal
from opscope_engine.tensors import Array

Callback: TypeAlias = Callable[[list[Array], OperatorInfo], object]

PRINTED_LIMIT = 10_000


@dataclass(frozen=True)
class Report:
    """One call of a callback. `refused` means that it said False; `returned` is `None` if it raised."""

    returned: str | None = None
    refused: bool = False
    printed: str = ""
    raised: str = ""
    traceback: str = ""


def call_and_report(callback: Callback, tensors: list[Array], info: OperatorInfo) -> Report:
    with _capture_this_thread() as printed:
        try:
            answer = callback(tensors, info)
            return Report(reprlib.repr(answer), is_refusal(answer), _clipped(printed))
        except BaseException as error:  # Even sys.exit() in a callback must leave the run alive.
            users_frames = error.__traceback__.tb_next if error.__traceback__ else None
            return Report(
                printed=_clipped(printed),
                raised="".join(traceback.format_exception_only(error)).strip(),
                traceback="".join(traceback.format_tb(users_frames)),
            )


def _clipped(printed: io.StringIO) -> str:
    text = printed.getvalue()
    if len(text) <= PRINTED_LIMIT:
        return text
    return f"{text[:PRINTED_LIMIT]}\n… and {len(text) - PRINTED_LIMIT:,} more characters"


class _Switch:
    """Stands in for a standard stream: a capturing thread writes to its own buffer, any other to the stream."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._stream: Any = None

    def __getattr__(self, attribute: str) -> Any:
        return getattr(_buffers.get(threading.get_ident(), self._stream), attribute)

    def install(self) -> None:
        if getattr(sys, self._name) is not self:
            self._stream = getattr(sys, self._name)
            setattr(sys, self._name, self)

    def remove(self) -> None:
        if getattr(sys, self._name) is self:
            setattr(sys, self._name, self._stream)


# The switches live for ever, since another thread may be in the middle of a print when they are removed.
_SWITCHES = (_Switch("stdout"), _Switch("stderr"))
_buffers: dict[int, io.StringIO] = {}
_lock = threading.Lock()


@contextmanager
def _capture_this_thread() -> Iterator[io.StringIO]:
    buffer = io.StringIO()
    with _lock:
        if not _buffers:
            for switch in _SWITCHES:
                switch.install()
        _buffers[threading.get_ident()] = buffer
    try:
        yield buffer
    finally:
        with _lock:
            del _buffers[threading.get_ident()]
            if not _buffers:
                for switch in _SWITCHES:
                    switch.remove()
