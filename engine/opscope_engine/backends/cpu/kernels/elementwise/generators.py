"""Ops that make a tensor out of shapes and a few numbers."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.layouts import sealed
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.noise import NOISE_OPS, noise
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


@kernel(*NOISE_OPS)
def bind_noise(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    return lambda like=None: noise(call, shape).astype(dtype)


@numeric("AffineGrid")
def bind_affine_grid(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    """`grid[n, ..., :] = theta[n] @ (x, y, [z,] 1)`, for positions that run from -1 to 1 along each axis."""
    shape, dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    sizes = shape[1:-1]
    if call.attrs["align_corners"]:
        axes = [np.linspace(-1, 1, size) for size in sizes]
    else:
        axes = [(2 * np.arange(size) + 1) / size - 1 for size in sizes]
    positions = [grid[..., None].astype(dtype) for grid in np.meshgrid(*axes, indexing="ij", sparse=True)][::-1]

    def run(theta: Array, size: Array) -> Array:
        *factors, shift = np.moveaxis(np.expand_dims(theta, tuple(range(1, len(sizes) + 1))), -1, 0)
        return sum((factor * position for factor, position in zip(factors, positions, strict=True)), shift)

    return run
