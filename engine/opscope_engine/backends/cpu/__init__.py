"""Our own kernels, compiled by Numba. Each file of an op family enters its kernels in `registry`."""

import os
from collections.abc import Hashable, Sequence
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.registry import FUSERS, KERNELS, PACKED
from opscope_engine.backends.cpu.replay import bind_replay
from opscope_engine.backends.families import import_families
from opscope_engine.backends.protocol import Backend, Fusion, Kernel, Link, Trace, Traced
from opscope_engine.ops.call import Call, Value

if hasattr(os, "register_at_fork"):
    # A fork waits for a kernel that another thread compiles or loads. The child would find LLVM locked and half done.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class CpuBackend(Backend):
    def __init__(self, threads: int) -> None:
        import_families(__name__)
        self._context = Context(threads)

    def supports(self, call: Call) -> bool:
        entry = KERNELS.get((call.domain, call.op))
        return entry is not None and entry.supports(call)

    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        return KERNELS[call.domain, call.op].bind(call, outputs, self._context)

    def fuse(self, chain: Sequence[Link]) -> Fusion | None:
        return next(filter(None, (fuser(chain, self._context) for fuser in FUSERS)), None)

    def keeps_packed(self, call: Call) -> bool:
        return any(is_packed(call) for is_packed in PACKED)

    def trace(
        self, kernel: Kernel, inputs: Sequence[Any], varying: Sequence[bool], results: Sequence[Any]
    ) -> Trace | None:
        return self._context.trace(kernel, inputs, varying, results)

    def replay(
        self, parts: Sequence[Traced], inputs: Sequence[Hashable], outputs: Sequence[Hashable], plain: Kernel
    ) -> Kernel:
        return bind_replay(self._context, parts, inputs, outputs, plain)
