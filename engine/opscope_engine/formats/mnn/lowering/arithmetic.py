"""Elementwise ops, products, reductions and normalisation."""

import math
from functools import reduce

import numpy as np
from onnx import helper

from opscope_engine.formats.mnn.blobs import type_name
from opscope_engine.formats.mnn.layouts import GROUPED
from opscope_engine.formats.mnn.lowering.emitter import Emitter, rule
from opscope_engine.ops.mnn.elementwise import UNARY_NAMES

_LARGEST = float(np.finfo(np.float32).max)
_UNARY = {name: name.upper() for name in UNARY_NAMES} | {"Softplus": "BNLL"}
_BINARY = {
    "Add": "ADD",
    "Sum": "ADD",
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
    "Less": "LESS",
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


def _real(b: Emitter) -> str:
    b.require(b.dtype() == np.float32, f"it on {b.dtype()}")
    return b.any_layout()


@rule(*_UNARY.keys() - {"Tanh", "Sigmoid"})
def unary(b: Emitter) -> str:
    is_whole = b.op in ("Abs", "Neg") and b.dtype() in (np.int32, np.int64)
    return b.add("UnaryOp", b.any_layout() if is_whole else _real(b), opType=_UNARY[b.op])


@rule("Tanh", "Sigmoid", "Relu")
def activation(b: Emitter) -> str:
    return b.add({"Tanh": "TanH", "Sigmoid": "Sigmoid", "Relu": "ReLU"}[b.op], _real(b))


@rule("LeakyRelu")
def leaky_relu(b: Emitter) -> str:
    return b.add("ReLU", _real(b), slope=b.attrs["alpha"])


@rule("Elu")
def elu(b: Emitter) -> str:
    return b.add("ELU", _real(b), alpha=b.attrs["alpha"])


@rule("Selu")
def selu(b: Emitter) -> str:
    return b.add("Selu", _real(b), alpha=b.attrs["alpha"], scale=b.attrs["gamma"])


@rule("Gelu")
def gelu(b: Emitter) -> str:
    return b.add("UnaryOp", _real(b), opType="GELU" if b.attrs["approximate"] == "tanh" else "GELU_STANDARD")


@rule("Clip")
def clip(b: Emitter) -> str:
    lowest, highest = np.ravel([b.setting("min", 1, -_LARGEST)]), np.ravel([b.setting("max", 2, _LARGEST)])
    return b.add("ReLU6", _real(b), minValue=min(lowest[0], highest[0]), maxValue=highest[0])


@rule("HardSigmoid")
def hard_sigmoid(b: Emitter) -> str:
    line = b.binary("ADD", b.binary("MUL", _real(b), b.attrs["alpha"]), b.attrs["beta"])
    return b.add("ReLU6", line, minValue=0, maxValue=1)


@rule("PRelu")
def prelu(b: Emitter) -> str:
    rank, shape = len(b.shape()), b.shape(1)
    aligned = (1,) * (rank - len(shape)) + shape
    if rank == 4 and b.is_constant(1) and b.fixed(1).size == aligned[1] == b.shape()[1]:
        return b.add("PReLU", b.grouped(), np.ravel(b.fixed(1)), slopeCount=aligned[1])
    below = b.binary("MUL", b.binary("MINIMUM", b.plain(), 0.0), b.plain(1))
    return b.binary("ADD", b.add("ReLU", b.plain()), below)


@rule(*_BINARY)
def binary(b: Emitter) -> str:
    positions = range(len(b.inputs))
    b.require(
        all(b.dtype(at) == b.dtype() and b.dtype() not in (np.int8, np.uint8) for at in positions), "these dtypes"
    )
    b.require("axis" not in b.attrs, "the old form of broadcasting")
    if b.op in ("Add", "Sum", "Sub", "Mul", "Div", "Pow") and b.dtype() == np.int64:
        # As a bound, a larger constant can be clipped to int32. In arithmetic it cannot.
        constants = [b.fixed(at) for at in positions if b.is_constant(at)]
        b.require(all((values == values.astype(np.int32)).all() for values in constants), "a constant beyond int32")
    if len(b.inputs) == 1:
        return b.add("Identity", b.plain())
    is_alike = all(b.layout(b.inputs[at]) == GROUPED and b.shape(at) == b.shape() for at in positions)
    operands = b.inputs if is_alike else [b.plain(at) for at in positions]
    return reduce(lambda left, right: b.binary(_BINARY[b.op], left, right), operands)


@rule("Not")
def negation(b: Emitter) -> str:
    return b.binary("SUB", 1, b.plain())


@rule("Where")
def where(b: Emitter) -> str:
    """MNN's own op broadcasts only single values."""
    operands = [b.plain(at) for at in range(3)]
    if any(b.shape(at) != b.output_shape() for at in range(3)):
        blanks = [b.add("Cast", b.add("ZerosLike", name), dstT="DT_INT32") for name in operands]
        blank = reduce(lambda left, right: b.binary("ADD", left, right), blanks)
        shape = b.add("Shape", blank, defaultDimentionFormat="NCHW")
        operands = [b.add("BroadcastTo", name, shape) for name in operands]
    return b.add("Select", *operands)


@rule("Cast")
def cast(b: Emitter) -> str:
    dtype = helper.tensor_dtype_to_np_dtype(b.attrs["to"])
    if dtype == np.bool_:
        return b.binary("NOTEQUAL", b.add("Cast", b.plain(), dstT="DT_FLOAT"), 0.0)
    return b.add("Cast", b.plain(), dstT="DT_INT32" if dtype == np.int64 else type_name(dtype, "its result"))


@rule("MatMul")
def matmul(b: Emitter) -> str:
    b.require(b.dtype() == np.float32, f"it on {b.dtype()}")
    return b.add("MatMul", b.plain(0), b.plain(1))


@rule("Gemm")
def gemm(b: Emitter) -> str:
    b.require(b.dtype() == np.float32, f"it on {b.dtype()}")
    y = b.add("MatMul", b.plain(0), b.plain(1), transposeA=b.attrs["transA"], transposeB=b.attrs["transB"])
    if b.attrs["alpha"] != 1:
        y = b.binary("MUL", y, b.attrs["alpha"])
    if not b.has(2):
        return y
    return b.binary("ADD", y, b.plain(2) if b.attrs["beta"] == 1 else b.binary("MUL", b.plain(2), b.attrs["beta"]))


@rule(*_REDUCTIONS)
def reduction(b: Emitter) -> str:
    rank, axes = len(b.shape()), b.setting("axes", 1)
    if not rank or (not axes and b.attrs.get("noop_with_empty_axes")):
        return b.add("Identity", b.plain())
    chosen = sorted(axis % rank for axis in axes or range(rank))
    return b.add("Reduction", b.plain(), operation=_REDUCTIONS[b.op], dim=chosen, keepDims=b.attrs["keepdims"])


@rule("ArgMax", "ArgMin")
def arg_extreme(b: Emitter) -> str:
    b.require(not b.attrs.get("select_last_index"), "select_last_index")
    axis = b.attrs["axis"] % len(b.shape())
    y = b.add(b.op, b.plain(), axis=axis, topK=1)
    return b.add("Unsqueeze", y, squeezeDims=[axis]) if b.attrs["keepdims"] else y


@rule("Softmax", "LogSoftmax")
def softmax(b: Emitter) -> str:
    x, axis = b.plain(), b.attrs["axis"] % len(b.shape())
    is_flattened = b.call.opset < 13 and any(size != 1 for size in b.shape()[axis + 1 :])
    rows, axis = (b.add("Flatten", x, axis=axis), 1) if is_flattened else (x, axis)
    if b.op == "Softmax":
        y = b.add("Softmax", rows, axis=axis)
    else:
        shifted = b.binary("SUB", rows, b.add("Reduction", rows, operation="MAXIMUM", dim=[axis], keepDims=1))
        total = b.add("Reduction", b.add("UnaryOp", shifted, opType="EXP"), operation="SUM", dim=[axis], keepDims=1)
        y = b.binary("SUB", shifted, b.add("UnaryOp", total, opType="LOG"))
    return b.add("Reshape", y, b.add("Shape", x, defaultDimentionFormat="NCHW")) if is_flattened else y


@rule("BatchNormalization")
def batch_norm(b: Emitter) -> str:
    b.require(not b.attrs.get("training_mode") and b.fixed(1).ndim == 1, "training, or statistics for each pixel")
    scale, bias, mean, variance = (b.fixed(at).astype(np.float64) for at in range(1, 5))
    factor = scale / np.sqrt(variance + b.attrs["epsilon"])
    factors, offsets = factor.astype(np.float32), (bias - mean * factor).astype(np.float32)
    if len(b.shape()) == 4:
        return b.add("Scale", b.grouped(), factors, offsets, channels=len(factors))
    shape = (-1, *[1] * (len(b.shape()) - 2))
    return b.binary("ADD", b.binary("MUL", b.plain(), factors.reshape(shape)), offsets.reshape(shape))


@rule("LayerNormalization")
def layer_norm(b: Emitter) -> str:
    rank = len(b.shape())
    axes = list(range(b.attrs["axis"] % rank - rank, 0))
    gamma = np.ravel(b.fixed(1))
    beta = np.ravel(b.fixed(2)) if b.has(2) else np.zeros_like(gamma)
    sizes = [size if isinstance(size, int) else 0 for size in b.shape()[axes[0] :]]
    b.require(len(gamma) == len(beta) == math.prod(sizes), "a scale or bias that broadcasts")
    return b.add("LayerNorm", b.plain(), gamma, beta, axis=axes, epsilon=b.attrs["epsilon"])


@rule("InstanceNormalization")
def instance_norm(b: Emitter) -> str:
    axes = list(range(2 - len(b.shape()), 0))
    y, shape = b.add("LayerNorm", b.plain(), axis=axes, epsilon=b.attrs["epsilon"]), (-1, *[1] * len(axes))
    return b.binary("ADD", b.binary("MUL", y, b.fixed(1).reshape(shape)), b.fixed(2).reshape(shape))
