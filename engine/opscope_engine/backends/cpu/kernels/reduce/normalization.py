"""Normalisations over channels, instances and groups, built from folds and elementwise formulas."""

import functools
import math
import operator

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import like, scalar
from opscope_engine.backends.cpu.kernels.elementwise.formulas import scale_shift, square
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply, bind_expression, expression
from opscope_engine.backends.cpu.kernels.elementwise.programs import Step, Term, constant
from opscope_engine.backends.cpu.kernels.movement.copying import copy_into
from opscope_engine.backends.cpu.kernels.reduce import folding
from opscope_engine.backends.cpu.kernels.reduce.folding import fold
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.simd.transcendental import exp, log
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


def batch_norm_terms(
    dtype: DType, epsilon: float, scale: Array, bias: Array, mean: Array, variance: Array
) -> tuple[Array, Array]:
    """The factor and the shift with which `scale_shift` is BatchNormalization."""
    factor = (scale / np.sqrt(variance.astype(np.float64) + epsilon)).astype(dtype)
    return factor, (bias - mean.astype(np.float64) * factor).astype(dtype)


def _is_inference(call: Call) -> bool:
    return not call.attrs.get("training_mode") and not any(call.wanted[1:])


def _per_channel(call: Call, dtype: DType, *weights: Array) -> list[Array]:
    rank = len(shape_of(call.inputs[0]))
    pair = batch_norm_terms(dtype, call.attrs["epsilon"], *weights)
    return [term.reshape(term.shape + (1,) * (rank - 1 - term.ndim)) for term in pair]


def _constant_weights(call: Call) -> list[Array] | None:
    constants = [value.data for value in call.inputs[1:] if value is not None and value.data is not None]
    return constants if len(constants) == 4 else None


@expression("BatchNormalization")
def batch_normalization(call: Call, dtype: DType, x: Term, *weights: Term) -> Step | None:
    if not (constants := _constant_weights(call)):
        return None
    return Step(scale_shift, dtype, (x, *(constant(term, dtype) for term in _per_channel(call, dtype, *constants))))


@numeric("BatchNormalization", when=_is_inference)
def bind_batch_normalization(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    if len(outputs) == 1 and _constant_weights(call):
        return bind_expression(call, outputs, context)
    dtype, unwanted = dtype_of(outputs[0]), [None] * (len(outputs) - 1)
    return lambda x, *weights: [apply(context, scale_shift, dtype, x, *_per_channel(call, dtype, *weights)), *unwanted]


def _centred(context: Context, x: Array, axes: Ints, then: Ints = ()) -> tuple[Array, Array]:
    """`x − mean`, and the float64 variance, over `axes` and `then`.

    Folding those one after the other needs no copy, even where they lie apart in memory.
    """
    count = math.prod(x.shape[axis] for axis in axes + then)

    def average(how: folding.Fold, values: Array) -> Array:
        total = fold(context, how, values, axes)
        return np.asarray((fold(context, folding.SUM, total, then) if then else total) / max(count, 1))

    centred = apply(context, operator.sub, x.dtype, x, average(folding.SUM, x).astype(x.dtype))
    return centred, average(folding.SUM_OF_SQUARES, centred)


@numeric("InstanceNormalization", "GroupNormalization")
def bind_group_normalization(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype, epsilon = shape_of(outputs[0]), dtype_of(outputs[0]), call.attrs["epsilon"]
    if 0 in shape:
        return lambda x, scale, bias: x
    groups = call.attrs.get("num_groups", shape[1])
    grouped = (shape[0], groups, shape[1] // groups, *shape[2:])
    spatial = tuple(range(3, len(grouped)))
    # Before opset 21 GroupNormalization has a weight for each group, not for each channel.
    weight_shape = (groups, -1, *[1] * len(spatial))

    def run(x: Array, scale: Array, bias: Array) -> Array:
        centred, variance = _centred(context, x.reshape(grouped), spatial, (2,) if grouped[2] > 1 else ())
        factor = (scale.reshape(weight_shape) / np.sqrt(variance + epsilon)).astype(dtype)
        return apply(context, scale_shift, dtype, centred, factor, bias.reshape(weight_shape)).reshape(shape)

    return run


@numeric("MeanVarianceNormalization")
def bind_mean_variance_normalization(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    rank, dtype = len(shape_of(outputs[0])), dtype_of(outputs[0])
    axes = tuple(sorted({axis % rank for axis in call.attrs["axes"]} or range(rank)))
    epsilon = call.attrs.get("epsilon", 1e-9)

    def run(x: Array) -> Array:
        centred, variance = _centred(context, x, axes)
        return apply(context, operator.truediv, dtype, centred, np.asarray(np.sqrt(variance) + epsilon, dtype))

    return run


@scalar
def _over_norm(x: float, norm: float) -> float:
    return like(x, 0) if norm == like(x, 0) else x / norm


@numeric("LpNormalization")
def bind_lp_normalization(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    axes, dtype = (call.attrs["axis"] % len(shape_of(outputs[0])),), dtype_of(outputs[0])

    def run(x: Array) -> Array:
        if call.attrs["p"] == 1:
            norm = fold(context, folding.SUM_OF_SIZES, x, axes)
        else:
            norm = np.sqrt(fold(context, folding.SUM_OF_SQUARES, x, axes))
        return apply(context, _over_norm, dtype, x, norm.astype(dtype))

    return run


@scalar
def _times_power(x: float, base: float, exponent: float) -> float:
    return x * exp(exponent * log(base))


@numeric("LRN")
def bind_lrn(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (batch, channels, *spatial), dtype, size = shape_of(outputs[0]), dtype_of(outputs[0]), call.attrs["size"]
    before, after = min((size - 1) // 2, channels), min(size // 2, channels)
    settings = call.attrs["alpha"] / size, call.attrs["bias"], -call.attrs["beta"]
    share, bias, exponent = (np.array(setting, dtype) for setting in settings)
    add = functools.partial(apply, context, operator.add, dtype)

    def run(x: Array) -> Array:
        squares = context.empty_like(x, (batch, before + channels + after, *spatial))
        squares.fill(0)
        copy_into(context, squares[:, before : before + channels], apply(context, square, dtype, x))
        total = functools.reduce(add, (squares[:, first : first + channels] for first in range(before + after + 1)))
        return apply(context, _times_power, dtype, x, apply(context, scale_shift, dtype, total, share, bias), exponent)

    return run
