"""MatMul and Gemm."""

import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cuda.kernels.elementwise.formulas import ADD, MULTIPLY
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Operand, Step, mapped, operand_of
from opscope_engine.backends.cuda.kernels.matmul.product import Product, multiplied
from opscope_engine.backends.cuda.memory import Fetch, Shape
from opscope_engine.backends.cuda.registry import head, input_of
from opscope_engine.ops.call import Call


@head("tiled_product", "MatMul")
def bind_matmul(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    a_shape, b_shape = map(shape_of, call.inputs)
    a_batch, b_batch, terms = a_shape[:-2], b_shape[:-2], a_shape[-1]
    rows, columns = math.prod(a_shape[-2:-1]), math.prod(b_shape[1:][-1:])
    if math.prod(b_batch) == 1:
        # All matrices of `a` meet the same weights, so they are one tall matrix.
        rows, a_batch, b_batch = rows * math.prod(a_batch), (), ()
    a_items, b_items = np.broadcast_arrays(*(np.arange(math.prod(own)).reshape(own) for own in (a_batch, b_batch)))
    product = Product(
        a_starts=a_items.ravel() * (rows * terms),
        b_starts=b_items.ravel() * (terms * columns),
        rows=rows,
        row_stride=terms,
        term_stride=1,
        term_offsets=np.arange(terms) * columns,
        column_offsets=np.arange(columns),
    )
    return multiplied(input_of(call, 0), input_of(call, 1), product, tail, shape)


def _gemm_steps(call: Call) -> list[Step]:
    alpha, beta, c = call.attrs["alpha"], call.attrs["beta"], call.input(2)
    steps = [] if alpha == 1 else [Step(MULTIPLY, alpha)]
    if c is None or beta == 0:
        return steps
    if beta == 1:
        return [*steps, Step(ADD, operand_of(c, 2))]
    return [*steps, Step(ADD, Operand(mapped(input_of(call, 2), [Step(MULTIPLY, beta)], shape_of(c)), shape_of(c)))]


@head("tiled_product", "Gemm")
def bind_gemm(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    """From opset 29 on, `a` may be a vector, or a batch of matrices."""
    a_shape, columns, flips_b = shape_of(call.inputs[0]), shape[-1], call.attrs["transB"]
    flips_a = call.attrs["transA"] and len(a_shape) > 1
    terms = a_shape[-2 if flips_a else -1]
    items, rows = (math.prod(shape[:-2]), shape[-2]) if flips_a else (1, math.prod(shape[:-1]))
    product = Product(
        a_starts=np.arange(items) * (rows * terms),
        b_starts=np.zeros(items, np.int64),
        rows=rows,
        row_stride=1 if flips_a else terms,
        term_stride=rows if flips_a else 1,
        term_offsets=np.arange(terms) * (1 if flips_b else columns),
        column_offsets=np.arange(columns) * (terms if flips_b else 1),
    )
    return multiplied(input_of(call, 0), input_of(call, 1), product, [*_gemm_steps(call), *tail], shape)
