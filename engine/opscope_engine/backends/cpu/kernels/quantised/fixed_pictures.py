"""Fixed-point pooling and resizing, of NHWC pictures. A task is one row of the output."""

import math
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import flat
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, pointer_to, read, stack_space, words
from opscope_engine.backends.cpu.kernels.quantised.fixed_jobs import bias_of, one_launch, unsigned
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.fixed.bilinear import neighbours
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.ops.windows import window
from opscope_engine.tensors import Array

_CHANNELS_AT_ONCE = 1024
_SUM_WORDS = _CHANNELS_AT_ONCE // 2


class _Pool(NamedTuple):
    height: int
    width: int
    channels: int
    mean: int
    bias: int
    low: int
    high: int
    out_height: int
    out_width: int
    rows: Address
    """Each window's first input, and the one after its last."""
    columns: Address


@jit
def _pool(start: int, stop: int, worker: int, record: int, arrays: int, kind: Any) -> None:
    plan, x, y = read(_Pool, record, 0), elements(kind, words(arrays)[0]), elements(kind, words(arrays)[1])
    totals, rows, columns = elements(np.int32, stack_space(record, _SUM_WORDS)), words(plan.rows), words(plan.columns)
    mean, flip, low, high = plan.mean, np.int32(plan.bias), np.int32(plan.low), np.int32(plan.high)
    for task in range(start, stop):
        picture, row = divmod(task, plan.out_height)
        for column in range(plan.out_width):
            top, bottom, left, right = rows[2 * row], rows[2 * row + 1], columns[2 * column], columns[2 * column + 1]
            for first in range(0, plan.channels, _CHANNELS_AT_ONCE):
                channels = min(_CHANNELS_AT_ONCE, plan.channels - first)
                for c in range(channels):
                    totals[c] = 0 if mean else low
                for down in range(top, bottom):
                    for across in range(left, right):
                        pixel = ahead(x, ((picture * plan.height + down) * plan.width + across) * plan.channels + first)
                        for c in range(channels):
                            value = np.int32((pixel[c] ^ flip) - flip)
                            totals[c] = totals[c] + value if mean else max(totals[c], value)
                count = (bottom - top) * (right - left)
                target = ahead(y, (task * plan.out_width + column) * plan.channels + first)
                for c in range(channels):
                    # The quotient is exact enough in float64 to be truncated, and that division vectorises.
                    value = np.int32(totals[c] / count + (0.5 if totals[c] > 0 else -0.5)) if mean else totals[c]
                    target[c] = min(max(value, low), high)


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
    plan = _Pool(*sizes, call.attrs["mean"], bias_of(dtype), *call.attrs["limits"], *shape[1:3], rows, columns)
    cycles = math.prod(shape) * (math.prod(placed.kernel) + 8) // 4
    launch = context.job(job_entry(_pool, unsigned(dtype)), shape[0] * shape[1], cycles, plan)
    return one_launch(context, launch, outputs[0])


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
