"""Convolutions and matrix products of quantised tensors. Sums are exact, in 32 bits that wrap as ONNX Runtime's do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.channels_last import flat, to_channels_first
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.convolution import plan_convolution
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_SUM, _SCALE = np.dtype(np.int32), np.dtype(np.float32)


def _along(parameter: Array, rank: int, axis: int) -> Array:
    """A scale or zero point, shaped to broadcast against a tensor of `rank`. A vector runs along `axis`."""
    if parameter.size == 1:
        return parameter.reshape(())
    if parameter.ndim > 1:
        return parameter
    return parameter.reshape(-1, *(1,) * (rank - 1 - axis % rank))


def _centred(stored: Array, zero: Array | None, axis: int) -> Array:
    """`stored − zero`, after which padding with zeros is right."""
    if zero is None:
        return stored.astype(_SUM)
    return np.subtract(stored, _along(zero, stored.ndim, axis), dtype=_SUM)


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


@kernel("ConvInteger")
def bind_conv_integer(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    plan = plan_convolution(context, _SUM, shape_of(call.input(0)), shape_of(call.input(1)), call.attrs)
    filters = _prepared_weights(context, call.input(1), call.input(3), 0, plan.pack_filters, _SUM, call.attrs["group"])

    def convolve(x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None) -> Array:
        return to_channels_first(plan.run(_centred(x, x_zero, 1), filters(w, w_zero), None))

    return convolve


@kernel("QLinearConv")
def bind_qlinear_conv(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    plan = plan_convolution(context, _SUM, shape_of(call.input(0)), shape_of(call.input(3)), call.attrs)
    groups, b = call.attrs["group"], call.input(8)
    filters = _prepared_weights(context, call.input(3), call.input(5), 0, plan.pack_filters, _SUM, groups)
    bias = (lambda b: None) if b is None else context.prepared(b, plan.pack_bias, _SUM, groups)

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
        sums = plan.run(_centred(x, x_zero, 1), filters(w, w_zero), bias(b))
        return to_channels_first(_requantize(context, sums, x_scale.reshape(()), w_scale.ravel(), y_scale, y_zero))

    return convolve


@kernel("MatMulInteger")
def bind_matmul_integer(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    multiply = plan_matmul(context, _SUM, shape_of(call.input(0)), shape_of(call.input(1)))
    packed = _prepared_weights(context, call.input(1), call.input(3), -1, pack_matrices, _SUM)
    return lambda a, b, a_zero=None, b_zero=None: multiply(_centred(a, a_zero, -2), packed(b, b_zero))


@kernel("QLinearMatMul", when=_on_bytes)
def bind_qlinear_matmul(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    a_shape, b_shape = shape_of(call.input(0)), shape_of(call.input(3))
    # Vectors count as matrices until the end, so that the scales broadcast.
    multiply = plan_matmul(context, _SUM, (1, *a_shape)[-max(len(a_shape), 2) :], (*b_shape, 1)[: max(len(b_shape), 2)])
    packed = _prepared_weights(context, call.input(3), call.input(5), -1, pack_matrices, _SUM)
    shape = shape_of(outputs[0])

    def matmul(
        a: Array, a_scale: Array, a_zero: Array, b: Array, b_scale: Array, b_zero: Array, y_scale: Array, y_zero: Array
    ) -> Array:
        sums = multiply(_centred(a, a_zero, -2), packed(b, b_zero))
        return _requantize(context, sums, _along(a_scale, 2, -2), _along(b_scale, 2, -1), y_scale, y_zero).reshape(
            shape
        )

    return matmul
