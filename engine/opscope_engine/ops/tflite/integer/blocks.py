"""Weights with a scale for each block of a row. A node has those scales as one more input."""

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, described, dtype_of, reshaped, sizes_from, sizes_of
from opscope_engine.ops.tflite.integer.steps import as_bytes

SCALE_SLOTS = {"FULLY_CONNECTED": 3, "EMBEDDING_LOOKUP": 2}
"""The weights are in slot 1."""


def dequantised_rows(g: Expansion, weights: Term, scales: Term, rows: Term | None = None) -> Term:
    """All of `weights [rows, depth]` as float32, or the rows that are named."""
    (count, depth), size = sizes_of(weights, 2), int(np.prod(sizes_of(scales)))
    if dtype_of(weights).name not in ("int2", "int4", "int8"):
        raise ShapeError(f"weight {weights.name!r} has scales by blocks, so it must be int2, int4 or int8")
    if not size or not count or size % count or depth % (blocks := size // count):
        raise ShapeError(f"the scales {described(scales)} do not divide the rows of {described(weights)} into blocks")
    stored, factors = as_bytes(g, weights), reshaped(g, cast(g, scales, np.float32), count, blocks, 1)
    if rows is not None:
        stored, factors = g.add("Gather", stored, rows), g.add("Gather", factors, rows)
    outer = sizes_from(g, stored, 0, -1)
    real = g.add("Mul", reshaped(g, cast(g, stored, np.float32), outer, blocks, depth // blocks), factors)
    return reshaped(g, real, outer, depth)


def product_by_blocks(g: Expansion, x: Term, weights: Term, bias: Term | None, scales: Term) -> Term:
    """Each row of the float input is first put into 8 bits of its own, as in LiteRT."""
    rows = x if g.attrs["keep_num_dims"] else reshaped(g, x, -1, sizes_of(weights, 2)[1])
    steps, step = g.add("FixedDynamicQuantize", rows, outputs=2, axes=1, asymmetric=True)
    sums = g.add("MatMul", cast(g, steps, np.float32), g.add("Transpose", dequantised_rows(g, weights, scales)))
    y = g.add("Mul", sums, step)
    return y if bias is None else g.add("Add", y, bias)
