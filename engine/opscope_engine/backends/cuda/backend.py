"""The backend as the runtime sees it."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu import CpuBackend
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cuda.foreign import adopted
from opscope_engine.backends.cuda.fusion import fused
from opscope_engine.backends.cuda.host_work import bind_on_host, is_host_work
from opscope_engine.backends.cuda.opening import device
from opscope_engine.backends.cuda.registry import entry_for
from opscope_engine.backends.families import import_families
from opscope_engine.backends.protocol import Backend, Fusion, Kernel, Link, Resident, Timer, named
from opscope_engine.ops.call import Call, Value

import_families("opscope_engine.backends.cuda")


def _is_empty(value: Value) -> bool:
    return value.shape is not None and 0 in value.shape and all(isinstance(dim, int) for dim in value.shape)


class CudaBackend(Backend):
    def __init__(self, threads: int) -> None:
        self._host = CpuBackend(threads)

    def _is_for_the_host(self, call: Call) -> bool:
        return is_host_work(call) and self._host.supports(call)

    def supports(self, call: Call) -> bool:
        return self._is_for_the_host(call) or entry_for(call) is not None

    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        if self._is_for_the_host(call):
            return bind_on_host(self._host, call, outputs)
        if all(map(_is_empty, outputs)):
            results = [np.empty(shape_of(value), value.dtype) for value in outputs]
            return named("empty", lambda *inputs: results)
        entry = entry_for(call)
        assert entry is not None
        run = entry.bind(call, outputs)
        return named(entry.name, lambda *inputs: run(inputs))

    def fuse(self, chain: Sequence[Link]) -> Fusion | None:
        first = chain[0]
        return None if self._is_for_the_host(first.call) or _is_empty(first.output) else fused(chain)

    def adopt(self, value: object) -> Resident | None:
        return adopted(value)

    def timer(self) -> Timer:
        return device().timer()
