"""What a session lends to its kernels: threads, and a place for packed weights."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from opscope_engine.backends.cpu.threads import run_split
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array

T = TypeVar("T")

WORK_PER_THREAD = 250_000
"""Waking a thread takes about as long as this many units of work."""


class Context:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._packed: dict[int, tuple[weakref.ref[Array], dict[Hashable, Any]]] = {}

    def parallel(self, kernel: Callable[..., Any], tasks: int, work: int, *args: Any) -> None:
        """Call `kernel(start, stop, *args)` on ranges that cover `range(tasks)`; not at all if there are no tasks.

        `work` is a rough count of machine operations in all. A task's result must not depend on its range.
        """
        ways = min(self.threads, tasks, work // WORK_PER_THREAD)
        if ways > 1:
            run_split(kernel, tasks, ways, args)
        elif tasks > 0:
            kernel(0, tasks, *args)

    def prepared(self, value: Value, pack: Callable[..., T], *args: Hashable) -> Callable[[Array], T]:
        """A function from the input's array to `pack(array, *args)`, which is computed only once for a constant.

        Bindings share the result if they name the same `pack`, so it should be a module's function, not a closure.
        A result that is a view of the constant keeps it alive for as long as the context.
        """
        if value.data is None:
            return lambda array: pack(array, *args)
        packed = self._pack_once(value.data, pack, args)
        return lambda array: packed

    def _pack_once(self, constant: Array, pack: Callable[..., T], args: tuple[Hashable, ...]) -> T:
        identity = id(constant)
        entry = self._packed.get(identity)
        if entry is None:
            # The callback holds the context weakly, or the packed weights would wait for the cycle collector.
            owner = weakref.ref(self)

            def forget(_: object) -> None:
                if (context := owner()) is not None:
                    context._packed.pop(identity, None)

            entry = self._packed[identity] = (weakref.ref(constant, forget), {})
        results = entry[1]
        if (pack, args) not in results:
            results[pack, args] = pack(constant, *args)
        return results[pack, args]
