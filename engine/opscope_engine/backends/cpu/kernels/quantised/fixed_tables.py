"""Functions of one or two small integers, which are tabulated when they are bound and then looked up."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array, DType

_BYTE = np.dtype(np.uint8)
_LOOKUP_WORK = 2


def bytes_of(x: Array) -> Array:
    """The bytes of `x` in C order. Always read-only, or Numba would compile each kernel twice."""
    elements = x.ravel().view(_BYTE)
    # By position, as the keyword takes as long as all the rest.
    elements.setflags(False)  # type: ignore[call-arg]
    return elements


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def bias_of(dtype: DType) -> int:
    """Flipping these bits of a stored value, read as unsigned, adds this to it. So one kernel serves both signs."""
    return -int(np.iinfo(dtype).min)


def _every_value(dtype: DType) -> Array:
    """In the order of their bits."""
    return np.arange(256**dtype.itemsize).astype(dtype).astype(np.int64)


@jit
def _look_up(start: int, stop: int, x: Array, table: Array, y: Array) -> None:
    keys, values = pointer_to(x, start), pointer_to(y, start)
    for i in range(stop - start):
        values[i] = table[keys[i]]


@jit
def _look_up_pairs(start: int, stop: int, a: Array, b: Array, table: Array, y: Array) -> None:
    rows, columns, entries, values = (
        pointer_to(a, start),
        pointer_to(b, start),
        pointer_to(table, 0),
        pointer_to(y, start),
    )
    for i in range(stop - start):
        values[i] = entries[rows[i] * 256 + columns[i]]


@kernel("FixedTable", domain=PRIMITIVE_DOMAIN)
def bind_table(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype, source = shape_of(outputs[0]), dtype_of(outputs[0]), dtype_of(call.inputs[0])
    table = call.attrs["function"](_every_value(source)).astype(dtype).view(unsigned(dtype))
    size, keys = math.prod(shape), unsigned(source)

    def run(x: Array) -> Array:
        y = np.empty(size, table.dtype)
        context.parallel(_look_up, size, size * _LOOKUP_WORK, bytes_of(x).view(keys), table, y)
        return np.ndarray(shape, dtype, y)

    return run


@kernel("FixedPairTable", domain=PRIMITIVE_DOMAIN)
def bind_pair_table(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    rows, columns = (_every_value(dtype_of(value)) for value in call.inputs)
    table = call.attrs["function"](rows[:, None], columns).astype(dtype).ravel().view(_BYTE)
    size = math.prod(shape)

    def run(a: Array, b: Array) -> Array:
        if a.size != size or b.size != size:
            a, b = np.broadcast_arrays(a, b)
        y = np.empty(size, _BYTE)
        context.parallel(_look_up_pairs, size, size * _LOOKUP_WORK, bytes_of(a), bytes_of(b), table, y)
        return np.ndarray(shape, dtype, y)

    return run
