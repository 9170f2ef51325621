"""Softmax, LogSoftmax and Hardmax."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.operands import numeric, shape_of
from opscope_engine.backends.cpu.pointers import pointer_to
from opscope_engine.backends.cpu.rows import as_rows, row_peak, row_sum
from opscope_engine.backends.cpu.scalars import like, map_run
from opscope_engine.backends.cpu.transcendental import exp_of_negative
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array

_GROUP = 2048


@jit
def _softmax(start: int, stop: int, x: Array, out: Array) -> None:
    """`exp(x − peak) / Σ exp(x − peak)` for each row, which is not empty."""
    length = x.shape[1]
    # Several rows at a time, so that exp is vectorised even where rows are short.
    group = _GROUP // length + 1
    for first in range(start, stop, group):
        last = min(first + group, stop)
        for row in range(first, last):
            source, target = pointer_to(x, row * length), pointer_to(out, row * length)
            peak = row_peak(source, length)
            for i in range(length):
                target[i] = source[i] - peak
        target = pointer_to(out, first * length)
        map_run(exp_of_negative, (last - first) * length, target, (target,))
        for row in range(first, last):
            target = pointer_to(out, row * length)
            share = like(target[0], 1 / row_sum(target, length))
            for i in range(length):
                target[i] *= share


@jit
def _log_softmax(start: int, stop: int, x: Array, out: Array) -> None:
    """`x − peak − log Σ exp(x − peak)` for each row, which is not empty."""
    length = x.shape[1]
    for row in range(start, stop):
        source, target = pointer_to(x, row * length), pointer_to(out, row * length)
        peak = row_peak(source, length)
        # The peak's term is 1, which would swallow tiny ones, so it is left out of the sum.
        peaks = 0
        for i in range(length):
            below = source[i] - peak
            peaks += below == 0
            target[i] = like(peak, 0) if below == 0 else exp_of_negative(below)
        offset = like(peak, math.log1p(row_sum(target, length) + (peaks - 1)))
        for i in range(length):
            target[i] = source[i] - peak - offset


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
        context.parallel(_softmax if call.op == "Softmax" else _log_softmax, len(rows), 6 * x.size, rows, out)
        return arrangement.restore(out, row_shape)

    def hard(x: Array) -> Array:
        rows, arrangement = as_rows(context, x, axes)
        out = np.zeros(rows.shape, x.dtype)
        out[np.arange(len(rows)), rows.argmax(axis=1)] = 1
        return arrangement.restore(out, row_shape)

    return hard if call.op == "Hardmax" else soft
