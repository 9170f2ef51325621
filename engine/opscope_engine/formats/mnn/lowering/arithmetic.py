"""Elementwise ops, products, reductions and normalisation."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import helper

from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.builder import ANY
from opscope_engine.formats.lowering.operands import LARGEST, are_alike, attribute, axis_of, clip_bounds, reduced_axes
from opscope_engine.formats.mnn.blobs import type_name
from opscope_engine.formats.mnn.layouts import GROUPED
from opscope_engine.formats.mnn.lowering.builder import MnnBuilder, rule
from opscope_engine.ops.mnn.elementwise import UNARY_NAMES
from opscope_engine.tensors import Shape

_UNARY = {name: name.upper() for name in UNARY_NAMES} | {"Softplus": "BNLL"}
_BINARY = {
    "Add": "ADD",
    "Sub": "SUB",
    "Mul": "MUL",
    "And": "MUL",
    "Div": "REALDIV",
    "Pow": "POW",
    "Min": "MINIMUM",
    "Max": "MAXIMUM",
    "Or": "MAXIMUM",
    "Xor": "NOTEQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "GREATER",
    "LessOrEqual": "LESS_EQUAL",
    "Equal": "EQUAL",
}
_REDUCTIONS = {
    "ReduceSum": "SUM",
    "ReduceMean": "MEAN",
    "ReduceMax": "MAXIMUM",
    "ReduceMin": "MINIMUM",
    "ReduceProd": "PROD",
}

rule.decompose(LogSoftmax=decompositions.log_softmax, IsNaN=decompositions.is_nan)

rule.direct("Tanh", "TanH")
rule.direct("Sigmoid", "Sigmoid")
rule.direct("Relu", "ReLU")
rule.direct("LeakyRelu", "ReLU", slope=attribute("alpha"))
rule.direct("Elu", "ELU", alpha=attribute("alpha"))
rule.direct("Selu", "Selu", alpha=attribute("alpha"), scale=attribute("gamma"))
rule.direct("Softmax", "Softmax", MnnBuilder.all_plain, axis=axis_of)


@rule(*_UNARY.keys() - {"Tanh", "Sigmoid", "Abs", "Neg"})
@rule("Abs", "Neg", dtypes=("float32", "int32", "int64"))
def unary(b: MnnBuilder) -> str:
    return b.add("UnaryOp", b.first_input(), opType=_UNARY[b.op])


@rule("Gelu")
def gelu(b: MnnBuilder) -> str:
    return b.add("UnaryOp", b.first_input(), opType="GELU" if b.attrs["approximate"] == "tanh" else "GELU_STANDARD")


@rule("Clip")
def clip(b: MnnBuilder) -> str:
    lowest, highest = clip_bounds(b, LARGEST)
    return b.add("ReLU6", b.first_input(), minValue=min(lowest, highest), maxValue=highest)


@rule("HardSigmoid")
def hard_sigmoid(b: MnnBuilder) -> str:
    line = b.binary("ADD", b.binary("MUL", b.first_input(), b.attrs["alpha"]), b.attrs["beta"])
    return b.add("ReLU6", line, minValue=0, maxValue=1)


@rule("PRelu")
def prelu(b: MnnBuilder) -> str:
    rank, shape = b.rank(), b.shape(b.inputs[1])
    aligned = (1,) * (rank - len(shape)) + shape
    if rank == 4 and b.is_constant(1) and b.fixed(1).size == aligned[1] == b.shape()[1]:
        return b.add("PReLU", b.grouped(), np.ravel(b.fixed(1)), slopeCount=aligned[1])
    return b.decomposed(decompositions.prelu)


@rule(*_BINARY, dtypes=ANY)
def binary(b: MnnBuilder) -> str:
    positions = range(len(b.inputs))
    b.require(
        all(b.dtype(b.inputs[at]) == b.dtype() and b.dtype() not in (np.int8, np.uint8) for at in positions),
        "form of it for these dtypes",
    )
    b.expect(axis=None)
    is_alike = all(b.layout(name) == GROUPED for name in b.inputs) and are_alike(*map(b.shape, b.inputs))
    operands: Sequence[str] = b.inputs if is_alike else b.all_plain()
    compares_floats = b.dtype().kind == "f" and b.dtype(b.y) == np.bool_
    if compares_floats and not any(_is_single(b.values[name].shape) for name in b.inputs):
        # While it broadcasts, MNN may compare floats wrongly.
        operands = _in_one_shape(b, operands)
    if compares_floats and b.op == "Equal":
        # MNN's own EQUAL compares bits: a NaN equals itself, and -0.0 is not 0.0.
        return b.binary("MUL", b.binary("GREATER_EQUAL", *operands), b.binary("LESS_EQUAL", *operands))
    # With SSE, MNN's own LESS compares floats as if they were integers. So it is GREATER the other way round.
    return b.binary(_BINARY[b.op], *operands[:: -1 if b.op == "Less" else 1])


@rule("Not", dtypes=ANY)
def negation(b: MnnBuilder) -> str:
    return b.binary("SUB", 1, b.plain())


@rule("Where", dtypes=ANY)
def where(b: MnnBuilder) -> str:
    """MNN's own op broadcasts only single values."""
    return b.add("Select", *_in_one_shape(b, b.all_plain()))


def _is_single(shape: Shape | None) -> bool:
    return shape is not None and set(shape) <= {1}


def _in_one_shape(b: MnnBuilder, operands: Sequence[str]) -> Sequence[str]:
    """`operands` stand for the node's inputs, whose sizes may be open."""
    if are_alike(*(b.values[name].shape for name in b.inputs)):
        return operands
    blanks = [b.add("Cast", b.add("ZerosLike", name), dstT="DT_INT32") for name in operands]
    blank = reduce(lambda left, right: b.binary("ADD", left, right), blanks)
    shape = b.add("Shape", blank, defaultDimentionFormat="NCHW")
    return [b.add("BroadcastTo", name, shape) for name in operands]


@rule("Cast", dtypes=ANY)
def cast(b: MnnBuilder) -> str:
    dtype = helper.tensor_dtype_to_np_dtype(b.attrs["to"])
    if dtype == np.bool_:
        return b.binary("NOTEQUAL", b.add("Cast", b.plain(), dstT="DT_FLOAT"), 0.0)
    return b.add("Cast", b.plain(), dstT="DT_INT32" if dtype == np.int64 else type_name(dtype, "its result"))


@rule("MatMul")
def matmul(b: MnnBuilder) -> str:
    if b.values[b.y].shape == ():
        # MNN may crash in the op that reads its product of two vectors.
        return b.add("Reduction", b.binary("MUL", *b.all_plain()), operation="SUM", dim=[0], keepDims=0)
    return b.add("MatMul", *b.all_plain())


@rule("Gemm")
def gemm(b: MnnBuilder) -> str:
    if b.attrs["alpha"] != 1 or b.input(2):
        return b.decomposed(decompositions.gemm)
    return b.add("MatMul", b.plain(0), b.plain(1), transposeA=b.attrs["transA"], transposeB=b.attrs["transB"])


@rule(*_REDUCTIONS, dtypes=ANY)
def reduction(b: MnnBuilder) -> str:
    if not (axes := reduced_axes(b)):
        return b.x
    b.require(b.op != "ReduceMean" or len(axes) == 1 or b.dtype().kind == "f", "mean of integers over several axes")
    return b.add("Reduction", b.plain(), operation=_REDUCTIONS[b.op], dim=axes, keepDims=b.attrs["keepdims"])


@rule("ArgMax", "ArgMin", dtypes=("float32", "int32", "int64"))
def arg_extreme(b: MnnBuilder) -> str:
    b.expect(select_last_index=0)
    axis = axis_of(b)
    op, x = b.op, b.plain()
    if b.dtype().kind != "f":
        # MNN reads any input as float32, and a cast would round large numbers.
        best = b.add("Reduction", x, operation="MAXIMUM" if op == "ArgMax" else "MINIMUM", dim=[axis], keepDims=1)
        op, x = "ArgMax", b.add("Cast", b.binary("EQUAL", x, best), dstT="DT_FLOAT")
    y = b.add(op, x, axis=axis, topK=1)
    return b.add("Unsqueeze", y, squeezeDims=[axis]) if b.attrs["keepdims"] else y


@rule("BatchNormalization")
def batch_norm(b: MnnBuilder) -> str:
    if b.rank() != 4:
        return b.decomposed(decompositions.batch_normalization)
    factors, offsets = decompositions.folded_statistics(b.attrs, *map(b.fixed, range(1, 5)))
    return b.add("Scale", b.grouped(), factors, offsets, channels=len(factors))


@rule("LayerNormalization")
def layer_norm(b: MnnBuilder) -> str:
    rank = b.rank()
    axes = list(range(b.attrs["axis"] % rank - rank, 0))
    gamma = np.ravel(b.fixed(1))
    beta = np.ravel(b.fixed(2)) if b.input(2) else np.zeros_like(gamma)
    sizes = [size if isinstance(size, int) else 0 for size in b.shape()[axes[0] :]]
    b.require(len(gamma) == len(beta) == math.prod(sizes), "scale or bias that broadcasts")
    return b.add("LayerNorm", b.plain(), gamma, beta, axis=axes, epsilon=b.attrs["epsilon"])


@rule("InstanceNormalization")
def instance_norm(b: MnnBuilder) -> str:
    axes = list(range(2 - b.rank(), 0))
    y, shape = b.add("LayerNorm", b.plain(), axis=axes, epsilon=b.attrs["epsilon"]), (-1, *[1] * len(axes))
    return b.binary("ADD", b.binary("MUL", y, b.fixed(1).reshape(shape)), b.fixed(2).reshape(shape))
