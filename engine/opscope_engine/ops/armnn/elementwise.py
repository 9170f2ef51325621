"""Activations, arithmetic, comparisons and changes of type."""

from collections.abc import Callable

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.armnn.coding import FLOAT32, INT32, check_one_kind, decoded, encoded, is_quantised, quantised
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.composites import rsqrt, square, squared_difference
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast
from opscope_engine.tensors import Quantization

_ACTIVATIONS: dict[str, Callable[[Expansion, Term, float, float], Term]] = {
    "Sigmoid": lambda g, x, a, b: g.add("Sigmoid", x),
    "TanH": lambda g, x, a, b: _times(g, g.add("Tanh", _times(g, x, b)), a),
    "Linear": lambda g, x, a, b: g.add("Add", _times(g, x, a), b),
    "ReLu": lambda g, x, a, b: g.add("Relu", x),
    "BoundedReLu": lambda g, x, a, b: g.add("Clip", x, b, a),
    "SoftReLu": lambda g, x, a, b: g.add("Softplus", x),
    "LeakyReLu": lambda g, x, a, b: g.add("LeakyRelu", x, alpha=a),
    "Abs": lambda g, x, a, b: g.add("Abs", x),
    "Sqrt": lambda g, x, a, b: g.add("Sqrt", x),
    "Square": lambda g, x, a, b: square(g, x),
    "Elu": lambda g, x, a, b: g.add("Elu", x, alpha=a),
    "HardSwish": lambda g, x, a, b: g.add("HardSwish", x),
    "Gelu": lambda g, x, a, b: g.add("Gelu", x),
}

_CORE_NAMES = {
    "Addition": "Add",
    "Subtraction": "Sub",
    "Multiplication": "Mul",
    "Division": "Div",
    "Maximum": "Max",
    "Minimum": "Min",
    "Power": "Pow",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
}


def _times(g: Expansion, x: Term, factor: float) -> Term:
    return x if factor == 1 else g.add("Mul", x, factor)


def _operation(g: Expansion) -> str:
    """Older layers are named after their operation. ONNX's name is given, where it has another."""
    name: str = g.attrs.get("operation", g.op)
    return _CORE_NAMES.get(name, name)


@layer("Activation", family="UnaryOp", activationFunction="ReLu")
def activation(g: Expansion, x: Term) -> Term:
    """BoundedReLu clips from b up to a. Linear is a·x + b, TanH a·tanh(b·x); a is LeakyReLu's and Elu's alpha."""
    return encoded(g, _ACTIVATIONS[g.attrs["activationFunction"]](g, decoded(g, x), g.attrs["a"], g.attrs["b"]), x)


@layer("ElementwiseUnary", "Abs", "Rsqrt", "Floor", family="UnaryOp")
def unary(g: Expansion, x: Term) -> Term:
    """A function of each element."""
    operation = _operation(g)
    if operation == "LogicalNot":
        return g.add("Not", x)
    real = decoded(g, x)
    return encoded(g, rsqrt(g, real) if operation == "Rsqrt" else g.add(operation, real), x)


@layer(
    *("ElementwiseBinary", "Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum"),
    family="BinaryOp",
    inputs="x y",
)
def binary(g: Expansion, x: Term, y: Term) -> Term:
    """Arithmetic on two tensors, with broadcasting. That of int32 is done in whole numbers."""
    check_one_kind(x, y)
    operation, whole = _operation(g), x.dtype == INT32
    a, b = (x, y) if whole else (decoded(g, x), decoded(g, y))
    result = squared_difference(g, a, b) if operation == "SqDiff" else g.add(operation, a, b)
    return result if whole else encoded(g, result, x)


@layer("Comparison", "Equal", "Greater", family="BinaryOp", inputs="x y")
def comparison(g: Expansion, x: Term, y: Term) -> Term:
    """Compares the real values of two tensors, with broadcasting."""
    check_one_kind(x, y)
    operation, a, b = _operation(g), decoded(g, x), decoded(g, y)
    return g.add("Not", g.add("Equal", a, b)) if operation == "NotEqual" else g.add(operation, a, b)


@layer("LogicalBinary", family="BinaryOp", inputs="x y")
def logical_binary(g: Expansion, x: Term, y: Term) -> Term:
    """And or or of two boolean tensors, with broadcasting."""
    return g.add(_operation(g), x, y)


@layer("Prelu", family="BinaryOp", inputs="input alpha")
def prelu(g: Expansion, x: Term, alpha: Term) -> Term:
    """Negative values times alpha. Either tensor may be broadcast."""
    check_one_kind(x, alpha)
    real = decoded(g, x)
    return encoded(g, g.add("Where", g.add("Less", real, 0), g.add("Mul", real, decoded(g, alpha)), real), x)


@layer("Quantize", family="Quantization")
def quantize(g: Expansion, x: Term) -> Term:
    """To the scale and dtype that are stated for its output; uint8 if no dtype is."""
    stated = g.stated[0]
    dtype = np.dtype(np.uint8) if stated.dtype is None else stated.dtype
    if not is_quantised(dtype):
        raise InvalidError(f"its output must be uint8, int8 or int16, not {dtype.name}")
    return quantised(g, decoded(g, x), dtype, stated.quantization)


@layer("Dequantize", family="Quantization")
def dequantize(g: Expansion, x: Term) -> Term:
    """The real values: float32, unless the output is stated as float16."""
    return cast(g, decoded(g, x), np.dtype(np.float16) if g.stated[0].dtype == np.float16 else FLOAT32)


@layer("Cast", family="UnaryOp")
def cast_layer(g: Expansion, x: Term) -> Term:
    """To the dtype that is stated for its output, if any. Scales play no part, and values go by way of float32."""
    dtype = g.stated[0].dtype
    if dtype is None:
        return x
    real = cast(g, x, FLOAT32)
    return quantised(g, real, dtype, Quantization(1)) if is_quantised(dtype) else cast(g, real, dtype)
