"""Kernels that a user registers. They come before a backend's own, and what they give is checked."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from opscope_engine.backends.protocol import Backend, Fusion, Kernel, Link, Resident, Timer, Trace, Traced, named
from opscope_engine.errors import ShapeError
from opscope_engine.graph.inference import compatible
from opscope_engine.ops import Call, Value
from opscope_engine.ops.user_ops import keywords_for
from opscope_engine.tensors import Array, DType, TensorInfo


@dataclass(frozen=True)
class UserKernel:
    function: Callable[..., Any]
    dtypes: tuple[DType, ...] = ()
    """Of the first input. Without any, it serves all."""


YOURS = " (yours)"
"""Ends the name of a user's kernel."""

USER_KERNELS: dict[tuple[str, str, str], UserKernel] = {}
"""By backend, domain and op."""


class WithUserKernels(Backend):
    """It keeps to the kernels that were registered when it was made, so a session never changes its results."""

    def __init__(self, name: str, own: Backend) -> None:
        self._own = own
        self._kernels = {key[1:]: kernel for key, kernel in USER_KERNELS.items() if key[0] == name}

    def supports(self, call: Call) -> bool:
        return self._find(call) is not None or self._own.supports(call)

    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        found = self._find(call)
        return _bound(found.function, call, outputs) if found else self._own.bind(call, outputs)

    def fuse(self, chain: Sequence[Link]) -> Fusion | None:
        ours = list(takewhile(lambda link: self._find(link.call) is None, chain))
        return self._own.fuse(ours) if len(ours) > 1 else None

    def keeps_packed(self, call: Call) -> bool:
        return self._find(call) is None and self._own.keeps_packed(call)

    def trace(
        self, kernel: Kernel, inputs: Sequence[Any], varying: Sequence[bool], results: Sequence[Any]
    ) -> Trace | None:
        return self._own.trace(kernel, inputs, varying, results)

    def replay(
        self, parts: Sequence[Traced], inputs: Sequence[Hashable], outputs: Sequence[Hashable], plain: Kernel
    ) -> Kernel:
        return self._own.replay(parts, inputs, outputs, plain)

    def adopt(self, value: object) -> Resident | None:
        return self._own.adopt(value)

    def timer(self) -> Timer:
        return self._own.timer()

    def _find(self, call: Call) -> UserKernel | None:
        kernel, first = self._kernels.get((call.domain, call.op)), call.input(0)
        if kernel is None or (kernel.dtypes and first and first.dtype is not None and first.dtype not in kernel.dtypes):
            return None
        return kernel


def _bound(function: Callable[..., Any], call: Call, outputs: tuple[Value, ...]) -> Kernel:
    keywords, name = keywords_for(function, call.attrs), getattr(function, "__name__", "kernel")

    def run(*inputs: Array | None) -> list[Array]:
        result = function(*(None if x is None else np.require(x, requirements=["C", "A"]) for x in inputs), **keywords)
        results = result if isinstance(result, tuple | list) else [result]
        if result is None or len(results) < len(outputs):
            raise ShapeError(f"your function {name} must return {len(outputs)} array{'s' * (len(outputs) > 1)}")
        return [_checked(name, np.asarray(array), value) for array, value in zip(results, outputs, strict=False)]

    return named(name + YOURS, run)


def _checked(function: str, array: Array, value: Value) -> Array:
    """Later kernels trust these shapes. The array is copied, since its owner may write to it again."""
    if not compatible(got := TensorInfo(array.shape, array.dtype), due := TensorInfo(value.shape, value.dtype)):
        raise ShapeError(f"your function {function} returned {got}, but the op's output is {due}")
    return array.copy()
