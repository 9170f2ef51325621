"""LayerNormalization and RMSNormalization."""

import math
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, read, words
from opscope_engine.backends.cpu.jit.scalars import like
from opscope_engine.backends.cpu.kernels.elementwise.formulas import scale_shift
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.reduce.rows import bind_rows, row_sum
from opscope_engine.backends.cpu.layouts import Ints, sealed
from opscope_engine.backends.cpu.operands import FLOAT64, dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


class _Plan(NamedTuple):
    rows: int
    length: int
    centre: int
    epsilon: Address


@jit
def _normalize(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """`(x − mean) / sqrt(variance + epsilon) × scale + bias` by row. `stats` gets the means and the inverse roots."""
    plan, places = read(_Plan, record, 0), words(arrays)
    x, out, stats = elements(dtype, places[0]), elements(dtype, places[1]), elements(dtype, places[4])
    scales, biases = elements(dtype, places[2]), elements(dtype, places[3])
    length, epsilon = plan.length, elements(FLOAT64, plan.epsilon)[0]
    for row in range(start, stop):
        source, target = ahead(x, row * length), ahead(out, row * length)
        mean = like(stats[row], row_sum(source, length) / length if plan.centre else 0.0)
        for i in range(length):
            target[i] = (source[i] - mean) * (source[i] - mean)
        factor = like(mean, 1 / math.sqrt(row_sum(target, length) / length + epsilon))
        for i in range(length):
            target[i] = scale_shift((source[i] - mean) * factor, scales[i], biases[i])
        stats[row], stats[plan.rows + row] = mean, factor


def _as_row(weight: Array, row_shape: Ints, dtype: DType) -> Array:
    if weight.size != math.prod(row_shape):
        weight = np.broadcast_to(weight.reshape(weight.shape[-len(row_shape) :]), row_shape)
    return sealed(weight.reshape(-1), dtype)


@numeric("LayerNormalization", "RMSNormalization")
def bind_layer_normalization(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype = shape_of(call.inputs[0]), dtype_of(call.inputs[0])
    axes = tuple(range(call.attrs["axis"] % len(shape), len(shape)))
    row_shape = shape[axes[0] :]
    rows, epsilon = math.prod(shape[: axes[0]]), np.array(call.attrs["epsilon"], FLOAT64)
    plan = _Plan(rows, math.prod(row_shape), call.op == "LayerNormalization", epsilon)
    normalize = bind_rows(
        context, shape, dtype, axes, context.job(job_entry(_normalize, dtype), rows, math.prod(shape), plan)
    )
    ones, zeros = (sealed(np.full(math.prod(row_shape), value, dtype)) for value in (1, 0))
    # Weights may also vary from row to row, though few do.
    same_for_all_rows = all(math.prod(shape_of(value)[: -len(axes)]) == 1 for value in call.inputs[1:] if value)

    scale_row, bias_row = (
        context.prepared(value, _as_row, row_shape, dtype) if value and same_for_all_rows else lambda _, row=row: row
        for value, row in ((call.input(1), ones), (call.input(2), zeros))
    )

    allocate_stats = context.allocator((2, rows), dtype)

    def run(x: Array, scale: Array, bias: Any = None) -> Array | list[Array]:
        stats = allocate_stats()
        y, arrangement = normalize(x, scale_row(scale), bias_row(bias), stats)
        if not same_for_all_rows:
            y = apply(context, scale_shift, dtype, y, scale, np.zeros((), dtype) if bias is None else bias)
        if len(outputs) == 1:
            return y.astype(dtype_of(outputs[0]), copy=False)
        results = [y, *(arrangement.restore(stats[place], (1,) * len(axes)) for place in range(len(outputs) - 1))]
        return [result.astype(value.dtype, copy=False) for result, value in zip(results, outputs, strict=True)]

    return named("normalisation by rows", traceable(run))
