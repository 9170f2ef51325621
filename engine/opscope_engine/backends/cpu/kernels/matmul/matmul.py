"""MatMul and Gemm, and the batched product that other families build on."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from opscope_engine.backends.cpu.channels_last import dtypes, grid
from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.kernels.elementwise.halves import round_to
from opscope_engine.backends.cpu.kernels.elementwise.mapping import operand_of
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, BIASED, Epilogue, Result, Tail, plan_epilogue
from opscope_engine.backends.cpu.kernels.matmul.heads import Head, head_kernel, rounding, weighted
from opscope_engine.backends.cpu.kernels.matmul.product import Product, pack_weights, plan_product
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.layouts import Ints, by_strides, dense_strides
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.protocol import Kernel, named
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_NEAR = 2
"""The terms of a row are read in place if they lie no more than this many elements apart, or are few."""
_FEW_TERMS = 16


def pack_matrices(b: Array, dtype: DType, transposed: bool = False, context: Context | None = None) -> Array:
    """The right-hand side of a product, packed. A vector is one column."""
    if b.ndim == 1:
        return pack_weights(b[:, None], dtype, context)
    return pack_weights(b.swapaxes(-1, -2) if transposed else b, dtype, context)


def _product(dtype: DType, a_shape: Ints, a_strides: Ints, b_shape: Ints, own_bias: bool) -> Product:
    """With `own_bias`, each matrix of `b` has its own share of the vectors of channels."""
    a_batch, b_batch, item = a_shape[:-2], b_shape[:-2], dtype.itemsize
    rows, columns = math.prod(a_shape[-2:-1]), math.prod(b_shape[1:][-1:])
    steps = [np.arange(size) * stride for size, stride in zip(a_shape, a_strides, strict=True)]
    if math.prod(b_batch) == 1:
        # All matrices of `a` meet the same weights, so they are one tall matrix.
        return Product(dtype, np.zeros((1, 4), np.int64), grid(*steps[:-1]), steps[-1], columns, columns * item)
    batch = np.broadcast_shapes(a_batch, b_batch)
    starts = np.broadcast_to(grid(*steps[:-2]).reshape(a_batch), batch).ravel()
    weights = np.broadcast_to(np.arange(math.prod(b_batch)).reshape(b_batch), batch).ravel()
    results, channels = np.arange(len(starts)) * (rows * columns * item), weights * (columns * item * own_bias)
    items = np.stack([starts, weights, results, channels], axis=1)
    return Product(dtype, items, grid(*steps[-2:-1]), steps[-1], columns, columns * item)


def _plan(context: Context, dtype: DType, a_shape: Ints, b_shape: Ints, epilogue: Epilogue) -> Callable[..., Array]:
    """NumPy's `matmul` for these shapes, as a function of `a`, the packed `b`, and the epilogue's operands."""
    shape = np.broadcast_shapes(a_shape[:-2], b_shape[:-2]) + a_shape[-2:-1] + b_shape[1:][-1:]
    allocate = context.allocator(shape, dtype)

    @by_strides
    def plan(strides: Ints) -> Launch:
        if abs(strides[-1]) <= _NEAR * dtype.itemsize or a_shape[-1] <= _FEW_TERMS:
            return plan_product(context, _product(dtype, a_shape, strides, b_shape, epilogue is BIASED), epilogue)
        dense = dense_strides(a_shape, tuple(range(len(a_shape))), dtype.itemsize)
        launch = plan_product(context, _product(dtype, a_shape, dense, b_shape, epilogue is BIASED), epilogue)
        return lambda a, *others: launch(contiguous(context, a), *others)

    return Head(dtype, allocate, plan)


def plan_matmul(context: Context, dtype: DType, a_shape: Sequence[int], b_shape: Sequence[int]) -> Callable[..., Array]:
    """NumPy's `matmul` for these shapes, as a function of `a`, the packed `b`, and a packed bias for each of `b`.

    `a` may come in any shape that has the same elements in C order.
    """
    shape = tuple(a_shape)
    bare, biased = (_plan(context, dtype, shape, tuple(b_shape), epilogue) for epilogue in (BARE, BIASED))

    def multiply(a: Array, packed: Array, bias: Array | None = None) -> Array:
        return bare(a.reshape(shape), packed) if bias is None else biased(a.reshape(shape), packed, bias)

    return multiply


def product_result(output: Value, dtype: DType) -> Result:
    return Result(shape_of(output), dtype, tuple(range(len(shape_of(output)))))


def _packer(context: Context, b: Value | None, dtype: DType, transposed: bool) -> Callable[[Array], Array]:
    assert b is not None
    if b.data is None:
        return functools.partial(pack_matrices, dtype=dtype, transposed=transposed, context=context)
    return context.prepared(b, pack_matrices, dtype, transposed)


@weighted("MatMul")
def bind_matmul(call: Call, outputs: tuple[Value, ...], context: Context, tail: Tail | None = None) -> Kernel:
    dtype = dtypes(call.inputs[0])[1]
    epilogue = plan_epilogue(context, product_result(outputs[0], dtype), None, tail or rounding(outputs[0]))
    multiply = _plan(context, dtype, shape_of(call.inputs[0]), shape_of(call.inputs[1]), epilogue)
    packed = _packer(context, call.inputs[1], dtype, False)
    return named(f"matrix product{epilogue.name}", head_kernel(call, multiply, packed, epilogue))


def _is_matrix(call: Call) -> bool:
    """From opset 29, `A` may have any rank."""
    a = call.input(0)
    return a is None or a.shape is None or len(a.shape) == 2


def is_linear_layer(call: Call, output: Value) -> bool:
    """Whether a Gemm is a product and at most a bias for each column."""
    c, columns = call.input(2), shape_of(output)[1]
    has_plain_bias = c is None or (call.attrs["beta"] == 1 and shape_of(c) in ((columns,), (1, columns)))
    return call.attrs["alpha"] == 1 and has_plain_bias


@weighted("Gemm", when=_is_matrix)
def bind_gemm(call: Call, outputs: tuple[Value, ...], context: Context, tail: Tail | None = None) -> Kernel:
    """`alpha × A B + beta × C`. As in BLAS, `C` is not read where `beta` is 0. Only a linear layer takes a tail."""
    a, b, c = call.input(0), call.input(1), call.input(2)
    stored, dtype = dtypes(a)
    alpha, beta, is_linear = call.attrs["alpha"], call.attrs["beta"], is_linear_layer(call, outputs[0])
    flip_a, flip_b = bool(call.attrs["transA"]), bool(call.attrs["transB"])
    bias, tail = (operand_of(c, 2), tail or rounding(outputs[0])) if is_linear else (None, None)
    epilogue = plan_epilogue(context, product_result(outputs[0], dtype), bias, tail)
    multiply = _plan(context, dtype, shape_of(a)[:: -1 if flip_a else 1], shape_of(b)[:: -1 if flip_b else 1], epilogue)
    packed = _packer(context, b, dtype, flip_b)

    times = (lambda a, *others: multiply(a.T, *others)) if flip_a else multiply

    def gemm(a: Array, b: Array, c: Array | None = None) -> Array:
        y = times(a, packed(b))
        if stored.kind == "u":
            y = y.astype(stored)
        if alpha != 1:
            y = y * alpha
        if c is not None and beta != 0:
            addend = c.astype(y.dtype, copy=False)
            y = np.add(y, addend if beta == 1 else addend * beta, order="C")
        return round_to(context, y.astype(stored, copy=False), dtype_of(outputs[0]))

    return named(f"matrix product{epilogue.name}", head_kernel(call, times, packed, epilogue) if is_linear else gemm)
