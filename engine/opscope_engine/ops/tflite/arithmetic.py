"""Functions of several tensors, element by element, with broadcasting."""

import math

import numpy as np

from opscope_engine.ops.composites import squared_difference
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, shape_of
from opscope_engine.ops.tflite.operands import activated, is_integer
from opscope_engine.ops.tflite.table import op

WITH_ACTIVATION = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div"}
SAME_AS_ONNX = {
    "BITWISE_XOR": "BitwiseXor",
    "EQUAL": "Equal",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOGICAL_AND": "And",
    "LOGICAL_OR": "Or",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "POW": "Pow",
}


@op(*WITH_ACTIVATION, family="BinaryOp", inputs="a b")
def arithmetic(g: Expansion, a: Term, b: Term) -> Term:
    """Arithmetic with broadcasting, and then the fused activation. A quotient of integers is rounded towards 0."""
    return activated(g, g.add(WITH_ACTIVATION[g.op], a, b))


def _as_in_onnx(g: Expansion, a: Term, b: Term) -> Term:
    return g.add(SAME_AS_ONNX[g.op], a, b)


for _name, _counterpart in SAME_AS_ONNX.items():
    op(_name, family="BinaryOp", inputs="a b", help=f"As ONNX's {_counterpart}, with broadcasting.")(_as_in_onnx)


@op("NOT_EQUAL", family="BinaryOp", inputs="a b")
def not_equal(g: Expansion, a: Term, b: Term) -> Term:
    """Where the two differ."""
    return g.add("Not", g.add("Equal", a, b))


@op("ADD_N", family="BinaryOp", inputs="inputs...")
def add_n(g: Expansion, total: Term, *others: Term) -> Term:
    """The sum of all inputs."""
    for other in others:
        total = g.add("Add", total, other)
    return total


op("SQUARED_DIFFERENCE", family="BinaryOp", inputs="a b")(squared_difference)


@op("FLOOR_DIV", family="BinaryOp", inputs="a b")
def floor_div(g: Expansion, a: Term, b: Term) -> Term:
    """The quotient, rounded down."""
    if is_integer(a):
        return g.add("Div", g.add("Sub", a, g.add("Mod", a, b)), b)
    # LiteRT divides in float64, which decides the cases that lie just below a whole number.
    return cast(g, g.add("Floor", g.add("Div", cast(g, a, np.float64), cast(g, b, np.float64))), a.dtype)


@op("FLOOR_MOD", family="BinaryOp", inputs="a b")
def floor_mod(g: Expansion, a: Term, b: Term) -> Term:
    """The remainder, with the sign of `b`."""
    if is_integer(a):
        return g.add("Mod", a, b)
    rest = g.add("Mod", a, b, fmod=1)
    has_other_sign = g.add("Less", g.add("Mul", g.add("Sign", rest), b), 0)
    return g.add("Where", has_other_sign, g.add("Add", rest, b), rest)


@op("ATAN2", family="BinaryOp", inputs="y x")
def atan2(g: Expansion, y: Term, x: Term) -> Term:
    """The angle of the point `(x, y)`, from −π to π."""
    is_flat = g.add("Equal", y, 0)
    angle = g.add("Where", is_flat, y, g.add("Atan", g.add("Div", y, x)))
    turned = g.add("Where", _has_minus(g, y), g.add("Sub", angle, math.pi), g.add("Add", angle, math.pi))
    return g.add("Where", _has_minus(g, x), turned, angle)


def _has_minus(g: Expansion, x: Term) -> Term:
    """True of -0.0 too."""
    return g.add("Less", g.add("Add", x, g.add("Reciprocal", x)), 0)


@op("PRELU", family="BinaryOp", inputs="input alpha")
def prelu(g: Expansion, x: Term, alpha: Term) -> Term:
    """Multiplies the negative elements by `alpha`, which is broadcast."""
    return g.add("PRelu", x, alpha)


@op("SELECT", "SELECT_V2", family="BinaryOp", inputs="condition a b")
def select(g: Expansion, condition: Term, a: Term, b: Term) -> Term:
    """`a` where the condition holds, and `b` elsewhere. In SELECT a 1-D condition picks along the first axis."""
    if g.op == "SELECT" and len(shape_of(condition)) == 1 and (rank := len(shape_of(a))) > 1:
        condition = g.add("Unsqueeze", condition, list(range(1, rank)))
    return g.add("Where", condition, a, b)
