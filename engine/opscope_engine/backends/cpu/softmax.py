"""Softmax, LogSoftmax and Hardmax."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.operands import numeric, shape_of
from opscope_engine.backends.cpu.pointers import pointer_to
from opscope_engine.backends.cpu.rows import as_rows, row_peak, row_sum
from opscope_engine.backends.cpu.scalars import like
from opscope_engine.backends.cpu.transcendental import exp
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array

_GROUP = 2048


@jit
def _softmax(start: int, stop: int, x: Array, out: Array, logarithm: bool) -> None:
    """`exp(x − peak) / Σ exp(x − peak)` for each row, which is not empty, or the logarithm of that."""
    length = x.shape[1]
    # Several rows at a time, so that exp is vectorised even where rows are short.
    group = max(1, _GROUP // length)
    for first in range(start, stop, group):
        last = min(first + group, stop)
        for row in range(first, last):
            source, target = pointer_to(x, row * length), pointer_to(out, row * length)
            peak = row_peak(source, length)
            for i in range(length):
                target[i] = source[i] - peak
        target = pointer_to(out, first * length)
        for i in range((last - first) * length):
            target[i] = exp(target[i])
        for row in range(first, last):
            source, target = pointer_to(x, row * length), pointer_to(out, row * length)
            total = row_sum(target, length)
            if logarithm:
                peak, offset = row_peak(source, length), like(source[0], math.log(total))
                for i in range(length):
                    target[i] = source[i] - peak - offset
            else:
                share = like(source[0], 1 / total)
                for i in range(length):
                    target[i] *= share


@numeric("Softmax", "LogSoftmax", "Hardmax")
def bind_softmax(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape = shape_of(outputs[0])
    if 0 in shape:
        return lambda x: x
    first = call.attrs["axis"] % len(shape)
    # Before opset 13 a row is everything from `axis` on.
    axes = (first,) if call.opset >= 13 else tuple(range(first, len(shape)))
    row_shape = tuple(shape[axis] for axis in axes)

    def soft(x: Array) -> Array:
        rows, arrangement = as_rows(context, x, axes)
        out = np.empty(rows.shape, x.dtype)
        context.parallel(_softmax, len(rows), 6 * x.size, rows, out, call.op == "LogSoftmax")
        return arrangement.restore(out, row_shape)

    def hard(x: Array) -> Array:
        rows, arrangement = as_rows(context, x, axes)
        out = np.zeros(rows.shape, x.dtype)
        out[np.arange(len(rows)), rows.argmax(axis=1)] = 1
        return arrangement.restore(out, row_shape)

    return hard if call.op == "Hardmax" else soft
