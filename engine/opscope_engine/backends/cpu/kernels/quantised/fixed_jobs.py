"""What the small fixed-point kernels share: each is one job, compiled for the sizes of its elements."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit.pointers import words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, DType


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def bias_of(dtype: DType) -> int:
    """Flipping these bits of a stored value, read as unsigned, adds this to it. So one kernel serves both signs."""
    return -int(np.iinfo(dtype).min)


def pair_of(source: DType, target: DType) -> DType:
    """The kind of a job that works on two dtypes."""
    return np.dtype([("x", source), ("y", target)])


@intrinsic
def typed_pair(typing: Any, pair: Any, first: Any, second: Any) -> tuple[Any, Callable[..., Any]]:
    """Two addresses as pointers to the dtypes of a `pair_of`."""
    pointers = types.Tuple([types.CPointer(pair.dtype.typeof(field)) for field in "xy"])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = map(builder.inttoptr, values[1:], map(context.get_value_type, pointers))
        return context.make_tuple(builder, pointers, list(typed))

    return pointers(pair, types.intp, types.intp), generate


@scalar
def pointers_to(pair: Any, arrays: int) -> Any:
    """A launch's first two arrays."""
    return typed_pair(pair, words(arrays)[0], words(arrays)[1])


def one_launch(context: Context, launch: Launch, y: Value) -> Kernel:
    """The kernel whose launch takes its inputs in C order, and then its result."""
    allocate = context.allocator(shape_of(y), dtype_of(y))

    def run(*inputs: Array) -> Array:
        y = allocate()
        launch(*[contiguous(context, x) for x in inputs], y)
        return y

    return traceable(run)
