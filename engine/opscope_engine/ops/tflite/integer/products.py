"""Convolutions and matrix products: fully quantised, or of floats with quantised weights ("dynamic range")."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opscope_engine.errors import ShapeError, UnsupportedError
from opscope_engine.memory import check_fits
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed.rescale import Rounding
from opscope_engine.ops.operands import at_least, cast, described, dtype_of, int64s, integers, shape_of, sizes_of
from opscope_engine.ops.rules.operands import differ
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import (
    BYTES,
    PACKED,
    as_bytes,
    checked,
    input_steps,
    output_steps,
    rescale_to,
    tabulated,
)
from opscope_engine.ops.tflite.operands import activated, expect_plain_weights
from opscope_engine.ops.tflite.windows import is_same, onnx_window, paddings
from opscope_engine.tensors import Array


@dataclass(frozen=True)
class _Weights:
    term: Term
    scales: Array
    """One, or one for each output channel."""
    zero: int


def _weights(g: Expansion, w: Term, axis: int) -> _Weights:
    """`axis` is that of the output channels."""
    dtype, shape = dtype_of(w), shape_of(w)
    if dtype.name not in (*BYTES, *PACKED):
        raise UnsupportedError(
            f"weight {w.name!r} is {dtype.name}, but with a quantised input it must have 8, 4 or 2 bits"
        )
    scales, zeros = checked(w.quantization, dtype, f"weight {w.name!r}", least=0)
    assert w.quantization is not None
    if len(scales) > 1 and (w.quantization.axis not in (None, axis) or differ(len(scales), shape[axis])):
        raise ShapeError(f"weight {described(w)} must have one scale, or one for each index of axis {axis}")
    if zeros.min() != zeros.max():
        raise UnsupportedError(f"the zero points of weight {w.name!r} differ from channel to channel")
    return _Weights(w if dtype.name in BYTES else as_bytes(g, w), scales, int(zeros[0]))


def _with_bias(g: Expansion, y: Term, bias: Term | None) -> Term:
    if bias is None:
        return y
    if differ(shape_of(bias, 1)[0], shape_of(y)[-1]):
        raise ShapeError(f"bias {described(bias)} must have one number for each of {shape_of(y)[-1]} output channels")
    return g.add("Add", y, cast(g, bias, dtype_of(y)))


def _hybrid(g: Expansion, product: Callable[..., Term], x: Term, w: _Weights, bias: Term | None) -> Term:
    """The input is quantised as it comes, each picture or row by itself. Old files store int8 weights as uint8."""
    picture, per_channel = g.op.endswith(("CONV", "CONV_2D")), w.scales.min() != w.scales.max()
    if g.op == "CONV_2D":
        asymmetric = per_channel or differ(shape_of(x, 4)[3], shape_of(w.term, 4)[3])
    else:
        asymmetric = picture or g.attrs["asymmetric_quantize_inputs"]
    steps, step = g.add("FixedDynamicQuantize", x, outputs=2, axes=3 if picture else 1, asymmetric=asymmetric)
    sums = cast(g, product(steps, cast(g, w.term, np.int8), x_zero=0, w_zero=0, rescale=None), np.float32)
    if g.op == "CONV_2D" and asymmetric:
        y = g.add("Mul", g.add("Mul", sums, w.scales), step)
    else:
        y = g.add("Mul", sums, g.add("Mul", step, w.scales))
    return activated(g, _with_bias(g, y, bias))


def _product(g: Expansion, op: str, source: Term, x: Term, w: _Weights, bias: Term | None, **attrs: Any) -> Term:
    """The primitive `op`, in the arithmetic that the dtypes and `g.op` call for. `x` is `source`, arranged."""
    product = partial(g.add, op, **attrs)
    if dtype_of(x) == np.float32:
        return _hybrid(g, product, x, w, bias)
    given, dense = input_steps(source), g.op == "FULLY_CONNECTED"
    y = output_steps(g, given, ("int16",) if dense else ())
    factors = given.scale * w.scales.astype(np.float64) / y.scale
    rescale = rescale_to(g, y, factors, Rounding.REAL if dense else Rounding.TWICE)
    if given.dtype != np.int16:
        sums = product(x, w.term, bias, x_zero=given.zero, w_zero=w.zero, rescale=None if dense else rescale)
        return g.add("FixedRescale", sums, rescale=rescale) if dense else sums

    # These sums need 64 bits, so the two bytes of the input go through the product apart.
    high, low = (
        cast(g, product(tabulated(g, x, np.int16, part), w.term, x_zero=0, w_zero=w.zero, rescale=None), np.int64)
        for part in (lambda q: (q - given.zero) >> 8, lambda q: (q - given.zero) & 255)
    )
    sums = _with_bias(g, g.add("Add", g.add("Mul", high, 256), low), bias)
    narrow = g.attrs.get("quantized_bias_type") == "INT32" or (bias is not None and bias.dtype == np.int32)
    if not dense and not narrow:
        rescale = replace(rescale, rounding=Rounding.WIDE)
    return g.add("FixedRescale", sums, rescale=rescale)


@form("CONV_2D")
def conv(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    shape_of(w, 4)
    return _product(g, "FixedConv", x, x, _weights(g, w, 0), bias, window=onnx_window(g.attrs))


@form("DEPTHWISE_CONV_2D")
def depthwise_conv(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    if differ(shape_of(w, 4)[0], 1):
        raise ShapeError(f"weight {described(w)} must be [1, height, width, output channels]")
    weights = _weights(g, w, 3)
    weights = replace(weights, term=g.add("Transpose", weights.term, perm=(3, 1, 2, 0)))
    return _product(g, "FixedConv", x, x, weights, bias, window=onnx_window(g.attrs))


def _phases(g: Expansion, w: _Weights, strides: list[int]) -> _Weights:
    """The filters of a transposed convolution, as those of a plain one for each place in a block of `strides`."""
    filters, *kernel, channels = sizes_of(w.term, 4)
    (down, across), (rows, columns) = strides, (-(-size // step) for size, step in zip(kernel, strides, strict=True))
    shape = (down * across * filters, rows, columns, channels)
    check_fits(w.term.name, shape, np.dtype(np.float32))
    pads = int64s(0, 0, 0, 0, 0, rows * down - kernel[0], columns * across - kernel[1], 0)
    term = g.add("Pad", w.term, pads, np.array(w.zero, w.term.dtype))
    term = g.add("Reshape", term, int64s(filters, rows, down, columns, across, channels))
    term = g.add("Slice", term, int64s(-1, -1), int64s(-rows - 1, -columns - 1), int64s(1, 3), int64s(-1, -1))
    term = g.add("Reshape", g.add("Transpose", term, perm=(2, 4, 0, 1, 3, 5)), int64s(*shape))
    return _Weights(term, np.tile(w.scales, down * across if len(w.scales) > 1 else 1), w.zero)


@form("TRANSPOSE_CONV")
def transpose_conv(g: Expansion, output_shape: Term, w: Term, x: Term, bias: Term | None) -> Term:
    (filters, *kernel, channels), (_, *sizes, last) = sizes_of(w, 4), integers(output_shape, 4)
    if differ(shape_of(x, 4)[3], channels) or last != filters or min(*sizes, *kernel, filters, channels) < 1:
        raise ShapeError(f"input {described(x)} and weight {described(w)} cannot give {last} channels of size {sizes}")
    strides = [at_least(g, "stride_h", 1), at_least(g, "stride_w", 1)]
    weights = _phases(g, _weights(g, w, 0), strides)
    begins = [paddings(is_same(g.attrs), *axis)[0] for axis in zip(sizes, kernel, strides, strict=True)]
    ends = [begin + size for begin, size in zip(begins, sizes, strict=True)]
    given = sizes_of(Term(shape_of(x, 4)[1:3]))
    blocks = [max(-(-end // stride), size) for end, stride, size in zip(ends, strides, given, strict=True)]
    pads = [taps - 1 for taps in sizes_of(weights.term)[1:3]] + [blocks[axis] - given[axis] for axis in (0, 1)]
    if bias is not None:
        bias = g.add("Tile", bias, int64s(strides[0] * strides[1]))
    y = _product(g, "FixedConv", x, x, weights, bias, window={"pads": pads})
    y = g.add("Transpose", g.add("Reshape", y, int64s(0, *blocks, *strides, filters)), perm=(0, 1, 3, 2, 4, 5))
    y = g.add("Reshape", y, int64s(0, blocks[0] * strides[0], blocks[1] * strides[1], filters))
    return g.add("Slice", y, int64s(*begins), int64s(*ends), int64s(1, 2))


@form("FULLY_CONNECTED")
def fully_connected(g: Expansion, x: Term, w: Term, bias: Term | None, block_scales: None) -> Term:
    expect_plain_weights(g)
    depth, shape = sizes_of(w, 2)[1], shape_of(x)
    keeps = g.attrs["keep_num_dims"]
    if keeps and (not shape or differ(shape[-1], depth)):
        raise ShapeError(f"with keep_num_dims, input {described(x)} must end in the depth of weight {described(w)}")
    weights, rows = _weights(g, w, 0), x
    if len(shape) < 2 or not (keeps or shape[1:] == (depth,)):
        rows = g.add("Reshape", x, int64s(-1, depth))
    y = _product(g, "FixedMatMul", x, rows, weights, bias)
    return g.add("Squeeze", y, int64s(0)) if keeps and len(shape) == 1 else y


def _swapped(g: Expansion, x: Term) -> Term:
    rank = len(shape_of(x))
    return g.add("Transpose", x, perm=(*range(rank - 2), rank - 1, rank - 2))


@form("BATCH_MATMUL")
def batch_matmul(g: Expansion, x: Term, w: Term) -> Term:
    if min(len(shape_of(x)), len(shape_of(w))) < 2:
        raise ShapeError(f"inputs {described(x)} and {described(w)} must have rank 2 or more")
    rows = _swapped(g, x) if g.attrs["adj_x"] else x
    if dtype_of(w) == np.int16:
        given, other = input_steps(x, ("int16",)), input_steps(w)
        y = output_steps(g, given)
        left = g.add("Sub", cast(g, rows, np.int64), given.zero)
        right = g.add("Sub", cast(g, _swapped(g, w) if g.attrs["adj_y"] else w, np.int64), other.zero)
        rescale = rescale_to(g, y, (given.scale * other.scale) / y.scale, Rounding.WIDE)
        return g.add("FixedRescale", g.add("MatMul", left, right), rescale=rescale)
    weights = _weights(g, w, len(shape_of(w)) - (2 if g.attrs["adj_y"] else 1))
    if not g.attrs["adj_y"]:
        weights = replace(weights, term=_swapped(g, weights.term))
    return _product(g, "FixedMatMul", x, rows, weights, None)
