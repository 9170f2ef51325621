"""The table of CPU kernels. Each op family's file enters its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value

Binder: TypeAlias = Callable[[Call, tuple[Value, ...], Context], Kernel]


@dataclass(frozen=True)
class Entry:
    bind: Binder
    supports: Callable[[Call], bool]


KERNELS: dict[tuple[str, str], Entry] = {}


def kernel(*ops: str, domain: str = "", when: Callable[[Call], bool] = lambda call: True) -> Callable[[Binder], Binder]:
    """Register a binder for `ops`. Calls that `when` turns down fall back to `reference`."""

    def register(binder: Binder) -> Binder:
        for op in ops:
            KERNELS[domain, op] = Entry(binder, when)
        return binder

    return register
