"""Weights with a scale for each block of a row. A node has those scales as one more input."""

from functools import partial, reduce

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed import block_weights  # noqa: F401
from opscope_engine.ops.operands import cast, described, dtype_of, rank_of, reshaped, shape_of, sizes_from, sizes_of
from opscope_engine.ops.rules.operands import differ
from opscope_engine.ops.tflite.integer.steps import as_bytes

SCALE_SLOTS = {"FULLY_CONNECTED": 3, "EMBEDDING_LOOKUP": 2}
"""The weights are in slot 1."""


_BITS = {"int2": 2, "int4": 4, "int8": 8}


def _by_row(g: Expansion, weights: Term, scales: Term) -> tuple[Term, int]:
    """The scales of `weights [rows, depth]` as `[rows, blocks]`, and a block's size."""
    (count, depth), size = sizes_of(weights, 2), int(np.prod(sizes_of(scales)))
    if dtype_of(weights).name not in _BITS:
        raise ShapeError(f"weight {weights.name!r} has scales by blocks, so it must be int2, int4 or int8")
    if not (size and count and depth) or size % count or depth % (blocks := size // count):
        raise ShapeError(f"the scales {described(scales)} do not divide the rows of {described(weights)} into blocks")
    return reshaped(g, cast(g, scales, np.float32), count, blocks), depth // blocks


def dequantised_rows(g: Expansion, weights: Term, scales: Term, rows: Term) -> Term:
    """The rows of `weights [rows, depth]` that are named, as float32."""
    (factors, block), depth = _by_row(g, weights, scales), sizes_of(weights)[1]
    stored, factors = g.add("Gather", as_bytes(g, weights), rows), g.add("Gather", factors, rows)
    outer = sizes_from(g, stored, 0, -1)
    steps = reshaped(g, cast(g, stored, np.float32), outer, depth // block, block)
    return reshaped(g, g.add("Mul", steps, g.add("Unsqueeze", factors, [-1])), outer, depth)


def _packed(g: Expansion, weights: Term, bits: int) -> Term:
    """As BlockMatMul takes them."""
    (count, depth), each = sizes_of(weights), 8 // bits
    codes = g.add("Add", cast(g, weights, np.uint8), 1 << (bits - 1))
    shifted = g.add("Mul", reshaped(g, codes, count, depth // each, each), [1 << at for at in range(0, 8, bits)])
    return reduce(partial(g.add, "Add"), (g.add("Gather", shifted, at, axis=2) for at in range(each)))


def _in_longer_blocks(g: Expansion, x: Term, depth: int, block: int, spare: int) -> Term:
    """BlockMatMul takes blocks of whole words, so others are filled up with zeros."""
    padded = g.add("Pad", g.add("Reshape", x, [0, depth // block, block]), [0, spare], None, [2])
    return g.add("Reshape", padded, [0, depth // block * (block + spare)])


def product_by_blocks(g: Expansion, x: Term, weights: Term, bias: Term | None, scales: Term) -> Term:
    """Each row of the float input is first put into 8 bits of its own, as in LiteRT."""
    (factors, block), (count, depth) = _by_row(g, weights, scales), sizes_of(weights)
    if g.attrs["keep_num_dims"] and (not rank_of(x) or differ(shape_of(x)[-1], depth)):
        raise ShapeError(f"input {described(x)} must end in the size of a row of {described(weights)}")
    bits = _BITS[dtype_of(weights).name]
    steps, step = g.add("FixedDynamicQuantize", reshaped(g, x, -1, depth), outputs=2, axes=1, asymmetric=True)
    left, codes = cast(g, steps, np.float32), as_bytes(g, weights)
    if spare := -block % (32 // bits):
        left, codes = (_in_longer_blocks(g, each, depth, block, spare) for each in (left, codes))
    sums = g.add("BlockMatMul", left, _packed(g, codes, bits), factors, rows=count, bits=bits, block=block + spare)
    y = g.add("Mul", sums, step)
    if g.attrs["keep_num_dims"]:
        y = reshaped(g, y, sizes_from(g, x, 0, -1), count)
    return y if bias is None else g.add("Add", y, bias)
