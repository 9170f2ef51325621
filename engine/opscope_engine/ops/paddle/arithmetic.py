"""Ops on two tensors, element by element."""

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, rank_of, shape_of, with_trailing_axes
from opscope_engine.ops.paddle.activations import FUSED_ACTIVATION, activated, scaled
from opscope_engine.ops.paddle.table import op, required
from opscope_engine.ops.paddle.terms import reshaped
from opscope_engine.tensors import shape_text

ARITHMETIC = {name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow")}
COMPARISONS = {
    "equal": "Equal",
    "less_than": "Less",
    "less_equal": "LessOrEqual",
    "greater_than": "Greater",
    "greater_equal": "GreaterOrEqual",
}
LOGICAL = {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor"}
_EQUAL_WITHIN = 1e-8


def _aligned(g: Expansion, x: Term, y: Term) -> tuple[Term, Term]:
    """The operand of lower rank begins at `axis` of the other. With -1 they end together, as in NumPy."""
    axis = g.attrs["axis"]
    if axis == -1 or rank_of(x) == rank_of(y):
        return x, y
    if rank_of(x) < rank_of(y):
        return _placed(g, x, rank_of(y), axis), y
    return x, _placed(g, y, rank_of(x), axis)


def _placed(g: Expansion, x: Term, rank: int, axis: int) -> Term:
    shape, room = shape_of(x), rank - axis
    if not 0 <= axis <= rank or any(isinstance(size, int) and size != 1 for size in shape[room:]):
        raise ShapeError(f"input {x.name!r} {shape_text(shape)} does not fit {rank} dimensions from axis {axis} on")
    return reshaped(g, x, shape[:room]) if len(shape) > room else with_trailing_axes(g, x, room - len(shape))


def _combined(g: Expansion, kind: str, x: Term, y: Term) -> Term:
    x, y = _aligned(g, x, y)
    if kind in ARITHMETIC:
        return g.add(ARITHMETIC[kind], x, y)
    is_float = x.dtype is not None and x.dtype.kind == "f"
    if kind == "floordiv":
        # Despite its name, it rounds towards zero.
        quotient = g.add("Div", x, y)
        return g.add("Sub", quotient, g.add("Mod", quotient, 1, fmod=1)) if is_float else quotient
    if is_float:
        return g.add("Sub", x, g.add("Mul", g.add("Floor", g.add("Div", x, y)), y))
    return g.add("Mod", x, y)


@op(
    " ".join(f"elementwise_{kind}" for kind in (*ARITHMETIC, "mod", "floordiv")),
    "BinaryOp",
    "X Y",
    attributes={"axis": -1, "fuse_scale": False, "scale": 1.0, "bias": 0.0, **FUSED_ACTIVATION},
)
def elementwise(g: Expansion, x: Term, y: Term) -> Term:
    """Arithmetic with broadcasting. The operand of lower rank begins at `axis` of the other."""
    z, attrs = _combined(g, g.op.removeprefix("elementwise_"), x, y), g.attrs
    if not attrs["fuse_scale"]:
        return z
    return activated(g, scaled(g, z, attrs["scale"], attrs["bias"]), attrs.get("activation_type", ""), attrs["alpha"])


@op(
    " ".join(f"fusion_elementwise_{kind}_activation" for kind in ARITHMETIC),
    "BinaryOp",
    "X Y",
    attributes={"axis": -1, "act_type": required("string")},
)
def fused_elementwise(g: Expansion, x: Term, y: Term) -> Term:
    """Arithmetic with broadcasting, and then an activation."""
    return activated(g, _combined(g, g.op.split("_")[2], x, y), g.attrs["act_type"], 6.0)


@op(
    " ".join([*COMPARISONS, "not_equal"]),
    "BinaryOp",
    "X Y",
    attributes={"axis": -1, "force_cpu": False, "fuse_greater_than": False},
)
def compare(g: Expansion, x: Term, y: Term) -> Term:
    """Compares two tensors. Floats count as equal within 1e-8. With fuse_greater_than the result is float32."""
    x, y = _aligned(g, x, y)
    if g.op in ("equal", "not_equal") and x.dtype == np.float32:
        result = g.add("Less", g.add("Abs", g.add("Sub", x, y)), _EQUAL_WITHIN)
    else:
        result = g.add(COMPARISONS.get(g.op, "Equal"), x, y)
    if g.op == "not_equal":
        result = g.add("Not", result)
    return cast(g, result, np.float32) if g.attrs["fuse_greater_than"] else result


@op(" ".join(LOGICAL), "BinaryOp", "X Y")
def logical(g: Expansion, x: Term, y: Term) -> Term:
    """Combines two tensors of truth values."""
    return g.add(LOGICAL[g.op], cast(g, x, np.bool_), cast(g, y, np.bool_))


@op("where", "BinaryOp", "Condition X Y")
def where(g: Expansion, condition: Term, x: Term, y: Term) -> Term:
    """X where the condition holds, and Y elsewhere."""
    return g.add("Where", condition, x, y)


@op("sum", "BinaryOp", "X...")
def total(g: Expansion, *terms: Term) -> Term:
    """Adds up any number of tensors."""
    result = g.add("Identity", terms[0])
    for term in terms[1:]:
        result = g.add("Add", result, term)
    return result
