"""Elementwise ops, softmax, normalisations and reductions. Where two layers would do, the older one is taken."""

import math

from opscope_engine.errors import FormatError
from opscope_engine.formats.armnn.lowering.builder import FLOATS, ArmnnBuilder, rule
from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.builder import ANY
from opscope_engine.formats.lowering.operands import axis_of, clip_bounds, lrn_settings, reduced_axes

_ACTIVATIONS = {
    "Relu": "ReLu",
    "Sigmoid": "Sigmoid",
    "LeakyRelu": "LeakyReLu",
    "Elu": "Elu",
    "HardSwish": "HardSwish",
    "Abs": "Abs",
    "Sqrt": "Sqrt",
}
_BINARY = {
    "Add": "Addition",
    "Sub": "Subtraction",
    "Mul": "Multiplication",
    "Div": "Division",
    "Max": "Maximum",
    "Min": "Minimum",
}

rule.decompose(
    # Arm NN's own reader takes SoftReLu for Sigmoid.
    Softplus=decompositions.softplus,
    Reciprocal=decompositions.reciprocal,
    LayerNormalization=decompositions.layer_normalization,
)

for _op, _layer in _BINARY.items():
    rule.direct(_op, _layer, ArmnnBuilder.all_broadcastable, dtypes=(*FLOATS, "int32"))
for _op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
    rule.direct(_op, "Comparison", ArmnnBuilder.all_broadcastable, operation=_op)
for _op in ("Exp", "Log", "Sin", "Ceil"):
    rule.direct(_op, "ElementwiseUnary", operation=_op)
rule.direct("Floor", "Floor")
rule.direct("Tanh", "Activation", activationFunction="TanH", a=1.0, b=1.0)
rule.direct("Neg", "Activation", activationFunction="Linear", a=-1.0, b=-0.0)
rule.direct("PRelu", "Prelu", ArmnnBuilder.all_broadcastable)
rule.direct("And", "LogicalBinary", ArmnnBuilder.all_broadcastable, dtypes=ANY, operation="LogicalAnd")
rule.direct("Or", "LogicalBinary", ArmnnBuilder.all_broadcastable, dtypes=ANY, operation="LogicalOr")
rule.direct("Not", "ElementwiseUnary", dtypes=ANY, operation="LogicalNot")


def _activated(b: ArmnnBuilder, x: str, function: str, first: float = 0.0, second: float = 0.0) -> str:
    return b.add("Activation", x, activationFunction=function, a=first, b=second)


@rule(*_ACTIVATIONS)
def activation(b: ArmnnBuilder) -> str:
    return _activated(b, b.x, _ACTIVATIONS[b.op], b.attrs.get("alpha", 0.0))


@rule("Clip")
def clip(b: ArmnnBuilder) -> str:
    low, high = clip_bounds(b, math.inf)
    return _activated(b, b.x, "BoundedReLu", high, low)


@rule("HardSigmoid")
def hard_sigmoid(b: ArmnnBuilder) -> str:
    line = _activated(b, b.x, "Linear", b.attrs["alpha"], b.attrs["beta"])
    return _activated(b, line, "BoundedReLu", 1.0, 0.0)


@rule("Gelu")
def gelu(b: ArmnnBuilder) -> str:
    if b.attrs["approximate"] == "none":
        return _activated(b, b.x, "Gelu")
    factor = _activated(b, _activated(b, b.x, "Square"), "Linear", 0.044715, 1.0)
    half_tanh = _activated(b, b.add("Multiplication", b.x, factor), "TanH", 0.5, math.sqrt(2 / math.pi))
    return b.add("Multiplication", b.x, _activated(b, half_tanh, "Linear", 1.0, 0.5))


@rule("Pow")
def power(b: ArmnnBuilder) -> str:
    exponent = b.known(1)
    if exponent is not None and exponent.size == 1 and exponent.item() == 2:
        return _activated(b, b.broadcastable(b.x), "Square")
    return b.add("ElementwiseBinary", *b.all_broadcastable(), operation="Power")


@rule("Cast", dtypes=(*FLOATS, "int32", "int8", "uint8", "int16"))
def cast(b: ArmnnBuilder) -> str:
    if b.dtype(b.y) == b.dtype():
        return b.x
    if b.dtype(b.y).name not in (*FLOATS, "int32"):
        raise FormatError(f"Arm NN does not cast to {b.dtype(b.y).name} as ONNX does")
    return b.add("Cast", b.x)


@rule("Softmax", "LogSoftmax")
def softmax(b: ArmnnBuilder) -> str:
    """Always along the last axis: older releases store no other."""
    axis, last = axis_of(b), b.rank() - 1
    if axis == last:
        return b.add(b.op, b.x)
    swap = [{axis: last, last: axis}.get(other, other) for other in range(b.rank())]
    return b.add("Transpose", b.add(b.op, b.add("Transpose", b.x, dimMappings=swap)), dimMappings=swap)


def _as_pictures(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return sizes if len(sizes) == 4 else (*(*sizes, 1)[:2], 1, math.prod(sizes[2:]))


@rule("BatchNormalization")
def batch_normalization(b: ArmnnBuilder) -> str:
    b.expect(training_mode=0)
    sizes, pictures = b.result_shape, _as_pictures(b.result_shape)
    gamma, beta, mean, variance = b.inputs[1:]
    x = b.reshaped(b.x, sizes, pictures)
    y = b.add("BatchNormalization", x, mean, variance, beta, gamma, eps=b.attrs["epsilon"], dataLayout="NCHW")
    return b.reshaped(y, pictures, sizes)


@rule("InstanceNormalization")
def instance_normalization(b: ArmnnBuilder) -> str:
    sizes, pictures = b.result_shape, _as_pictures(b.result_shape)
    x = b.reshaped(b.x, sizes, pictures)
    y = b.add("InstanceNormalization", x, eps=b.attrs["epsilon"], dataLayout="NCHW")
    for op, name in zip(("Multiplication", "Addition"), b.inputs[1:], strict=True):
        y = b.add(op, y, b.reshaped(name, sizes[1:2], (1, sizes[1], 1, 1)))
    return b.reshaped(y, pictures, sizes)


@rule("LRN")
def local_response_normalization(b: ArmnnBuilder) -> str:
    size, alpha, beta, bias = lrn_settings(b)
    return b.add("Normalization", b.x, normSize=size, alpha=alpha / size, beta=beta, k=bias)


@rule("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd")
def reduce(b: ArmnnBuilder) -> str:
    if not (axes := reduced_axes(b)):
        return b.x
    if b.op == "ReduceMean":
        b.require(b.rank() <= 4, "mean of more than 4 dimensions")
        return b.add("Mean", b.x, axis=axes, keepDims=b.attrs["keepdims"])
    return b.add("Reduce", b.x, reduceOperation=b.op.removeprefix("Reduce"), axis=axes, keepDims=b.attrs["keepdims"])


@rule("ArgMax", "ArgMin")
def arg_min_max(b: ArmnnBuilder) -> str:
    """The layer removes its axis. To keep one, it is given an extra axis first, since Arm NN reshapes no int64."""
    b.expect(select_last_index=0)
    sizes, axis = b.sizes(), axis_of(b)
    x = b.reshaped(b.x, sizes, (*sizes[: axis + 1], *[1] * b.attrs["keepdims"], *sizes[axis + 1 :]))
    return b.add("ArgMinMax", x, argMinMaxFunction=b.op.removeprefix("Arg"), axis=axis)
