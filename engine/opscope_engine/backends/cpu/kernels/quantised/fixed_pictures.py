"""Fixed-point pooling and resizing, of NHWC pictures. A task is one row of the output."""

import math
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import flat
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.kernels.quantised.fixed_jobs import bias_of, one_launch, pair_of, typed_pair, unsigned
from opscope_engine.backends.cpu.operands import INT64, dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.fixed.bilinear import neighbours
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.ops.windows import window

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
    (height, width, channels), (low, high), reached = sizes, call.attrs["limits"], (shape[1], shape[2])
    plan = _Pool(height, width, channels, call.attrs["mean"], bias_of(dtype), low, high, *reached, rows, columns)
    cycles = math.prod(shape) * (math.prod(placed.kernel) + 8) // 4
    launch = context.job(job_entry(_pool, unsigned(dtype)), shape[0] * shape[1], cycles, plan)
    return one_launch(context, launch, outputs[0])


class _Blend(NamedTuple):
    """For each output row and column, the two inputs that it lies between, and their weights."""

    height: int
    width: int
    channels: int
    out_height: int
    out_width: int
    rows: Address
    columns: Address
    down: Address
    across: Address


@jit
def _blend(start: int, stop: int, worker: int, record: int, arrays: int, pair: Any) -> None:
    """The `pair` is the dtype of the pictures and that of the weights.

    The weights decide the arithmetic: float32 in this order, or integers with 20 bits after the point.
    """
    plan = read(_Blend, record, 0)
    (x, down), (y, across) = (
        typed_pair(pair, words(arrays)[0], plan.down),
        typed_pair(pair, words(arrays)[1], plan.across),
    )
    (height, width, channels), rows, columns = plan[:3], words(plan.rows), words(plan.columns)
    for task in range(start, stop):
        picture, row = divmod(task, plan.out_height)
        upper, lower = (picture * height + rows[2 * row]) * width, (picture * height + rows[2 * row + 1]) * width
        top, bottom = down[2 * row], down[2 * row + 1]
        for column in range(plan.out_width):
            first, second = columns[2 * column], columns[2 * column + 1]
            left, right = across[2 * column], across[2 * column + 1]
            a, b = ahead(x, (upper + first) * channels), ahead(x, (lower + first) * channels)
            c, d = ahead(x, (upper + second) * channels), ahead(x, (lower + second) * channels)
            target = ahead(y, (task * plan.out_width + column) * channels)
            for i in range(channels):
                total = a[i] * top * left + b[i] * bottom * left + c[i] * top * right + d[i] * bottom * right
                if isinstance(total, np.float32):
                    target[i] = np.int32(total + np.float32(0.5))
                else:
                    target[i] = (np.int64(total) + 2**19 - (total < 0)) >> 20


@kernel("FixedBilinear", domain=PRIMITIVE_DOMAIN)
def bind_bilinear(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (_, height, width, channels), shape, dtype = shape_of(call.inputs[0]), shape_of(outputs[0]), dtype_of(outputs[0])
    rows, down = neighbours(call.attrs, dtype, height, shape[1])
    columns, across = neighbours(call.attrs, dtype, width, shape[2])
    tables = flat(rows, INT64), flat(columns, INT64), flat(down, down.dtype), flat(across, down.dtype)
    plan = _Blend(height, width, channels, shape[1], shape[2], *tables)
    launch = context.job(job_entry(_blend, pair_of(dtype, down.dtype)), shape[0] * shape[1], math.prod(shape), plan)
    return one_launch(context, launch, outputs[0])
