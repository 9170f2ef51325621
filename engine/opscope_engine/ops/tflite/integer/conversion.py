"""Into, out of and between scales."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import described, dtype_of, shape_of
from opscope_engine.ops.rules.operands import axis_of, differ
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import (
    SHORTS,
    as_bytes,
    checked,
    input_steps,
    output_steps,
    rescale_to,
    tabulated,
)
from opscope_engine.tensors import Array, DType, Quantization


def spread(x: Term, quantization: Quantization | None, dtype: DType, what: str, least: float) -> tuple[Array, Array]:
    """The scales and the int32 zero points, shaped to broadcast against `x`."""
    scales, zeros = checked(quantization, dtype, what, least)
    assert quantization is not None
    along: tuple[int, ...] = ()
    if len(scales) > 1:
        shape = shape_of(x)
        axis = axis_of(quantization.axis or 0, len(shape), "the quantised axis")
        if differ(shape[axis], len(scales)):
            raise ShapeError(f"{what} has {len(scales)} scales for axis {axis} of {described(x)}")
        along = (-1, *(1,) * (len(shape) - 1 - axis))
    return scales.reshape(along), np.broadcast_to(zeros, scales.shape).astype(np.int32).reshape(along)


@form("QUANTIZE")
def quantize(g: Expansion, x: Term) -> Term:
    if dtype_of(x) == np.float32:
        stated = g.stated[0]
        if stated.dtype is None or stated.dtype.name not in SHORTS:
            raise InvalidError(f"its output must be stated as {' or '.join(SHORTS)}, with a scale and a zero point")
        scales, zeros = spread(x, stated.quantization, stated.dtype, "its output", 1e-38)
        return g.add("FixedQuantize", x, scales, zeros, dtype=stated.dtype)
    given = input_steps(x, (*SHORTS, "int32"))
    y = output_steps(g, given, (*SHORTS, "int32"))
    rescale = rescale_to(g, y, given.scale / y.scale)
    if given.dtype == np.int32:
        return g.add("FixedRescale", g.add("Sub", x, given.zero), rescale=rescale)
    return tabulated(g, x, y.dtype, lambda q: rescale(q - given.zero))


@form("DEQUANTIZE")
def dequantize(g: Expansion, x: Term) -> Term:
    scales, zeros = spread(x, x.quantization, dtype_of(x), f"input {x.name!r}", 0)
    stored = x if dtype_of(x).name in SHORTS else as_bytes(g, x)
    axis = len(shape_of(x)) - scales.ndim if scales.ndim else None
    shape = (-1,) if scales.ndim else ()
    zeros = zeros.astype(dtype_of(stored))
    return g.add("DequantizeLinear", stored, scales.reshape(shape), zeros.reshape(shape), axis=axis)
