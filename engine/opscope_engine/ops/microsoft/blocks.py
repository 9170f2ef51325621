"""Weights of a few bits, with a scale for each block. They stay packed: only the rows in use become floats.

The primitives take `codes [rows, bytes]`, lowest bits first, `scales [rows, blocks]`, and `zeros`: packed as the
codes are, or floats like the scales, or left out for `2^(bits − 1)`. A weight is `(code − zero) × scale`.
"""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops import flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.microsoft.table import NEEDED_INT, op, plus, refuse_inputs, refuse_other_than
from opscope_engine.ops.operands import (
    NotKnownYet,
    at_least,
    cast,
    chosen,
    described,
    dtype_of,
    rank_of,
    reshaped,
    shape_of,
    sizes_from,
    sizes_of,
)
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import axis_of, differ, expect_shape, operand, ranked
from opscope_engine.tensors import Dim

_BYTE, _FLOAT32, _FLOAT16 = (np.dtype(name) for name in ("uint8", "float32", "float16"))
_WEIGHTS = (
    Slot("codes", "B", dtypes=(_BYTE,)),
    Slot("scales", "S", dtypes=(_FLOAT32, _FLOAT16)),
    Slot("zeros", "Z", optional=True, dtypes=(_BYTE, _FLOAT32, _FLOAT16)),
)
_FLOATS = Slot("floats", "T", dtypes=(_FLOAT32,))
_BITS = {2: 2, 4: 4, 8: 8}
_AS_INT8 = 4
"""The `accuracy_level` at which ONNX Runtime rounds the other factor too."""


def _unpacked_shape(call: Call, first: int) -> tuple[Dim, Dim]:
    rows, size = ranked(call, first, 2, "[rows, bytes]")
    if not isinstance(size, int):
        return rows, None
    columns = size * 8 // call.attrs["bits"]
    blocks = -(-columns // call.attrs["block"])
    expect_shape(call, first + 1, (rows, blocks), "a scale for each block")
    packed = -(-blocks * call.attrs["bits"] // 8)
    count = packed if operand(call, first + 2).dtype == _BYTE else blocks
    expect_shape(call, first + 2, (rows, count), "a zero point for each block")
    return rows, columns


def _product_rule(call: Call) -> Value:
    """`a [m, depth]` times the first `depth` weights of each row."""
    (count, depth), (rows, columns) = ranked(call, 0, 2, "[rows, depth]"), _unpacked_shape(call, 1)
    if isinstance(depth, int) and isinstance(columns, int) and depth > columns:
        raise ShapeError(f"the weights have only {columns} of the {depth} columns that it needs")
    return Value((count, rows))


def _product_flops(call: Call, outputs: Sequence[Value]) -> int:
    return 2 * flops.elements(call.input(0)) * flops.elements(call.input(1), 0, 1)


primitive(Declaration("BlockMatMul", "MatMul", (_FLOATS, *_WEIGHTS), (_FLOATS,), {}, _product_rule, _product_flops))
primitive(
    Declaration(
        "UnpackBlocks",
        "Quantization",
        _WEIGHTS,
        (_FLOATS,),
        {},
        lambda call: Value(_unpacked_shape(call, 0)),
        flops.per_output,
    )
)


def _block_size(g: Expansion) -> int:
    if (block := at_least(g, "block_size", 16)).bit_count() != 1:
        raise InvalidError(f"block_size must be a power of 2, not {block}")
    return block


def _in_int8_steps(g: Expansion, a: Term, depth: int, block: int) -> Term:
    """Each block of each row, rounded to 127 steps of its largest magnitude."""
    count = -(-depth // block)
    padded = g.add("Pad", a, [0, 0, 0, -depth % block]) if depth % block else a
    blocks = g.add("Reshape", padded, [0, count, block])
    peak = g.add("ReduceMax", g.add("Abs", blocks), [2])
    inverse = g.add("Where", g.add("Equal", peak, 0), np.float32(0), g.add("Div", 127, peak))
    rounded = g.add("Mul", g.add("Round", g.add("Mul", blocks, inverse)), g.add("Div", peak, 127))
    return g.add("Reshape", rounded, [0, count * block])


@op(
    "MatMulNBits",
    family="MatMul",
    inputs="A B scales zero_points? g_idx? bias?",
    outputs="Y",
    attributes={
        **dict.fromkeys(("K", "N", "block_size"), NEEDED_INT),
        "bits": 4,
        "accuracy_level": 0,
        "weight_prepacked": 0,
    },
)
def matmul_nbits(g: Expansion, a: Term, codes: Term, scales: Term, *others: Term | None) -> Term:
    """`A Bᵀ + bias`, with `B [N, K]` packed in blocks. At `accuracy_level` 4, each block of `A` is rounded to int8."""
    zeros, groups, bias = others
    refuse_inputs(g_idx=groups)
    refuse_other_than(g, weight_prepacked=0)
    depth, rows, bits, block = at_least(g, "K", 1), at_least(g, "N", 1), chosen(g, "bits", _BITS), _block_size(g)
    if not rank_of(a) or differ(shape_of(a)[-1], depth):
        raise ShapeError(f"input {described(a)} must end in the size K, which is {depth}")
    codes = g.add("Reshape", codes, [rows, -(-depth // block) * block * bits // 8])
    scales, zeros = g.add("Reshape", scales, [rows, -1]), zeros and g.add("Reshape", zeros, [rows, -1])
    left = cast(g, g.add("Flatten", a, axis=rank_of(a) - 1), np.float32)
    if g.attrs["accuracy_level"] == _AS_INT8 and block <= 256 and (zeros is None or zeros.dtype == _BYTE):
        left = _in_int8_steps(g, left, depth, block)
    y = g.add("BlockMatMul", left, codes, scales, zeros, bits=bits, block=block)
    return plus(g, cast(g, reshaped(g, y, sizes_from(g, a, 0, -1), rows), a.dtype), bias)


def _gathered_nibbles(g: Expansion, x: Term, indices: Term, axis: int) -> Term:
    """As int8. ONNX's Gather takes no 4-bit type, so it reads the bytes that hold one each."""
    if dtype_of(x).name not in ("int4", "uint4"):
        raise UnsupportedError(f"input {described(x)} is {dtype_of(x).name}; opscope knows uint8, int4 and uint4")
    if x.data is None:
        raise NotKnownYet
    nibbles = g.add("BitwiseAnd", g.add("Gather", x.data.view(np.int8), indices, axis=axis), 15)
    return nibbles if dtype_of(x).name == "uint4" else g.add("Sub", g.add("BitwiseXor", nibbles, 8), 8)


@op(
    "GatherBlockQuantized",
    family="Movement",
    inputs="data indices scales zero_points?",
    attributes={"bits": 4, "block_size": 128, "gather_axis": 0, "quantize_axis": 1},
    reads="data zero_points",
)
def gather_blocks(g: Expansion, data: Term, indices: Term, scales: Term, zeros: Term | None) -> Term:
    """`Gather` from a table that is quantised in blocks. Of uint8, each byte holds `8 / bits` values."""
    rank, block = rank_of(data), _block_size(g)
    axis, blocked = (axis_of(g.attrs[name], rank, name) for name in ("gather_axis", "quantize_axis"))
    if axis == blocked:
        raise UnsupportedError("opscope does not gather along the axis of the blocks")
    if differ(shape_of(scales, rank)[axis], shape_of(data)[axis]):
        raise ShapeError(f"scales {described(scales)} must be as long as {described(data)} along axis {axis}")
    if dtype_of(data) != _BYTE:
        if zeros is not None and zeros.dtype != data.dtype:
            raise ShapeError(f"zero points {described(zeros)} must have the dtype of {described(data)}")
        codes, zeros = (x and _gathered_nibbles(g, x, indices, axis) for x in (data, zeros))
        moved = blocked if blocked < axis else blocked + rank_of(indices) - 1
        return g.add(
            "DequantizeLinear", codes, g.add("Gather", scales, indices, axis=axis), zeros, axis=moved, block_size=block
        )
    if blocked != rank - 1:
        raise InvalidError("the blocks of uint8 data must lie along its last axis")
    bits = chosen(g, "bits", _BITS)
    picked = [x and g.add("Gather", x, indices, axis=axis) for x in (data, scales, zeros)]
    rows = g.add("UnpackBlocks", *(x and g.add("Flatten", x, axis=-1) for x in picked), bits=bits, block=block)
    assert picked[0]
    return cast(g, reshaped(g, rows, sizes_from(g, picked[0], 0, -1), sizes_of(data)[-1] * 8 // bits), scales.dtype)
