"""Weights of a few bits, with a scale for each block."""

import math

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed import block_weights  # noqa: F401
from opscope_engine.ops.microsoft.table import NEEDED_INT, op, plus, refuse_inputs, refuse_other_than
from opscope_engine.ops.operands import (
    NotKnownYet,
    at_least,
    cast,
    chosen,
    described,
    dtype_of,
    flat,
    rank_of,
    reshaped,
    shape_of,
    sizes_from,
    sizes_of,
)
from opscope_engine.ops.rules.operands import axis_of, differ

_BYTE = np.dtype(np.uint8)
_BITS = {2: 2, 4: 4, 8: 8}
_AS_INT8 = 4
"""The `accuracy_level` at which ONNX Runtime rounds the other factor too."""
_INT8_BLOCKS = {2: (32, 64, 128), **dict.fromkeys((4, 8), (16, 32, 64, 128, 256))}
"""For each width, the block sizes at which it can."""

_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = (
    *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)
_LEVELS = {0: (*_FP4, *-_FP4), 1: _NF4}
"""What the codes of each `quant_type` stand for: 4-bit floats, or quantiles of the normal distribution."""


def _block_size(g: Expansion) -> int:
    if (block := at_least(g, "block_size", 16)).bit_count() != 1:
        raise InvalidError(f"block_size must be a power of 2, not {block}")
    return block


def _expect_depth(a: Term, depth: int) -> None:
    if not rank_of(a) or differ(shape_of(a)[-1], depth):
        raise ShapeError(f"input {described(a)} must end in the size K, which is {depth}")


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
    _expect_depth(a, depth)
    has_kernel = block in _INT8_BLOCKS[bits] and (zeros is None or zeros.dtype == _BYTE)
    in_int8 = g.attrs["accuracy_level"] == _AS_INT8 and has_kernel
    y = g.add(
        "BlockMatMul", cast(g, a, np.float32), codes, scales, zeros, rows=rows, bits=bits, block=block, in_int8=in_int8
    )
    return plus(g, cast(g, y, a.dtype), bias)


@op(
    "MatMulBnb4",
    family="MatMul",
    inputs="A B absmax",
    outputs="Y",
    attributes={**dict.fromkeys(("K", "N", "block_size", "quant_type"), NEEDED_INT), "training_mode": 0, "transB": 1},
)
def matmul_bnb4(g: Expansion, a: Term, codes: Term, peaks: Term) -> Term:
    """`A Bᵀ`, with `B [N, K]` as bitsandbytes packs it: FP4 or NF4, high bits first, in blocks that run across rows."""
    refuse_other_than(g, training_mode=0, transB=1)
    depth, rows, block = at_least(g, "K", 1), at_least(g, "N", 1), _block_size(g)
    levels, count = np.array(chosen(g, "quant_type", _LEVELS), np.float32), rows * depth
    size, blocks = -(-count // 2), -(-count // block)
    if dtype_of(codes) != _BYTE or (math.prod(sizes_of(codes)), math.prod(sizes_of(peaks))) != (size, blocks):
        raise ShapeError(
            f"its {count} weights need {size} values of uint8 and {blocks} scales, "
            f"not {described(codes)} and {described(peaks)}"
        )
    if depth % block == 0:
        _expect_depth(a, depth)
        left, scales = cast(g, a, np.float32), cast(g, peaks, np.float32)
        y = g.add("BlockMatMul", left, codes, scales, rows=rows, bits=4, block=block, levels=tuple(levels.tolist()))
        return cast(g, y, a.dtype)
    pairs = np.stack([levels.repeat(16), np.tile(levels, 16)], axis=1)
    whole = g.add("Pad", cast(g, flat(g, codes), np.int32), [0, blocks * block // 2 - size])
    steps = reshaped(g, g.add("Gather", pairs, whole), blocks, block)
    real = g.add("Mul", steps, reshaped(g, cast(g, peaks, np.float32), blocks, 1))
    weights = reshaped(g, g.add("Slice", flat(g, real), [0], [count]), rows, depth)
    return g.add("MatMul", a, g.add("Transpose", cast(g, weights, dtype_of(a))))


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
        refuse_other_than(g, bits=4)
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
