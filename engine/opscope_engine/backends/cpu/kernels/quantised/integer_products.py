"""Convolutions and matrix products of quantised tensors. Sums are exact, in 32 bits that wrap as ONNX Runtime's do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.channels_last import channels_last_view, flat, to_channels_first
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.kernels.conv.convolution import plan_convolution
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, BIASED, pack_bias
from opscope_engine.backends.cpu.kernels.matmul.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.kernels.quantised.fixed_convolution import bind_conv, bind_matmul
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.registry import Binder, kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_SHORT, _SUM, _SCALE = np.dtype(np.int16), np.dtype(np.int32), np.dtype(np.float32)

_Places: TypeAlias = tuple[int, int, int, int, int | None]
"""Which of a call's inputs are the data, its zero point, the weights, their zero point, and the bias."""

_Sums: TypeAlias = Callable[..., Array]
"""From the arrays at those places to the int32 sums."""


@dataclass(frozen=True)
class _Axes:
    """The orders that bring the data's and the weights' depth last, and the axis of a vector of data zero points."""

    x: Ints
    w: Ints
    x_zero: int


def _along(parameter: Array, rank: int, axis: int) -> Array:
    """A scale or zero point, shaped to broadcast against a tensor of `rank`. A vector runs along `axis`."""
    if parameter.size == 1:
        return parameter.reshape(())
    if parameter.ndim > 1:
        return parameter
    return parameter.reshape(-1, *(1,) * (rank - 1 - axis % rank))


def _centred(stored: Array, zero: Array | None, axis: int, dtype: DType = _SUM) -> Array:
    """`stored − zero`, after which padding with zeros is right."""
    if zero is None:
        return stored.astype(dtype)
    return np.subtract(stored, _along(zero, stored.ndim, axis), dtype=dtype)


def _pack_centred(
    w: Array, zero: tuple[bytes, DType, Any] | None, axis: int, pack: Callable[..., Array], *args: Any
) -> Array:
    points = None if zero is None else np.frombuffer(zero[0], zero[1]).reshape(zero[2])
    return pack(_centred(w, points, axis), *args)


def _prepared_weights(
    context: Context, w: Value | None, zero: Value | None, axis: int, pack: Callable[..., Array], *args: Any
) -> Callable[[Array, Array | None], Array]:
    """From the weights and their zero point to the packed difference, made once if both are constant."""
    assert w is not None
    if zero is not None and zero.data is None:
        return lambda w, zero: pack(_centred(w, zero, axis), *args)
    # By its contents, as two nodes may read the same weights with different zero points.
    key = None if zero is None or zero.data is None else (zero.data.tobytes(), zero.data.dtype, zero.data.shape)
    packed = context.prepared(w, _pack_centred, key, axis, pack, *args)
    return lambda w, zero: packed(w)


@jit
def _round_to_bytes(
    start: int, stop: int, sums: Array, scales: Array, zero: int, low: int, high: int, y: Array
) -> None:
    """`y = clamp(round(sums × scales) + zero)`, half to even, for rows of the length of `scales`. NaN gives `low`."""
    least, most = np.float32(low - zero), np.float32(high - zero)
    for row in range(start, stop):
        source, target = sums[row], y[row]
        for i in range(len(scales)):
            value = np.float32(source[i]) * scales[i]
            value = value if value > least else least
            target[i] = np.int32(np.rint(value if value < most else most)) + zero


def _requantize(context: Context, sums: Array, a_scale: Array, b_scale: Array, y_scale: Array, zero: Array) -> Array:
    """The C-ordered `sums` in the output's steps. The scales broadcast against them."""
    y = np.empty(sums.shape, zero.dtype)
    if y.size:
        scale = a_scale.astype(_SCALE) * b_scale.astype(_SCALE) / y_scale.astype(_SCALE).reshape(())
        scales = flat(np.broadcast_to(scale, sums.shape[-max(scale.ndim, 1) :]), _SCALE)
        limits, rows = np.iinfo(zero.dtype), sums.reshape(-1, len(scales))
        arguments = (scales, int(zero.item()), limits.min, limits.max, y.view(np.uint8).reshape(rows.shape))
        context.parallel(_round_to_bytes, len(rows), sums.size, rows, *arguments)
    return y


def _on_bytes(call: Call) -> bool:
    """QLinearMatMul also takes 8-bit floats."""
    tensors = (call.input(position) for position in (0, 3, 7))
    return all(value is None or value.dtype is None or value.dtype in (np.int8, np.uint8) for value in tensors)


def _on_pairs(
    binder: Binder, call: Call, at: _Places, axes: _Axes, shape: Ints, context: Context, **attrs: Any
) -> _Sums | None:
    """Sums by the kernel on int16 pairs, if the weights' zero points are constant and one for each filter at most."""
    x, x_zero, w, w_zero, bias = (None if position is None else call.input(position) for position in at)
    assert w is not None
    w_shape = shape_of(w)
    if 0 in w_shape or (w_zero is not None and (w_zero.data is None or w_zero.data.ndim > 1)):
        return None
    # A zero point that is fed, or one for each row, is taken off beforehand.
    direct = x_zero is None or (x_zero.data is not None and x_zero.data.size == 1)
    x_points, w_points = (
        (0,) if zero is None or zero.data is None else tuple(zero.data.ravel().tolist()) for zero in (x_zero, w_zero)
    )
    inputs = (
        Value(tuple(shape_of(x)[axis] for axis in axes.x), dtype_of(x) if direct else _SHORT),
        Value(tuple(w_shape[axis] for axis in axes.w), w.dtype, None if w.data is None else w.data.transpose(axes.w)),
        bias,
    )
    attrs.update(x_zero=x_points[0] if direct else 0, w_zero=w_points, rescale=None)
    run = binder(replace(call, attrs=attrs, inputs=inputs), (Value(shape, _SUM),), context)

    def sums(x: Array, x_zero: Array | None, w: Array, w_zero: Array | None, bias: Array | None = None) -> Array:
        given = x if direct else _centred(x, x_zero, axes.x_zero, _SHORT)
        return run(given.transpose(axes.x), w.transpose(axes.w), bias)

    return sums


def _convolution_sums(call: Call, at: _Places, y: Value, context: Context) -> _Sums:
    """They come channels last."""
    x, _, w, w_zero, bias = (None if position is None else call.input(position) for position in at)
    (batch, filters, *sizes), groups = shape_of(y), call.attrs["group"]
    axes, shape = _Axes((0, 2, 3, 1), (0, 2, 3, 1), 1), (batch, *sizes, filters)
    if len(sizes) == 2 and (sums := _on_pairs(bind_conv, call, at, axes, shape, context, window=call.attrs)):
        return sums
    plan = plan_convolution(context, _SUM, shape_of(x), shape_of(w), call.attrs, BARE if bias is None else BIASED)
    packed = _prepared_weights(context, w, w_zero, 0, plan.pack_filters, _SUM, groups)
    biases = [] if bias is None else [context.prepared(bias, pack_bias, _SUM)]

    def wide_sums(x: Array, x_zero: Array | None, w: Array, w_zero: Array | None, b: Any = None) -> Array:
        return channels_last_view(plan.run(_centred(x, x_zero, 1), packed(w, w_zero), *(pack(b) for pack in biases)))

    return wide_sums


def _matrix_sums(call: Call, at: _Places, y: Value, context: Context) -> _Sums:
    """A vector counts as a matrix, so that scales broadcast against them."""
    a, _, b, b_zero, _ = (None if position is None else call.input(position) for position in at)
    a_shape, b_shape = shape_of(a), shape_of(b)
    if min(len(a_shape), rank := len(b_shape)) > 1:
        axes = _Axes(tuple(range(len(a_shape))), (*range(rank - 2), rank - 1, rank - 2), -2)
        if sums := _on_pairs(bind_matmul, call, at, axes, shape_of(y), context):
            return sums
    multiply = plan_matmul(context, _SUM, (1, *a_shape)[-max(len(a_shape), 2) :], (*b_shape, 1)[: max(rank, 2)])
    packed = _prepared_weights(context, b, b_zero, -1, pack_matrices, _SUM)
    return lambda a, a_zero, b, b_zero: multiply(_centred(a, a_zero, -2), packed(b, b_zero))


@kernel("ConvInteger")
def bind_conv_integer(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sums = _convolution_sums(call, (0, 2, 1, 3, None), outputs[0], context)
    return lambda x, w, x_zero=None, w_zero=None: to_channels_first(sums(x, x_zero, w, w_zero))


@kernel("QLinearConv")
def bind_qlinear_conv(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sums = _convolution_sums(call, (0, 2, 3, 5, 8), outputs[0], context)

    def convolve(
        x: Array,
        x_scale: Array,
        x_zero: Array,
        w: Array,
        w_scale: Array,
        w_zero: Array,
        y_scale: Array,
        y_zero: Array,
        b: Any = None,
    ) -> Array:
        totals = sums(x, x_zero, w, w_zero, b)
        return to_channels_first(_requantize(context, totals, x_scale.reshape(()), w_scale.ravel(), y_scale, y_zero))

    return convolve


@kernel("MatMulInteger")
def bind_matmul_integer(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sums, shape = _matrix_sums(call, (0, 2, 1, 3, None), outputs[0], context), shape_of(outputs[0])
    return lambda a, b, a_zero=None, b_zero=None: sums(a, a_zero, b, b_zero).reshape(shape)


@kernel("QLinearMatMul", when=_on_bytes)
def bind_qlinear_matmul(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sums, shape = _matrix_sums(call, (0, 2, 3, 5, None), outputs[0], context), shape_of(outputs[0])

    def matmul(
        a: Array, a_scale: Array, a_zero: Array, b: Array, b_scale: Array, b_zero: Array, y_scale: Array, y_zero: Array
    ) -> Array:
        scales = _along(a_scale, 2, -2), _along(b_scale, 2, -1), y_scale
        return _requantize(context, sums(a, a_zero, b, b_zero), *scales, y_zero).reshape(shape)

    return matmul
