"""Ops that work element by element."""

from functools import partial

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.protos import dtype_of
from opscope_engine.ops.rules import folding
from opscope_engine.ops.rules.operands import (
    broadcast,
    choice,
    expect_shape,
    expect_single,
    expect_stretches,
    operand,
    scalar,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Shape

_BOOL = np.dtype(bool)

_unary_rule = partial(rule, family="UnaryOp", flops=flops.per_output)
_binary_rule = partial(rule, family="BinaryOp", flops=flops.per_output)


def _common_shape(call: Call) -> Shape | None:
    return broadcast(call, (value.shape for value in call.inputs if value))


@_unary_rule("Abs", "Ceil", "Floor", "Neg", "Not", "Reciprocal", "Sqrt")
def exact_unary(call: Call) -> Value:
    x = operand(call, 0)
    return folding.elementwise(call, x.shape, x.dtype)


@_unary_rule("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
@_unary_rule("BitwiseNot", "Erf", "Exp", "Expm1", "IsInf", "IsNaN", "Log", "Log1p", "Round", "Sign", "Celu", "Elu")
@_unary_rule("Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Relu", "Selu", "Shrink", "Sigmoid", "Softplus")
@_unary_rule("Softsign", "Swish", "ThresholdedRelu")
def unary(call: Call) -> Value:
    choice(call, "approximate", "none", "tanh")
    if call.op == "Celu" and call.attrs["alpha"] == 0:
        raise InvalidError("alpha must not be 0")
    return Value(operand(call, 0).shape)


@_unary_rule("Clip")
def clip(call: Call) -> Value:
    expect_single(call, 1, 2)
    return Value(operand(call, 0).shape)


@_unary_rule("Cast", "CastLike")
def cast(call: Call) -> Value:
    choice(call, "round_mode", "up", "down", "nearest")
    return folding.cast(operand(call, 0), dtype_of(call.attrs["to"]) if call.op == "Cast" else operand(call, 1).dtype)


@_unary_rule("BitCast")
def bit_cast(call: Call) -> list[Value]:
    dtype_of(call.attrs["to"])
    return infer_with_onnx(call)


@rule("Dropout", family="Shape", reads=("ratio", "training_mode"))
def dropout(call: Call) -> list[Value]:
    ratio, training = scalar(call, 1), scalar(call, 2)
    if training and isinstance(ratio, float) and not 0 <= ratio < 1:
        raise InvalidError(f"ratio must lie in [0, 1), not {ratio}")
    return [Value(operand(call, 0).shape)] * 2


@_binary_rule("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def arithmetic(call: Call) -> Value:
    return folding.elementwise(call, _common_shape(call), operand(call, 0).dtype)


@_binary_rule("BitShift")
def bit_shift(call: Call) -> Value:
    choice(call, "direction", "LEFT", "RIGHT")
    return arithmetic(call)


@_binary_rule("Mod")
def mod(call: Call) -> Value:
    dtype = operand(call, 0).dtype
    if call.opset < 28 and not call.attrs["fmod"] and dtype is not None and dtype.kind not in "iu":
        raise ShapeError(f"before opset 28, {dtype.name} inputs need fmod=1")
    return arithmetic(call)


@_binary_rule("Max", "Min", "Mean", "Sum")
def variadic(call: Call) -> Value:
    first = operand(call, 0).shape
    if call.opset < 8 and first is not None:
        for position in range(1, len(call.inputs)):
            expect_shape(call, position, first, "this op broadcasts only from opset 8")
    return arithmetic(call)


@_binary_rule("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison(call: Call) -> Value:
    return folding.elementwise(call, _common_shape(call), _BOOL)


@_binary_rule("Where")
def where(call: Call) -> Value:
    return folding.elementwise(call, _common_shape(call), operand(call, 1).dtype)


@_binary_rule("PRelu")
def prelu(call: Call) -> Value:
    shape = operand(call, 0).shape
    expect_stretches(call, 1, shape)
    return Value(shape)


_unary_rule("RegexFullMatch")(infer_with_onnx)
_binary_rule("GeGLU", "SwiGLU", "StringConcat")(infer_with_onnx)
