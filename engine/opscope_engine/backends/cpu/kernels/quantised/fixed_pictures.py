"""Fixed-point pooling and resizing, of NHWC pictures. A task is one row of the output."""

import math

import numpy as np

from opscope_engine.backends.cpu.channels_last import flat
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.kernels.quantised.fixed_tables import bias_of, bytes_of, unsigned
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.fixed.bilinear import neighbours
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.ops.windows import window
from opscope_engine.tensors import Array


@jit
def _pool(start: int, stop: int, x: Array, rows: Array, columns: Array, how: Array, y: Array) -> None:
    """`rows` and `columns` give each window's first input and the one after its last."""
    height, width, channels, mean, bias, low, high = how[0], how[1], how[2], how[3], how[4], how[5], how[6]
    totals, flip = np.empty(channels, np.int32), np.int32(bias)
    for task in range(start, stop):
        picture, row = task // len(rows), task % len(rows)
        for column in range(len(columns)):
            for c in range(channels):
                totals[c] = 0 if mean else low
            for down in range(rows[row, 0], rows[row, 1]):
                for across in range(columns[column, 0], columns[column, 1]):
                    pixel = pointer_to(x, ((picture * height + down) * width + across) * channels)
                    for c in range(channels):
                        value = np.int32((pixel[c] ^ flip) - flip)
                        totals[c] = totals[c] + value if mean else max(totals[c], value)
            count = (rows[row, 1] - rows[row, 0]) * (columns[column, 1] - columns[column, 0])
            target = pointer_to(y, (task * len(columns) + column) * channels)
            for c in range(channels):
                # The quotient is exact enough in float64 to be truncated, and that division vectorises.
                value = np.int32(totals[c] / count + (0.5 if totals[c] > 0 else -0.5)) if mean else totals[c]
                target[c] = min(max(value, np.int32(low)), np.int32(high))


@kernel("FixedPool", domain=PRIMITIVE_DOMAIN)
def bind_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sizes, shape, dtype = shape_of(call.inputs[0])[1:], shape_of(outputs[0]), dtype_of(outputs[0])
    placed = window(call.attrs["window"], sizes[:2], call.attrs["kernel"])
    rows, columns = (
        np.add.outer(np.arange(count) * stride - begin, (0, taps)).clip(0, size)
        for count, stride, begin, taps, size in zip(
            placed.output, placed.strides, placed.begin, placed.kernel, sizes[:2], strict=True
        )
    )
    how, size = np.array([*sizes, call.attrs["mean"], bias_of(dtype), *call.attrs["limits"]]), math.prod(shape)
    tasks, work, stored = shape[0] * shape[1], size * (math.prod(placed.kernel) + 8) // 4, unsigned(dtype)

    def run(x: Array) -> Array:
        y = np.empty(size, stored)
        context.parallel(_pool, tasks, work, bytes_of(x).view(stored), rows, columns, how, y)
        return np.ndarray(shape, dtype, y)

    return run


@jit
def _blend(
    start: int, stop: int, x: Array, sizes: Array, rows: Array, down: Array, columns: Array, across: Array, y: Array
) -> None:
    """The weights' dtype decides the arithmetic: float32 in this order, or integers with 20 bits after the point."""
    height, width, channels = sizes[0], sizes[1], sizes[2]
    for task in range(start, stop):
        picture, row = task // len(rows), task % len(rows)
        upper, lower = (picture * height + rows[row, 0]) * width, (picture * height + rows[row, 1]) * width
        top, bottom = down[row, 0], down[row, 1]
        for column in range(len(columns)):
            first, second, left, right = columns[column, 0], columns[column, 1], across[column, 0], across[column, 1]
            a, b = pointer_to(x, (upper + first) * channels), pointer_to(x, (lower + first) * channels)
            c, d = pointer_to(x, (upper + second) * channels), pointer_to(x, (lower + second) * channels)
            target = pointer_to(y, (task * len(columns) + column) * channels)
            for i in range(channels):
                total = a[i] * top * left + b[i] * bottom * left + c[i] * top * right + d[i] * bottom * right
                if isinstance(total, np.float32):
                    target[i] = np.int32(total + np.float32(0.5))
                else:
                    target[i] = (np.int64(total) + 2**19 - (total < 0)) >> 20


@kernel("FixedBilinear", domain=PRIMITIVE_DOMAIN)
def bind_bilinear(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sizes, shape, dtype = np.array(shape_of(call.inputs[0])[1:]), shape_of(outputs[0]), dtype_of(outputs[0])
    tables = [table for axis in (0, 1) for table in neighbours(call.attrs, dtype, int(sizes[axis]), shape[axis + 1])]

    def run(x: Array) -> Array:
        y = np.empty(math.prod(shape), dtype)
        context.parallel(_blend, shape[0] * shape[1], 4 * y.size, flat(x, dtype), sizes, *tables, y)
        return y.reshape(shape)

    return run
