"""Softmax, LogSoftmax and Hardmax."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import ahead, elements, words
from opscope_engine.backends.cpu.jit.scalars import like, map_run
from opscope_engine.backends.cpu.kernels.reduce.rows import as_rows, bind_rows, row_peak, row_sum
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd.transcendental import exp_of_negative
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_GROUP = 2048


@jit
def _softmax(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """`exp(x − peak) / Σ exp(x − peak)` for each row, which is not empty."""
    length, x, out = words(record)[0], elements(dtype, words(arrays)[0]), elements(dtype, words(arrays)[1])
    # Several rows at a time, so that exp is vectorised even where rows are short.
    group = _GROUP // length + 1
    for first in range(start, stop, group):
        last = min(first + group, stop)
        for row in range(first, last):
            source, target = ahead(x, row * length), ahead(out, row * length)
            peak = row_peak(source, length)
            for i in range(length):
                target[i] = source[i] - peak
        target = ahead(out, first * length)
        map_run(exp_of_negative, (last - first) * length, target, (target,))
        for row in range(first, last):
            target = ahead(out, row * length)
            share = like(target[0], 1 / row_sum(target, length))
            for i in range(length):
                target[i] *= share


@jit
def _log_softmax(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """`x − peak − log Σ exp(x − peak)` for each row, which is not empty."""
    length, x, out = words(record)[0], elements(dtype, words(arrays)[0]), elements(dtype, words(arrays)[1])
    for row in range(start, stop):
        source, target = ahead(x, row * length), ahead(out, row * length)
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

    def hard(x: Array) -> Array:
        rows, arrangement = as_rows(context, x, axes)
        out = np.zeros(rows.shape, x.dtype)
        out[np.arange(len(rows)), rows.argmax(axis=1)] = 1
        return arrangement.restore(out, row_shape)

    if call.op == "Hardmax":
        return hard
    dtype, length = dtype_of(outputs[0]), math.prod(row_shape)
    entry = job_entry(_softmax if call.op == "Softmax" else _log_softmax, dtype)
    launch = context.job(entry, math.prod(shape) // length, 3 * math.prod(shape), [length])
    run = bind_rows(context, shape, dtype, axes, launch)
    return named("softmax by rows", traceable(lambda x: run(x)[0]))
