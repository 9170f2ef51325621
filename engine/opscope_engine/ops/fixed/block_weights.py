"""The primitives BlockMatMul and UnpackBlocks, on packed weights: only the rows in use become floats.

They take `codes [rows, bytes]`, lowest bits first, `scales [rows, blocks]`, and `zeros`: packed as the codes are, or
floats like the scales, or left out for `2^(bits − 1)`. A weight is `(code − zero) × scale`.
"""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops import flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import expect_shape, operand, ranked
from opscope_engine.tensors import Dim

_BYTE, _FLOAT32, _FLOAT16 = (np.dtype(name) for name in ("uint8", "float32", "float16"))
_WEIGHTS = (
    Slot("codes", "B", dtypes=(_BYTE,)),
    Slot("scales", "S", dtypes=(_FLOAT32, _FLOAT16)),
    Slot("zeros", "Z", optional=True, dtypes=(_BYTE, _FLOAT32, _FLOAT16)),
)
_FLOATS = Slot("floats", "T", dtypes=(_FLOAT32,))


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
