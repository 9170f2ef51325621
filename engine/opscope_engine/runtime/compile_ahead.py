"""With an empty cache, a second process compiles a net's kernels from the last, while the run does from the first.

Numba compiles on one thread. The two meet through the cache, so the run never waits for the other, or needs it.
"""

import math
import os
import pickle
import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.jit import only_noting
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import is_cache_empty
from opscope_engine.child_process import ChildProcess
from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Analysis
from opscope_engine.memory import check_fits
from opscope_engine.ops import Call, Value, declaration
from opscope_engine.ops.call import Body
from opscope_engine.runtime.kernels import Kernels
from opscope_engine.runtime.scheduling.stages import is_certain, is_sized, read_only

_SETTING_BYTES = 4 << 10
_LARGEST_CALL = 64 << 20
"""The process gets no constant larger than a setting, and tries no op that reads or gives more than this."""

_ONCE = threading.Lock()


def compile_ahead(analysis: Callable[[], Analysis]) -> None:
    """It acts at most once in a process."""
    if _ONCE.acquire(blocking=False) and is_cache_empty():
        request = distinct_calls(analysis())
        with suppress(RuntimeError):  # The system has no thread to give.
            threading.Thread(target=_ask, args=(request,), name="opscope-compile", daemon=True).start()


def _ask(request: list[Call]) -> None:
    with suppress(OpscopeError, OSError, RuntimeError):
        child = ChildProcess("the compiler")
        try:
            child.start("-m", __name__)
            child.ask([request], lambda: None)
        finally:
            child.close()


def distinct_calls(analysis: Analysis) -> list[Call]:
    """In the net's order, and without their weights."""
    found: dict[Hashable, Call] = {}
    for call in (call for _, graph in analysis.everywhere() for call in graph.calls.values()):
        given = [value for value in call.inputs if value]
        if all(map(is_sized, given)) and not any(isinstance(each, Body) for each in call.attrs.values()):
            key = call.domain, call.op, repr(call.attrs), *[(value.shape, value.dtype) for value in given]
            if given and sum(map(_bytes, given)) <= _LARGEST_CALL:
                inputs = tuple(value and _without_weights(value) for value in call.inputs)
                found.setdefault(key, replace(call, attrs=dict(call.attrs), inputs=inputs))
    return list(found.values())


def _bytes(value: Value) -> int:
    return math.prod(shape_of(value)) * dtype_of(value).itemsize


def _without_weights(value: Value) -> Value:
    return value if is_certain(value) and _bytes(value) <= _SETTING_BYTES else replace(value, data=None)


def kernels_for(calls: Iterable[Call]) -> list[Callable[[], Any]]:
    """A function that compiles each. This leaves the process unable to run a net, since plans keep what they got."""
    kernels = Kernels("cpu", 1)
    with only_noting() as wanted, np.errstate(all="ignore"):
        for call in calls:
            # The run itself reports what is wrong with a node.
            with suppress(Exception):
                declared = declaration(call.domain, call.op, call.opset)
                outputs = declared.infer(call)
                if sum(check_fits("", value.shape, value.dtype) for value in outputs) <= _LARGEST_CALL:
                    kernel = kernels.bind("", declared, call, outputs)
                    kernel(*[value and read_only(_contents(value)) for value in call.inputs])
    return wanted


def _contents(value: Value) -> Any:
    return np.zeros(shape_of(value), value.dtype) if value.data is None else value.data


def _end_with_the_parent() -> None:
    """One that is killed, as a notebook's kernel may be, stops nothing itself. Its end of the pipe closes, though."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    asked = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    for compile_one in reversed(kernels_for(asked)):
        compile_one()
    pickle.dump(None, sys.stdout.buffer)
