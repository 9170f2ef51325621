"""MatMul and Gemm, and the batched product that other families build on."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opscope_engine.backends.cpu.channels_last import aligned_empty, dtypes, flat
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.product import pack_bias, pack_weights, plan_product
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


def pack_matrices(b: Array, dtype: DType, transposed: bool = False) -> Array:
    """The right-hand side of a product, packed. A vector is one column."""
    if b.ndim == 1:
        return pack_weights(b[:, None], dtype)
    return pack_weights(b.swapaxes(-1, -2) if transposed else b, dtype)


def plan_matmul(context: Context, dtype: DType, a_shape: Sequence[int], b_shape: Sequence[int]) -> Callable[..., Array]:
    """NumPy's `matmul` for these shapes, as a function of `a`, the packed `b`, and a packed bias for each of `b`."""
    a_batch, b_batch, terms = tuple(a_shape[:-2]), tuple(b_shape[:-2]), a_shape[-1]
    row_axis, column_axis = tuple(a_shape[-2:-1]), tuple(b_shape[1:][-1:])
    batch = np.broadcast_shapes(a_batch, b_batch)
    rows, columns = math.prod(row_axis), math.prod(column_axis)
    shape = batch + row_axis + column_axis
    if math.prod(b_batch) == 1:
        # All matrices of `a` meet the same weights, so they are one tall matrix.
        rows, items = rows * math.prod(batch), np.zeros((1, 3), np.int64)
    else:
        a_index, b_index, y_index = (
            np.broadcast_to(np.arange(math.prod(own)).reshape(own), batch).ravel() for own in (a_batch, b_batch, batch)
        )
        items = np.stack([a_index * (rows * terms), b_index, y_index * (rows * columns)], axis=1)
    product = plan_product(
        context,
        dtype,
        items=items,
        sources=np.arange(rows) * terms,
        offsets=np.arange(terms),
        columns=columns,
        row_step=columns,
    )

    def multiply(a: Array, packed: Array, bias: Array | None = None) -> Array:
        y = aligned_empty(shape, dtype)
        product(flat(a, dtype), packed, bias, y)
        return y

    return multiply


@kernel("MatMul")
def bind_matmul(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    a, b = call.inputs
    assert b is not None
    stored, dtype = dtypes(a)
    multiply = plan_matmul(context, dtype, shape_of(a), shape_of(b))
    packed = context.prepared(b, pack_matrices, dtype)
    return lambda a, b: multiply(a, packed(b)).astype(stored, copy=False)


def _is_matrix(call: Call) -> bool:
    """From opset 29, `A` may have any rank."""
    a = call.input(0)
    return a is None or a.shape is None or len(a.shape) == 2


@kernel("Gemm", when=_is_matrix)
def bind_gemm(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    """`alpha × A B + beta × C`. As in BLAS, `C` is not read where `beta` is 0."""
    a, b, c = call.input(0), call.input(1), call.input(2)
    assert b is not None
    stored, dtype = dtypes(a)
    alpha, beta = call.attrs["alpha"], call.attrs["beta"]
    flip_a, flip_b = bool(call.attrs["transA"]), bool(call.attrs["transB"])
    b_shape = shape_of(b)[::-1] if flip_b else shape_of(b)
    multiply = plan_matmul(context, dtype, shape_of(a)[::-1] if flip_a else shape_of(a), b_shape)
    packed = context.prepared(b, pack_matrices, dtype, flip_b)

    if c is not None and alpha == beta == 1 and shape_of(c) in ((b_shape[1],), (1, b_shape[1])):
        bias = context.prepared(c, pack_bias, dtype)
        return lambda a, b, c: multiply(a.T if flip_a else a, packed(b), bias(c)).astype(stored, copy=False)

    def gemm(a: Array, b: Array, c: Array | None = None) -> Array:
        y = multiply(a.T if flip_a else a, packed(b))
        if stored.kind == "u":
            y = y.astype(stored)
        if alpha != 1:
            y = y * alpha
        if c is not None and beta != 0:
            addend = c.astype(y.dtype, copy=False)
            y = np.add(y, addend if beta == 1 else addend * beta, order="C")
        return y.astype(stored, copy=False)

    return gemm
