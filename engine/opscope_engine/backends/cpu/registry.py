"""The table of CPU kernels. Each op family's file enters its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.protocol import Fusion, Kernel, Link
from opscope_engine.ops.call import Call, Value

Binder: TypeAlias = Callable[[Call, tuple[Value, ...], Context], Kernel]
Fuser: TypeAlias = Callable[[Sequence[Link], Context], Fusion | None]


@dataclass(frozen=True)
class Entry:
    bind: Binder
    supports: Callable[[Call], bool]


KERNELS: dict[tuple[str, str], Entry] = {}
FUSERS: list[Fuser] = []
PACKED: list[Callable[[Call], bool]] = []
"""Tests for the weights that a fuser multiplies by without making them floats."""


def kernel(*ops: str, domain: str = "", when: Callable[[Call], bool] = lambda call: True) -> Callable[[Binder], Binder]:
    """Register a binder for `ops`. Calls that `when` turns down fall back to `reference`."""

    def register(binder: Binder) -> Binder:
        for op in ops:
            KERNELS[domain, op] = Entry(binder, when)
        return binder

    return register


def fuser(function: Fuser) -> Fuser:
    """Register a way to fuse the start of a chain. No two should accept the same chain."""
    FUSERS.append(function)
    return function
