"""The table of ops that run on the device. Each op family's file enters its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from opscope_engine.backends.cpu.operands import has_type, is_plain
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Step
from opscope_engine.backends.cuda.memory import Fetch, Inputs, Shape, fetcher
from opscope_engine.ops.call import Call, Value

Binder: TypeAlias = Callable[[Call, tuple[Value, ...]], Callable[[Inputs], Any]]
"""It plans for one set of shapes. The result takes the node's inputs as one sequence. Some output is not empty."""

Head: TypeAlias = Callable[[Call, Shape, Sequence[Step]], Fetch]
"""A binder for an op with one float32 result of the given shape, whose kernel can go on with further steps."""

Condition: TypeAlias = Callable[[Call], bool]


@dataclass(frozen=True)
class Entry:
    name: str
    """For the profile."""
    supports: Condition
    bind: Binder
    head: Head | None = None


_ENTRIES: dict[tuple[str, str], list[Entry]] = {}


def entry_for(call: Call) -> Entry | None:
    return next((entry for entry in _ENTRIES.get((call.domain, call.op), ()) if entry.supports(call)), None)


def is_float32(call: Call) -> bool:
    return has_type(call, 0, {"float32"})


def rank_of(call: Call) -> int:
    """Of the first input; 0 while it is unknown."""
    first = call.inputs[0]
    return len(first.shape or ()) if first else 0


def input_of(call: Call, position: int) -> Fetch:
    return fetcher(call.inputs[position], position)


def kernel(name: str, *ops: str, domain: str = "", when: Condition = is_plain) -> Callable[[Binder], Binder]:
    def register(binder: Binder) -> Binder:
        for op in ops:
            _ENTRIES.setdefault((domain, op), []).append(Entry(name, when, binder))
        return binder

    return register


def head(name: str, *ops: str, when: Condition = lambda call: True) -> Callable[[Head], Head]:
    """Register a `Head`, for calls whose first input is float32 and of which only the first output is wanted."""

    def supports(call: Call) -> bool:
        return is_float32(call) and not any(call.wanted[1:]) and when(call)

    def register(binder: Head) -> Head:
        def bind(call: Call, outputs: tuple[Any, ...]) -> Fetch:
            return binder(call, outputs[0].shape, ())

        for op in ops:
            _ENTRIES.setdefault(("", op), []).append(Entry(name, supports, bind, binder))
        return binder

    return register
