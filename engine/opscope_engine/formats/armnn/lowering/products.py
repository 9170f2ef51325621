"""Matrix products."""

import math

import numpy as np

from opscope_engine.formats.armnn.lowering.builder import ArmnnBuilder, rule
from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.operands import is_dense


@rule("MatMul")
def mat_mul(b: ArmnnBuilder) -> str:
    left, right = map(b.sizes, b.inputs)
    if b.known(1) is not None and len(right) <= 2:
        rows, matrix = (math.prod(left[:-1]), left[-1]), (*right, 1)[:2]
        y = b.add("FullyConnected", b.reshaped(b.x, left, rows), b.reshaped(b.inputs[1], right, matrix))
        return b.reshaped(y, (rows[0], matrix[1]), b.result_shape)
    rank = max(len(left), len(right), 2)
    shapes = [(1,) * (rank - len(sizes)) + sizes for sizes in (left, right if len(right) > 1 else (*right, 1))]
    y = b.add("BatchMatMul", *map(b.reshaped, b.inputs, (left, right), shapes))
    batch = np.broadcast_shapes(shapes[0][:-2], shapes[1][:-2])
    return b.reshaped(y, (*batch, shapes[0][-2], shapes[1][-1]), b.result_shape)


@rule("Gemm")
def gemm(b: ArmnnBuilder) -> str:
    has_weights = b.known(1) is not None
    if not is_dense(b) or (b.input(2) and not (has_weights and b.known(2) is not None)):
        return b.decomposed(decompositions.gemm)
    x = b.add("Transpose", b.x, dimMappings=(1, 0)) if b.attrs["transA"] else b.x
    if has_weights:
        return b.add("FullyConnected", x, *b.inputs[1:], transposeWeightsMatrix=b.attrs["transB"])
    return b.add("BatchMatMul", x, b.inputs[1], transposeY=b.attrs["transB"])
