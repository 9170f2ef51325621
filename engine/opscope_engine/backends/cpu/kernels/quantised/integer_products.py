"""Convolutions and matrix products of quantised tensors. Sums are exact, in 32 bits that wrap as ONNX Runtime's do."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.channels_last import channels_last_view, to_channels_first
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.conv.convolution import plan_convolution
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, BIASED, pack_bias
from opscope_engine.backends.cpu.kernels.matmul.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.kernels.quantised.fixed_convolution import bind_conv, bind_matmul
from opscope_engine.backends.cpu.kernels.quantised.fixed_product import Scaling
from opscope_engine.backends.cpu.kernels.quantised.quantization import round_to_step
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, shape_of
from opscope_engine.backends.cpu.registry import fuser, kernel
from opscope_engine.backends.protocol import Fusion, Kernel, Link, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.windows import window
from opscope_engine.tensors import Array, DType

_SHORT, _SUM = np.dtype(np.int16), np.dtype(np.int32)
_NO_ZERO, _NO_SHIFT = np.zeros((), np.uint8), np.array(-0.0, FLOAT32)
_CONVOLUTIONS = ("ConvInteger", "QLinearConv")

_Product: TypeAlias = Callable[..., Array]
"""From the arrays of the `_Factors`, and then a `Scaling`'s scales and shifts, to the result."""


class _Factors(NamedTuple):
    x: Any
    x_zero: Any
    w: Any
    w_zero: Any
    bias: Any = None


def _factors(call: Call, inputs: Sequence[Any]) -> _Factors:
    """Picked from a call's values, or from its arrays."""
    places = (0, 2, 3, 5, 8) if call.op.startswith("QLinear") else (0, 2, 1, 3)
    return _Factors(*(inputs[at] if at < len(inputs) else None for at in places))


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


def _on_bytes(call: Call) -> bool:
    """QLinearMatMul also takes 8-bit floats."""
    tensors = (call.input(position) for position in (0, 3, 7))
    return all(value is None or value.dtype is None or value.dtype in (np.int8, np.uint8) for value in tensors)


def _as_pictures(array: Array) -> Array:
    """A view with the channels last. A picture of one axis is one pixel wide."""
    return channels_last_view(array[..., None] if array.ndim == 3 else array)


def _as_filters(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def _arranged(value: Value, view: Callable[[Array], Array], context: Context) -> Value:
    """All bindings get the same view of a constant, so that they share what is packed from it."""
    data = None if value.data is None else context.prepared(value, view)(value.data)
    return Value(view(np.broadcast_to(_NO_ZERO, shape_of(value))).shape, value.dtype, data)


def _narrow_product(call: Call, given: _Factors, y: Value, how: Scaling | None, context: Context) -> _Product | None:
    """By the kernel of `fixed_product`, if the weights' zero points are constant and one for each filter at most."""
    x, x_zero, w, w_zero, bias = given
    is_picture, ranks = call.op in _CONVOLUTIONS, (len(x.shape), len(w.shape))
    if 0 in (*w.shape, *shape_of(y)) or (ranks[0] > 4 if is_picture else min(ranks) < 2):
        return None
    if w_zero is not None and (w_zero.data is None or w_zero.data.ndim > 1):
        return None
    # A zero point for each row is taken off beforehand.
    by_rows = x_zero is not None and math.prod(x_zero.shape) > 1
    attrs: dict[str, Any] = {
        "x_zero": 0 if x_zero is None or by_rows else None if x_zero.data is None else x_zero.data.item(),
        "w_zero": (0,) if w_zero is None else tuple(w_zero.data.ravel().tolist()),
        "rescale": how,
    }
    if is_picture:
        placed, one = window(call.attrs, x.shape[2:], w.shape[2:]), (1,) * (4 - ranks[0])
        pads = (*(*placed.begin, 0)[:2], *(*placed.end, 0)[:2])
        attrs["window"] = {"strides": placed.strides + one, "dilations": placed.dilations + one, "pads": pads}
    x_view, w_view = (_as_pictures, _as_pictures) if is_picture else (np.asarray, _as_filters)
    data = _arranged(Value(x.shape, _SHORT if by_rows else x.dtype), x_view, context)
    result = _arranged(Value(y.shape, _SUM if how is None else how.dtype), x_view, context)
    inputs = (data, _arranged(w, w_view, context), bias)
    run = (bind_conv if is_picture else bind_matmul)(replace(call, attrs=attrs, inputs=inputs), (result,), context)

    def multiply(x: Array, x_zero: Array | None, w: Array, w_zero: Any, bias: Any, *floats: Array) -> Array:
        x = x_view(_centred(x, x_zero, -2, _SHORT) if by_rows else x)
        y = run(x, w_view(w), bias, _NO_ZERO if x_zero is None else x_zero, *floats)
        return to_channels_first(y[:, :, 0] if ranks[0] == 3 else y) if is_picture else y

    return traceable(multiply)


def _wide_convolution(call: Call, given: _Factors, context: Context) -> _Product:
    plan = plan_convolution(context, _SUM, given.x.shape, given.w.shape, call.attrs, BIASED if given.bias else BARE)
    packed = _prepared_weights(context, given.w, given.w_zero, 0, plan.pack_filters, _SUM, call.attrs["group"])
    biases = [context.prepared(given.bias, pack_bias, _SUM)] if given.bias else []
    return lambda x, x_zero, w, w_zero, b: plan.run(
        _centred(x, x_zero, 1), packed(w, w_zero), *(pack(b) for pack in biases)
    )


def _wide_matmul(given: _Factors, context: Context) -> _Product:
    """A vector counts as a matrix, so that scales broadcast against the sums."""
    a_shape, b_shape = given.x.shape, given.w.shape
    multiply = plan_matmul(context, _SUM, (1, *a_shape)[-max(len(a_shape), 2) :], (*b_shape, 1)[: max(len(b_shape), 2)])
    packed = _prepared_weights(context, given.w, given.w_zero, -1, pack_matrices, _SUM)
    return lambda a, a_zero, b, b_zero, bias: multiply(_centred(a, a_zero, -2), packed(b, b_zero))


def _sums(call: Call, y: Value, context: Context) -> _Product:
    """What is rare goes through the float kernels' version for int32."""
    given = _factors(call, call.inputs)
    if narrow := _narrow_product(call, given, y, None, context):
        return narrow
    return _wide_convolution(call, given, context) if call.op in _CONVOLUTIONS else _wide_matmul(given, context)


@kernel("ConvInteger", "MatMulInteger")
def bind_integer_product(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sums, shape = _sums(call, outputs[0], context), shape_of(outputs[0])
    return traceable(lambda *inputs: sums(*_factors(call, inputs)).reshape(shape))


def _is_by_channel(call: Call, value: Value, y: Value) -> bool:
    """Whether it broadcasts against a product's result as one number, or as one for each filter."""
    shape, size = shape_of(y), math.prod(shape_of(value))
    aligned = (1,) * (len(shape) - len(shape_of(value))) + shape_of(value)
    return len(aligned) == len(shape) > 1 and size in (1, aligned[1 if call.op in _CONVOLUTIONS else -1])


def _scale_of(call: Call, inputs: Sequence[Any], rank: int) -> Array:
    """From a sum to the output's steps. It broadcasts against the sums, which have this rank."""
    x_scale, w_scale, y_scale = (inputs[at].astype(FLOAT32) for at in (1, 4, 6))
    by_filter = _along(w_scale, rank - 1, 0) if call.op in _CONVOLUTIONS else _along(w_scale, 2, -1)
    return np.asarray(_along(x_scale, 2, -2) * by_filter / y_scale.reshape(()))


@scalar
def _requantize(total: Any, scale: float, zero_point: Any) -> np.int32:
    return round_to_step(np.float32(total) * scale, zero_point)


@kernel("QLinearConv")
@kernel("QLinearMatMul", when=_on_bytes)
def bind_qlinear_product(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    y, known = outputs[0], [value and value.data for value in call.inputs]
    shape, dtype = shape_of(y), dtype_of(y)
    if all(known[at] is not None for at in (1, 4, 6, 7)):
        scale = np.asarray(_scale_of(call, known, len(shape)), order="C")
        how = Scaling(dtype, scale.size, zero=np.asarray(known[7]).item())
        if _is_by_channel(call, Value(scale.shape), y) and (
            multiply := _narrow_product(call, _factors(call, call.inputs), y, how, context)
        ):
            return traceable(lambda *inputs: multiply(*_factors(call, inputs), scale))
    sums = _sums(call, y, context)

    def run(*inputs: Array) -> Array:
        scale, zero = _scale_of(call, inputs, len(shape)), inputs[7].reshape(())
        return apply(context, _requantize, dtype, sums(*_factors(call, inputs)), scale, zero).reshape(shape)

    return run


def _operand_after(chain: Sequence[Link], place: int, op: str) -> Value | None:
    """The other input of the link at `place`, if that is `op` on the result so far and a number for each filter."""
    if place >= len(chain) or (chain[place].call.domain, chain[place].call.op) != ("", op):
        return None
    link, head = chain[place], chain[0]
    if set(link.sources) != {place - 1, None} or not link.can_end or link.output.shape != head.output.shape:
        return None
    other = link.call.inputs[link.sources.index(None)]
    return other if other and _is_by_channel(head.call, other, head.output) else None


@fuser
def fuse_scaled_product(chain: Sequence[Link], context: Context) -> Fusion | None:
    """`float32(product [+ bias]) × scale [+ shift]`, as dynamic quantisation and QGemm write it."""
    call, y = chain[0].call, chain[0].output
    if call.domain or call.op not in ("ConvInteger", "MatMulInteger"):
        return None
    bias = _operand_after(chain, 1, "Add")
    cast = 1 if bias is None else 2
    scale, shift = _operand_after(chain, cast + 1, "Mul"), _operand_after(chain, cast + 2, "Add")
    if scale is None or (chain[cast].call.op, chain[cast].output.dtype) != ("Cast", FLOAT32):
        return None
    if bias is not None:
        if bias.data is None:
            return None
        bias = Value((bias.data.size,), _SUM, bias.data.ravel())
    how = Scaling(FLOAT32, math.prod(shape_of(scale)), math.prod(shape_of(shift)) if shift else 1)
    multiply = _narrow_product(call, _factors(call, call.inputs)._replace(bias=bias), y, how, context)
    if multiply is None:
        return None
    own, first_float = len(chain[0].sources), len(chain[0].sources) + cast - 1

    def run(*inputs: Array) -> Array:
        floats = [contiguous(context, each) for each in inputs[first_float:]]
        return multiply(*_factors(call, inputs[:own]), *floats, _NO_SHIFT)

    return Fusion(cast + 2 + bool(shift), named("integer product + scale" + " + shift" * bool(shift), traceable(run)))
