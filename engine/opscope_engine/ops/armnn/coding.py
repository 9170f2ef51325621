"""Arm NN's arithmetic: a layer decodes its inputs to float32, computes, and encodes the result as its output's type."""

import math

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import operand
from opscope_engine.tensors import DType, Quantization

FLOAT32, INT32 = np.dtype(np.float32), np.dtype(np.int32)
QUANTISED = (np.dtype(np.uint8), np.dtype(np.int8), np.dtype(np.int16))


def _encoded_value(call: Call) -> Value:
    return Value(operand(call, 0).shape, operand(call, 2).dtype)


primitive(
    Declaration(
        op="ArmnnEncode",
        family="Quantization",
        inputs=(Slot("x", "T", dtypes=(FLOAT32,)), Slot("scale", "T"), Slot("offset", "Q", dtypes=QUANTISED)),
        outputs=(Slot("y", "Q"),),
        attributes={},
        shape_rule=_encoded_value,
        help="`x / scale`, rounded half away from zero, plus the offset, and saturated. NaN gives the lowest value.",
    )
)


def is_quantised(dtype: DType | None) -> bool:
    return dtype is not None and dtype in QUANTISED


def decoded(g: Expansion, x: Term) -> Term:
    """The real values as float32. A scale on a float tensor has no effect, and int32 has no offset."""
    pairs = x.quantization
    if pairs and x.dtype == INT32 and any(pairs.scale):
        return _dequantised(g, x, pairs, None)
    if x.dtype is None or not is_quantised(x.dtype):
        return cast(g, x, FLOAT32)
    if pairs is None:
        raise InvalidError(
            f"input {x.name!r} is {x.dtype.name}, but has no scale. Give it one with net.set_tensor(quantization=)."
        )
    return _dequantised(g, x, pairs, _offsets(pairs, x.dtype, f"input {x.name!r}"))


def _dequantised(g: Expansion, x: Term, pairs: Quantization, offsets: np.ndarray | None) -> Term:
    scales = np.array(pairs.scale, FLOAT32)
    if len(scales) == 1:
        return g.add("DequantizeLinear", x, scales.reshape(()), None if offsets is None else offsets.reshape(()))
    return g.add("DequantizeLinear", x, scales, offsets, axis=pairs.axis or 0)


def _offsets(pairs: Quantization, dtype: DType, what: str) -> np.ndarray:
    limits = np.iinfo(dtype)
    if not all(limits.min <= offset <= limits.max for offset in pairs.zero_point):
        raise InvalidError(f"{what} has the offset {pairs.zero_point[0]}, which {dtype.name} cannot hold")
    return np.array(pairs.zero_point, dtype)


def encoded(g: Expansion, y: Term, like: Term, position: int = 0) -> Term:
    """A float32 result as the output's type. Where the net states no type or scale, those of `like` stand in."""
    stated, dtype = g.stated[position], like.dtype
    if is_quantised(dtype) and is_quantised(stated.dtype):
        dtype = stated.dtype
    if dtype is None:
        return y
    return (
        quantised(g, y, dtype, stated.quantization or like.quantization) if is_quantised(dtype) else cast(g, y, dtype)
    )


def quantised(g: Expansion, y: Term, dtype: DType, pairs: Quantization | None) -> Term:
    if pairs is None:
        raise InvalidError("its output has no scale. Give it one with net.set_tensor(quantization=).")
    if len(pairs.scale) != 1 or not 0 < pairs.scale[0] < math.inf:
        raise InvalidError(f"its output must have one positive scale, not {list(pairs.scale[:8])}")
    offset = _offsets(pairs, dtype, "its output").reshape(())
    return g.add("ArmnnEncode", y, np.array(pairs.scale[0], FLOAT32), offset)


def recoded(g: Expansion, x: Term, like: Term | None = None, position: int = 0) -> Term:
    """For layers that only move values: `x` at the output's scale, which is mostly its own."""
    like = like or x
    wanted = g.stated[position].quantization or like.quantization
    if not is_quantised(x.dtype) or x.quantization in (None, wanted):
        return x
    return encoded(g, decoded(g, x), like, position)


def check_one_kind(x: Term, other: Term) -> None:
    """Decoding would hide that a float tensor meets a quantised one, which Arm NN refuses."""
    if x.dtype is None or other.dtype is None or (is_quantised(x.dtype) and is_quantised(other.dtype)):
        return
    if x.dtype != other.dtype:
        raise ShapeError(f"input {x.name!r} is {x.dtype.name}, but input {other.name!r} is {other.dtype.name}")
