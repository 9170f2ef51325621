"""Ops that work on each element. MNN has no bool: a truth is an int32, 0 or 1."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.composites import rsqrt, square, squared_difference, swish
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import known_integers, per_channel, rounded
from opscope_engine.ops.mnn.parameters import dtype_named
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import cast, chosen

_SAME_NAMES = """Abs Neg Floor Ceil Sqrt Exp Log Sin Cos Tan Asin Acos Atan Reciprocal Acosh Sinh Asinh Atanh Sign Cosh
    Erf Sigmoid Tanh HardSwish"""
UNARY_NAMES = _SAME_NAMES.split()
"""ONNX's ops that `UnaryOp` knows by the same name, in capitals."""


def _core(op: str, **attrs: Any) -> Callable[..., Term]:
    return lambda g, *inputs: g.add(op, *inputs, **attrs)


_UNARY: dict[str, Callable[[Expansion, Term], Term]] = {
    **{name.upper(): _core(name) for name in UNARY_NAMES},
    "SQUARE": square,
    "RSQRT": rsqrt,
    "LOG1P": lambda g, x: g.add("Log", g.add("Add", x, 1)),
    "EXPM1": lambda g, x: g.add("Sub", g.add("Exp", x), 1),
    "ERFC": lambda g, x: g.add("Sub", 1, g.add("Erf", x)),
    "BNLL": _core("Softplus"),
    "ROUND": rounded,
    "GELU": _core("Gelu", approximate="tanh"),
    "GELU_STANDARD": _core("Gelu"),
    "SILU": swish,
}


@mnn_op("UnaryOp", family="UnaryOp", tables="UnaryOp")
def unary(g: Expansion, x: Term) -> Term:
    """The function `opType` of each element."""
    return chosen(g, "opType", _UNARY)(g, x)


@mnn_op("TanH", "Sigmoid", family="UnaryOp")
def squash(g: Expansion, x: Term) -> Term:
    """The function of that name, of each element."""
    return g.add(g.op.capitalize(), x)


@mnn_op("ReLU", family="UnaryOp", tables="Relu NONE")
def relu(g: Expansion, x: Term) -> Term:
    """Negative elements are multiplied by `slope`."""
    return g.add("LeakyRelu", x, alpha=g.attrs["slope"]) if g.attrs["slope"] else g.add("Relu", x)


@mnn_op("ReLU6", family="UnaryOp", tables="Relu6 NONE")
def relu6(g: Expansion, x: Term) -> Term:
    """Clips to `minValue` and `maxValue`."""
    clipped = g.add("Clip", cast(g, x, np.float32), g.attrs["minValue"], g.attrs["maxValue"])
    return cast(g, clipped, x.dtype)


@mnn_op("ELU", family="UnaryOp", tables="ELU")
def elu(g: Expansion, x: Term) -> Term:
    """`alpha × (exp(x) − 1)` for negative elements."""
    return g.add("Elu", x, alpha=g.attrs["alpha"])


@mnn_op("Selu", family="UnaryOp", tables="Selu")
def selu(g: Expansion, x: Term) -> Term:
    """ELU, times `scale`."""
    return g.add("Selu", x, alpha=g.attrs["alpha"], gamma=g.attrs["scale"])


@mnn_op("Threshold", family="UnaryOp", tables="ELU")
def threshold(g: Expansion, x: Term) -> Term:
    """1 where an element is above `alpha`, and 0 elsewhere."""
    return g.add("Cast", g.add("Greater", x, g.attrs["alpha"]), to=x.dtype)


@mnn_op("PReLU", family="BinaryOp", inputs="input slope", tables="PRelu", image=True, int8=True)
def prelu(g: Expansion, x: Term, slope: Term) -> Term:
    """Negative elements are multiplied by their channel's slope."""
    return g.add("PRelu", x, per_channel(g, slope, x))


@mnn_op("Scale", family="BinaryOp", inputs="input scaleData biasData?", tables="Scale", image=True, int8=True)
def scale(g: Expansion, x: Term, factors: Term, bias: Term | None) -> Term:
    """A factor and a bias for each channel."""
    y = g.add("Mul", x, per_channel(g, factors, x))
    return y if bias is None else g.add("Add", y, per_channel(g, bias, x))


@mnn_op("Cast", family="UnaryOp", tables="CastParam")
def cast_to(g: Expansion, x: Term) -> Term:
    """To `dstT`. MNN holds bool and int64 as int32, and double as float32."""
    if g.attrs["dstT"] == "DT_BOOL":
        return g.add("Cast", _truth(g, x), to=np.int32)
    if (dtype := dtype_named(g.attrs["dstT"])) is None:
        raise UnsupportedError(f"MNN has no cast to {g.attrs['dstT']}")
    return g.add("Cast", x, to=dtype)


@mnn_op("CastLike", family="UnaryOp", inputs="input like")
def cast_like(g: Expansion, x: Term, like: Term) -> Term:
    """To the dtype of the second input."""
    return g.add("Cast", x, to=like.dtype)


def _truth(g: Expansion, x: Term) -> Term:
    return g.add("Cast", x, to=np.bool_)


def _comparison(op: str, negated: bool = False) -> Callable[[Expansion, Term, Term], Term]:
    def compare(g: Expansion, a: Term, b: Term) -> Term:
        holds = g.add(op, a, b)
        return g.add("Cast", g.add("Not", holds) if negated else holds, to=np.int32)

    return compare


def _either(g: Expansion, a: Term, b: Term) -> Term:
    return g.add("Cast", g.add("Or", _truth(g, a), _truth(g, b)), to=np.int32)


def _floor_divide(g: Expansion, a: Term, b: Term) -> Term:
    if a.dtype == np.float32:
        return g.add("Floor", g.add("Div", a, b))
    return g.add("Div", g.add("Sub", a, g.add("Mod", a, b)), b)


def _floor_mod(g: Expansion, a: Term, b: Term) -> Term:
    """MNN's quotient of integers is truncated before it is floored, so their remainder has the dividend's sign."""
    quotient = g.add("Div", a, b)
    return g.add("Sub", a, g.add("Mul", g.add("Floor", quotient) if a.dtype == np.float32 else quotient, b))


_BINARY: dict[str, Callable[[Expansion, Term, Term], Term]] = {
    "ADD": _core("Add"),
    "SUB": _core("Sub"),
    "MUL": _core("Mul"),
    "DIV": _core("Div"),
    "REALDIV": _core("Div"),
    "POW": _core("Pow"),
    "MINIMUM": _core("Min"),
    "MAXIMUM": _core("Max"),
    "FLOORDIV": _floor_divide,
    "FLOORMOD": _floor_mod,
    "MOD": lambda g, a, b: g.add("Mod", a, b, fmod=int(a.dtype == np.float32)),
    "SquaredDifference": squared_difference,
    "GREATER": _comparison("Greater"),
    "GREATER_EQUAL": _comparison("GreaterOrEqual"),
    "LESS": _comparison("Less"),
    "LESS_EQUAL": _comparison("LessOrEqual"),
    "EQUAL": _comparison("Equal"),
    "NOTEQUAL": _comparison("Equal", negated=True),
    "LOGICALOR": _either,
    "LOGICALXOR": _comparison("Equal", negated=True),
    "BITWISE_AND": _core("BitwiseAnd"),
    "BITWISE_OR": _core("BitwiseOr"),
    "BITWISE_XOR": _core("BitwiseXor"),
    "MUL_SILU": lambda g, a, b: g.add("Mul", a, swish(g, b)),
}


@mnn_op("BinaryOp", family="BinaryOp", inputs="a b", tables="BinaryOp", int8=True)
def binary(g: Expansion, a: Term, b: Term) -> Term:
    """The function `opType` of two tensors, which broadcast. `activationType` 1 adds a ReLU."""
    y = chosen(g, "opType", _BINARY)(g, a, b)
    return g.add("Relu", y) if chosen(g, "activationType", {0: False, 1: True}) else y


@mnn_op("Eltwise", family="BinaryOp", inputs="inputs...", tables="Eltwise")
def eltwise(g: Expansion, *inputs: Term) -> Term:
    """The sum, product, maximum or difference of tensors."""
    op, factors = chosen(g, "type", {"PROD": "Mul", "SUM": "Add", "MAXIMUM": "Max", "SUB": "Sub"}), g.attrs.get("coeff")
    if factors == (1.0, 0.0):
        return g.add("Identity", inputs[0])
    if factors and set(factors) != {1.0}:
        raise UnsupportedError(f"MNN runs no coeff but (1, 0), and this is {factors}")
    if len(inputs) < 2:
        raise InvalidError("it needs at least two inputs")
    return reduce(lambda a, b: g.add(op, a, b), inputs)


@mnn_op("Select", family="BinaryOp", inputs="condition then otherwise")
def select(g: Expansion, condition: Term, then: Term, otherwise: Term) -> Term:
    """Takes each element from the second input where the first is not 0, and else from the third."""
    if (
        otherwise.dtype == np.int32
        and then.dtype == np.float32
        and known_integers(otherwise)
        and otherwise.data is not None
    ):
        # MNN copies the bits, and its converter counts on that for a zero.
        otherwise = g.constant(otherwise.data.view(np.float32))
    return g.add("Where", _truth(g, condition), then, otherwise)
