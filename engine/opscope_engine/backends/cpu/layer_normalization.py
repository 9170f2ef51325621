"""LayerNormalization and RMSNormalization."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.formulas import scale_shift
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.layouts import Ints, sealed
from opscope_engine.backends.cpu.mapping import apply
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.pointers import pointer_to
from opscope_engine.backends.cpu.rows import as_rows, row_sum
from opscope_engine.backends.cpu.scalars import like
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


@jit
def _normalize(
    start: int, stop: int, x: Array, scale: Array, bias: Array, epsilon: float, centre: bool, out: Array, stats: Array
) -> None:
    """`(x − mean) / sqrt(variance + epsilon) × scale + bias` by row. `stats` gets the mean and the inverse root."""
    length = x.shape[1]
    scales, biases = pointer_to(scale, 0), pointer_to(bias, 0)
    for row in range(start, stop):
        source, target = pointer_to(x, row * length), pointer_to(out, row * length)
        mean = like(stats[0, row], row_sum(source, length) / length if centre else 0.0)
        for i in range(length):
            target[i] = (source[i] - mean) * (source[i] - mean)
        factor = like(mean, 1 / math.sqrt(row_sum(target, length) / length + epsilon))
        for i in range(length):
            target[i] = scale_shift((source[i] - mean) * factor, scales[i], biases[i])
        stats[0, row], stats[1, row] = mean, factor


def _as_row(weight: Array, row_shape: Ints, dtype: DType) -> Array:
    if weight.size != math.prod(row_shape):
        weight = np.broadcast_to(weight.reshape(weight.shape[-len(row_shape) :]), row_shape)
    return sealed(weight.reshape(-1), dtype)


@numeric("LayerNormalization", "RMSNormalization")
def bind_layer_normalization(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype = shape_of(call.inputs[0]), dtype_of(call.inputs[0])
    axes = tuple(range(call.attrs["axis"] % len(shape), len(shape)))
    row_shape = shape[axes[0] :]
    epsilon, centre = float(call.attrs["epsilon"]), call.op == "LayerNormalization"
    ones, zeros = (sealed(np.full(math.prod(row_shape), value, dtype)) for value in (1, 0))
    # Weights may also vary from row to row, though few do.
    same_for_all_rows = all(math.prod(shape_of(value)[: -len(axes)]) == 1 for value in call.inputs[1:] if value)

    def run(x: Array, scale: Array, bias: Array | None = None) -> list[Array]:
        rows, arrangement = as_rows(context, x, axes)
        weights = ones, zeros
        if same_for_all_rows:
            weights = _as_row(scale, row_shape, dtype), zeros if bias is None else _as_row(bias, row_shape, dtype)
        out, stats = np.empty(rows.shape, dtype), np.zeros((2, len(rows)), dtype)
        context.parallel(_normalize, len(rows), 4 * x.size, rows, *weights, epsilon, centre, out, stats)
        y = arrangement.restore(out, row_shape)
        if not same_for_all_rows:
            y = apply(context, scale_shift, dtype, y, scale, np.zeros((), dtype) if bias is None else bias)
        results = [y, *(arrangement.restore(stats[place], (1,) * len(axes)) for place in range(len(outputs) - 1))]
        return [result.astype(value.dtype, copy=False) for result, value in zip(results, outputs, strict=True)]

    return run
