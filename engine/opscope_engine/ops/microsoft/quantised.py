"""Ops on tensors of quantised bytes, each rounding where ONNX Runtime does."""

import math
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.composites import transposed_matrices
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.microsoft.table import INT, INTS, NEEDED_INT, NEEDED_INTS, WINDOW, attrs_but, op, plus
from opscope_engine.ops.operands import cast, channels_first, channels_last, described, dtype_of, rank_of, shape_of
from opscope_engine.ops.rules.operands import is_single, numbers
from opscope_engine.ops.windows import overhang, window

_UNARY = "X X_scale X_zero_point? Y_scale Y_zero_point?"
_BINARY = "A A_scale A_zero_point? B B_scale B_zero_point? C_scale C_zero_point?"
_POOL = {**WINDOW, "kernel_shape": NEEDED_INTS, "ceil_mode": 0}


def _single(g: Expansion, x: Term) -> Term:
    if not is_single(x.shape):
        raise ShapeError(f"input {described(x)} must be a scalar")
    return x if x.shape == () else g.add("Squeeze", x)


def _zero(g: Expansion, zero: Term | None, like: Term) -> Term:
    return g.constant(np.zeros((), dtype_of(like))) if zero is None else _single(g, zero)


def _real(g: Expansion, x: Term, scale: Term, zero: Term | None) -> Term:
    return g.add("DequantizeLinear", x, _single(g, scale), _zero(g, zero, x))


def _stored(g: Expansion, y: Term, scale: Term, zero: Term | None, like: Term) -> Term:
    return g.add("QuantizeLinear", y, _single(g, scale), _zero(g, zero, like))


def _steps(g: Expansion, x: Term, zero: Term | None) -> Term:
    return _real(g, x, g.constant(1.0), zero)


def _rounded(g: Expansion, steps: Term, zero: Term | None, like: Term) -> Term:
    return _stored(g, steps, g.constant(1.0), zero, like)


def _rounded_with_zero(g: Expansion, steps: Term, zero: Term | None, like: Term) -> Term:
    """Adding the zero point first sends a tie the other way, where that is odd."""
    return _rounded(g, g.add("Add", steps, cast(g, _zero(g, zero, like), np.float32)), None, like)


def _multiply_add(g: Expansion, a: Term, b: Term, addend: Term) -> Term:
    """Rounded once, as the CPU's own instruction is."""
    a, b, addend = (cast(g, x, np.float64) for x in (a, b, addend))
    return cast(g, g.add("Add", g.add("Mul", a, b), addend), np.float32)


@op("QuantizeLinear", family="Quantization", inputs="x y_scale y_zero_point?", outputs="y", attributes={"axis": INT})
@op("DequantizeLinear", family="Quantization", inputs="x x_scale x_zero_point?", outputs="y", attributes={"axis": INT})
def linear(g: Expansion, x: Term, scale: Term, zero: Term | None) -> Term:
    """ONNX's op of this name, for 4 and 16 bits at any opset."""
    return g.add(g.op, x, scale, zero, **g.attrs)


@op("QLinearAdd", family="BinaryOp", inputs=_BINARY, outputs="C")
def add(g: Expansion, *inputs: Term) -> Term:
    """`A + B`, of quantised tensors."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    a_ratio, b_ratio = (g.add("Div", _single(g, own), _single(g, scale)) for own in (a_scale, b_scale))
    a_zero, b_zero, zero = (cast(g, _zero(g, own, a), np.float32) for own in (a_zero, b_zero, zero))
    offset = g.add("Sub", zero, _multiply_add(g, a_ratio, a_zero, g.add("Mul", b_ratio, b_zero)))
    return _rounded(g, _multiply_add(g, a, a_ratio, _multiply_add(g, b, b_ratio, offset)), None, a)


@op("QLinearMul", family="BinaryOp", inputs=_BINARY, outputs="C")
def multiply(g: Expansion, *inputs: Term) -> Term:
    """`A × B`, of quantised tensors."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    ratio = g.add("Div", g.add("Mul", _single(g, a_scale), _single(g, b_scale)), _single(g, scale))
    product = g.add("Mul", _steps(g, a, a_zero), _steps(g, b, b_zero))
    return _rounded_with_zero(g, g.add("Mul", product, ratio), zero, a)


@op("QLinearSigmoid", family="UnaryOp", inputs=_UNARY, outputs="Y")
@op("QLinearLeakyRelu", family="UnaryOp", inputs=_UNARY, outputs="Y", attributes={"alpha": 0.01})
def activation(g: Expansion, x: Term, x_scale: Term, x_zero: Term | None, scale: Term, zero: Term | None) -> Term:
    """The activation of a quantised tensor."""
    return _stored(g, g.add(g.op.removeprefix("QLinear"), _real(g, x, x_scale, x_zero), **g.attrs), scale, zero, x)


@op("QLinearSoftmax", family="Normalization", inputs=_UNARY, outputs="Y", attributes={"axis": -1, "opset": NEEDED_INT})
def softmax(g: Expansion, x: Term, x_scale: Term, x_zero: Term | None, scale: Term, zero: Term | None) -> Term:
    """`Softmax` of a quantised tensor, as ONNX's `opset` defines it. A weight of 1 is `floor(1 / Y_scale)` steps."""
    real, axis = _real(g, x, x_scale, x_zero), g.attrs["axis"]
    if g.attrs["opset"] < 13:
        rows = g.add("Softmax", g.add("Flatten", real, axis=axis))
        weights = g.add("Reshape", rows, g.add("Shape", x), allowzero=1)
    else:
        weights = g.add("Softmax", real, axis=axis)
    return _rounded(g, g.add("Mul", weights, g.add("Floor", g.add("Reciprocal", _single(g, scale)))), zero, x)


@op(
    "QLinearConcat",
    family="Movement",
    inputs="Y_scale Y_zero_point inputs...",
    outputs="Y",
    attributes={"axis": NEEDED_INT},
)
def concat(g: Expansion, scale: Term, zero: Term, *inputs: Term) -> Term:
    """Joins quantised tensors, each of which is followed by its scale and its zero point."""
    if len(inputs) % 3:
        raise InvalidError(f"each tensor needs a scale and a zero point, but {len(inputs)} inputs follow the first two")
    parts = [_stored(g, _real(g, *inputs[at : at + 3]), scale, zero, zero) for at in range(0, len(inputs), 3)]
    return g.add("Concat", *parts, **g.attrs)


@op(
    "QLinearWhere",
    family="BinaryOp",
    inputs="condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point",
    outputs="Z",
)
def where(g: Expansion, condition: Term, *inputs: Term) -> Term:
    """`X` where `condition` holds, and else `Y`, of quantised tensors."""
    scale, zero = inputs[6:]
    return _stored(g, g.add("Where", condition, _real(g, *inputs[:3]), _real(g, *inputs[3:6])), scale, zero, zero)


def _channels_first(g: Expansion, x: Term) -> Term:
    return channels_first(g, x, rank_of(x)) if g.attrs["channels_last"] else x


def _as_given(g: Expansion, y: Term) -> Term:
    return channels_last(g, y, rank_of(y)) if g.attrs["channels_last"] else y


@op("QLinearGlobalAveragePool", family="Pooling", inputs=_UNARY, outputs="Y", attributes={"channels_last": False})
def global_average(g: Expansion, x: Term, x_scale: Term, x_zero: Term | None, scale: Term, zero: Term | None) -> Term:
    """The mean of each channel of a quantised tensor."""
    if rank_of(x := _channels_first(g, x)) < 3:
        raise ShapeError(f"input {described(x)} must have rank 3 or more")
    axes, sizes = list(range(2, rank_of(x))), numbers(shape_of(x)[2:])
    # Where float32 holds every sum exactly, it saves two conversions.
    if sizes and 256 ** dtype_of(x).itemsize * math.prod(sizes) <= 2**24:
        sums = g.add("ReduceSum", _steps(g, x, x_zero), axes)
    else:
        steps = g.add("Sub", cast(g, x, np.int32), cast(g, _zero(g, x_zero, x), np.int32))
        sums = cast(g, g.add("ReduceSum", steps, axes), np.float32)
    count = cast(g, g.add("ReduceProd", g.add("Shape", x, start=2), keepdims=0), np.float32)
    ratio = g.add("Div", _single(g, x_scale), g.add("Mul", _single(g, scale), count))
    return _as_given(g, _rounded(g, g.add("Mul", sums, ratio), zero, x))


@op(
    "QLinearAveragePool",
    family="Pooling",
    inputs=_UNARY,
    outputs="Y",
    attributes={**_POOL, "count_include_pad": 0, "channels_last": False},
)
def average_pool(g: Expansion, x: Term, x_scale: Term, x_zero: Term | None, scale: Term, zero: Term | None) -> Term:
    """`AveragePool` of a quantised tensor. `count_include_pad` also counts what `ceil_mode` adds to the pads."""
    real = _real(g, _channels_first(g, x), x_scale, x_zero)
    attrs = attrs_but(g, "channels_last")
    if attrs["count_include_pad"] and attrs["ceil_mode"] and (sizes := numbers(shape_of(real)[2:])):
        placed = window(attrs, sizes, attrs["kernel_shape"])
        ends = (max(reach, 0) for reach in overhang(placed, sizes))
        attrs |= {"auto_pad": "NOTSET", "ceil_mode": 0, "pads": (*placed.begin, *ends)}
    means = g.add("AveragePool", real, **attrs)
    return _as_given(g, _rounded_with_zero(g, g.add("Div", means, _single(g, scale)), zero, x))


@op("NhwcMaxPool", family="Pooling", inputs="x", outputs="y", attributes={**_POOL, "dilations": INTS})
def nhwc_max_pool(g: Expansion, x: Term) -> Term:
    """`MaxPool` of a tensor whose channels come last."""
    rank = len(g.attrs["kernel_shape"]) + 2
    return channels_last(g, g.add("MaxPool", channels_first(g, x, rank), **g.attrs), rank)


@op(
    "QLinearConv",
    family="Convolution",
    inputs="x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?",
    outputs="y",
    attributes={**WINDOW, "dilations": INTS, "group": 1, "channels_last": False},
)
def convolution(g: Expansion, x: Term, *others: Term | None) -> Term:
    """ONNX's op of this name, whose channels may also come last."""
    return _as_given(g, g.add("QLinearConv", _channels_first(g, x), *others, **attrs_but(g, "channels_last")))


@op(
    "QGemm",
    family="MatMul",
    inputs="A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point?",
    outputs="Y",
    attributes={"alpha": 1.0, "transA": 0, "transB": 0},
)
def gemm(g: Expansion, *inputs: Any) -> Term:
    """`alpha × (A B + C)` of quantised matrices, with `C` in the product's steps. Without `y_scale` it gives floats."""
    a, a_scale, a_zero, b, b_scale, b_zero, c, scale, zero = inputs
    shape_of(a, 2)
    shape_of(b, 2)
    if (scale is None) != (zero is None):
        raise InvalidError("y_scale and y_zero_point must be given together")
    a, b = (transposed_matrices(g, x) if g.attrs[flag] else x for x, flag in ((a, "transA"), (b, "transB")))
    sums = cast(g, plus(g, g.add("MatMulInteger", a, b, _single(g, a_zero), b_zero), c), np.float32)
    step = g.add("Mul", g.add("Mul", _single(g, a_scale), g.attrs["alpha"]), b_scale)
    if scale is None:
        return g.add("Mul", sums, step)
    return _rounded(g, g.add("Mul", sums, g.add("Div", step, _single(g, scale))), zero, zero)


@op(
    "MatMulIntegerToFloat",
    family="MatMul",
    inputs="A B a_scale b_scale a_zero_point? b_zero_point? bias?",
    outputs="Y",
)
def integer_product(g: Expansion, *inputs: Any) -> Term:
    """`MatMulInteger(A, B) × a_scale × b_scale + bias`."""
    a, b, a_scale, b_scale, a_zero, b_zero, bias = inputs
    sums = cast(g, g.add("MatMulInteger", a, b, a_zero, b_zero), np.float32)
    step = g.add("Mul", cast(g, a_scale, np.float32), cast(g, b_scale, np.float32))
    return plus(g, cast(g, g.add("Mul", sums, step), a_scale.dtype), bias)


@op("DynamicQuantizeMatMul", family="MatMul", inputs="A B b_scale b_zero_point? bias?", outputs="Y")
def dynamic_product(g: Expansion, a: Term, b: Term, b_scale: Term, b_zero: Term | None, bias: Term | None) -> Term:
    """`A B + bias`, where `B` is quantised, and `A` is rounded to 256 steps over its range."""
    steps, scale, zero = g.add("DynamicQuantizeLinear", a, outputs=3)
    return integer_product(g, steps, b, scale, b_scale, zero, b_zero, bias)
