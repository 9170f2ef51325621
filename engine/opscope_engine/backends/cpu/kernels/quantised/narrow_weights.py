"""DequantizeLinear of 4-bit or 2-bit weights, fused with the MatMul that reads them, so that no floats are kept.

The strips of `block_product` hold exactly what that node gives, and go to the same product. So the bits are the same.
"""

import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.movement.copying import relayer
from opscope_engine.backends.cpu.kernels.quantised.block_product import Sizes, plan_strips
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, shape_of
from opscope_engine.backends.cpu.registry import PACKED, fuser
from opscope_engine.backends.cpu.simd.packed_vectors import Packing
from opscope_engine.backends.protocol import Fusion, Link, named, traceable
from opscope_engine.ops.call import Call
from opscope_engine.tensors import Array

_BITS = {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2}

_FEWEST_WEIGHTS = 1 << 18
"""Fewer are kept as floats, which spares a stepped run the work of making them."""


def _block_of(call: Call) -> int | None:
    """How many weights of a column share a scale, if those are whole words."""
    (depth, _), each = shape_of(call.inputs[0]), 32 // _BITS[dtype_of(call.inputs[0]).name]
    axis, block = call.attrs.get("axis", 1) % 2, call.attrs.get("block_size", 0)
    if math.prod(shape_of(call.inputs[1])) == 1 or (axis == 1 and not block):
        block = depth
    elif axis == 1:
        return None
    return block if block and not block % each and not depth % each else None


def _stays_packed(call: Call) -> bool:
    if (call.domain, call.op) != ("", "DequantizeLinear") or any(own and own.data is None for own in call.inputs):
        return False
    shape, is_narrow = shape_of(call.inputs[0]), dtype_of(call.inputs[0]).name in _BITS
    gives_float32 = dtype_of(call.inputs[1]) == FLOAT32 and call.attrs.get("output_dtype", 0) in (0, 1)
    return (
        is_narrow
        and gives_float32
        and len(shape) == 2
        and math.prod(shape) >= _FEWEST_WEIGHTS
        and bool(_block_of(call))
    )


PACKED.append(_stays_packed)


def _codes(values: Array) -> Array:
    """As uint8, counted from the type's lowest value."""
    bits = _BITS[values.dtype.name]
    return (values.view(np.uint8) ^ (values.dtype.name.startswith("int") << (bits - 1))) & ((1 << bits) - 1)


def _packed_columns(weights: Array) -> Array:
    bits = _BITS[weights.dtype.name]
    words = np.zeros((len(weights) * bits // 32, weights.shape[1]), np.uint32)
    for place in range(32 // bits):
        words |= _codes(weights[place :: 32 // bits]).astype(np.uint32) << (place * bits)
    return np.ascontiguousarray(words.T)


def _by_column(values: Array, blocks: int, columns: int) -> Array:
    """Scales or zero points as float32 `[columns, blocks]`."""
    numbers = values if values.dtype == FLOAT32 else _codes(values)
    return np.ascontiguousarray(np.broadcast_to(numbers, (blocks, columns)).T, FLOAT32)


@fuser
def fuse_narrow_weights(chain: Sequence[Link], context: Context) -> Fusion | None:
    first, product = chain[0].call, chain[1]
    is_product = (product.call.domain, product.call.op, product.sources) == ("", "MatMul", (None, 0))
    if not (is_product and product.can_end and _stays_packed(first)) or 0 in shape_of(product.output):
        return None
    weights, block, shape = first.inputs[0], _block_of(first), shape_of(product.call.inputs[0])
    assert weights is not None
    assert block is not None
    (depth, columns), name = shape_of(weights), dtype_of(weights).name
    bits, blocks = _BITS[name], -(-depth // block)
    each, has_zeros = 32 // bits, first.input(2) is not None or name.startswith("uint")
    sizes = Sizes(
        math.prod(shape[:-1]), depth, columns, each, depth // each, block // each, depth * bits // 8, 4 * blocks
    )
    multiply = context.planned(plan_strips, sizes, Packing(bits, has_zeros))
    dense_codes = context.prepared(weights, _packed_columns)
    dense_scales, dense_zeros = (
        own and context.prepared(own, _by_column, blocks, columns) for own in (first.input(1), first.input(2))
    )
    no_zeros = np.zeros((columns, blocks) if has_zeros and not dense_zeros else 0, FLOAT32)
    relay = relayer(context, shape, FLOAT32, tuple(range(len(shape))))
    allocate = context.allocator(shape_of(product.output), FLOAT32)

    def run(codes: Array, scales: Array, *others: Array) -> Array:
        assert dense_scales
        zeros = dense_zeros(others[0]) if dense_zeros else no_zeros
        multiply(relay(others[-1]), dense_codes(codes), dense_scales(scales), zeros, y := allocate())
        return y

    return Fusion(2, named("matrix product on packed weights", traceable(run)))
