"""The primitives BlockMatMul and UnpackBlocks, on packed weights: only the rows in use become floats.

They take `codes [rows, bytes]`, lowest bits first, `scales [rows, blocks]`, and `zeros`: packed as the codes are, or
floats like the scales, or left out for `2^(bits − 1)`. A weight is `(code − zero) × scale`.
"""

import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import at_least_rank, described, expect_shape, numbers, operand, ranked
from opscope_engine.tensors import Dim

LEAST_INT8_PEAK = 2.0**-120
"""A block that is no larger rounds to zeros, since the inverse of its step would overflow float32."""

_BYTE, _FLOAT32, _FLOAT16 = (np.dtype(name) for name in ("uint8", "float32", "float16"))
_WEIGHTS = (
    Slot("codes", "B", dtypes=(_BYTE,)),
    Slot("scales", "S", dtypes=(_FLOAT32, _FLOAT16)),
    Slot("zeros", "Z", optional=True, dtypes=(_BYTE, _FLOAT32, _FLOAT16)),
)
_FLOATS = Slot("floats", "T", dtypes=(_FLOAT32,))


def _counts(call: Call, first: int, size: int) -> tuple[int, int, int]:
    """The weights, scales and zero points that belong to `size` bytes of codes."""
    columns = size * 8 // call.attrs["bits"]
    blocks = -(-columns // call.attrs["block"])
    return columns, blocks, -(-blocks * call.attrs["bits"] // 8) if operand(call, first + 2).dtype == _BYTE else blocks


def _unpacked_shape(call: Call) -> tuple[Dim, Dim]:
    rows, size = ranked(call, 0, 2, "[rows, bytes]")
    if not isinstance(size, int):
        return rows, None
    columns, scales, zeros = _counts(call, 0, size)
    expect_shape(call, 1, (rows, scales), "a scale for each block")
    expect_shape(call, 2, (rows, zeros), "a zero point for each block")
    return rows, columns


def _product_rule(call: Call) -> Value:
    """`a [..., depth]` times the first `depth` weights of each of `rows` rows, whose inputs may have any shapes.

    A row is whole blocks, and a block whole words of 32 bits. With `in_int8`, each block of `a` is first rounded to
    127 steps of its largest magnitude. With `levels`, as bitsandbytes packs them, a weight is `levels[code] × scale`,
    and the high half of a byte comes first.
    """
    shape, rows, block, bits = at_least_rank(call, 0, 1), *(call.attrs[name] for name in ("rows", "block", "bits"))
    if block * bits % 32:
        raise InvalidError(f"a block of {block} weights of {bits} bits is not whole words")
    if shape is None:
        return Value()
    if isinstance(depth := shape[-1], int):
        size = -(-depth // block) * block * bits // 8
        counts = size, *_counts(call, 1, size)[1:]
        for at, (count, what) in enumerate(zip(counts, ("bytes", "scales", "zero points"), strict=True), 1):
            if (sizes := numbers(operand(call, at).shape)) is not None and math.prod(sizes) != rows * count:
                raise ShapeError(
                    f"input {described(call, at)} must hold {rows} × {count} {what}, "
                    f"for rows of {depth} weights of {bits} bits in blocks of {block}"
                )
    return Value((*shape[:-1], rows))


def _product_flops(call: Call, outputs: Sequence[Value]) -> int:
    return 2 * flops.elements(call.input(0)) * call.attrs["rows"]


primitive(Declaration("BlockMatMul", "MatMul", (_FLOATS, *_WEIGHTS), (_FLOATS,), {}, _product_rule, _product_flops))
primitive(
    Declaration(
        "UnpackBlocks",
        "Quantization",
        _WEIGHTS,
        (_FLOATS,),
        {},
        lambda call: Value(_unpacked_shape(call)),
        flops.per_output,
    )
)
