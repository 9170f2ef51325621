"""Ops that make a tensor out of shapes and a few numbers."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.layouts import sealed
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


@kernel("Shape")
def bind_shape(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sizes = sealed(np.array(shape_of(call.inputs[0])[call.attrs.get("start") : call.attrs.get("end")], np.int64))
    return lambda x: sizes


@kernel("Size")
def bind_size(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    size = math.prod(shape_of(call.inputs[0]))
    return lambda x: np.array(size, np.int64)


@kernel("ConstantOfShape")
def bind_constant_of_shape(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    value = np.array(call.attrs.get("value", 0), dtype_of(outputs[0]))
    filled = np.broadcast_to(value.reshape(()), shape_of(outputs[0]))
    return lambda shape: filled


@numeric("Range")
def bind_range(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (count,), dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    return lambda start, limit, delta: start.reshape(()) + np.arange(count).astype(dtype) * delta.reshape(())


@kernel("EyeLike")
def bind_eye_like(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (rows, columns), dtype = shape_of(outputs[0]), dtype_of(outputs[0])

    def run(x: Array) -> Array:
        return np.eye(rows, columns, call.attrs["k"], dtype)

    return run
