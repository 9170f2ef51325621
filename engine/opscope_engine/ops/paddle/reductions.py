"""Ops that fold or sort an axis."""

import numpy as np

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, flat, never_scalar, rank_of
from opscope_engine.ops.paddle.table import INTS, op
from opscope_engine.ops.paddle.terms import axis_of, dtype_numbered, listed

REDUCTIONS = {f"reduce_{name.lower()}": f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod")}
_OF_TRUTH_VALUES = {"reduce_all": "ReduceMin", "reduce_any": "ReduceMax"}


@op(
    " ".join([*REDUCTIONS, *_OF_TRUTH_VALUES]),
    "Reduction",
    attributes={"dim": INTS, "keep_dim": False, "reduce_all": False, "out_dtype": -1},
)
def reduce(g: Expansion, x: Term) -> Term:
    """Folds the axes in `dim`, or all of them."""
    attrs = g.attrs
    axes = list(attrs["dim"]) if attrs["dim"] and not attrs["reduce_all"] and rank_of(x) else None
    if g.op in _OF_TRUTH_VALUES:
        folded = g.add(_OF_TRUTH_VALUES[g.op], cast(g, x, np.int32), axes, keepdims=attrs["keep_dim"])
        return never_scalar(g, cast(g, folded, np.bool_))
    if attrs["out_dtype"] >= 0:
        x = cast(g, x, dtype_numbered(attrs["out_dtype"]))
    return never_scalar(g, g.add(REDUCTIONS[g.op], x, axes, keepdims=attrs["keep_dim"]))


@op("mean", "Reduction")
def mean(g: Expansion, x: Term) -> Term:
    """The mean of all elements, as a vector of one."""
    return g.add("ReduceMean", flat(g, x))


@op("arg_max arg_min", "Reduction", attributes={"axis": -1, "keepdims": False, "dtype": -1, "flatten": False})
def arg_extreme(g: Expansion, x: Term) -> Term:
    """The index of the first highest, or lowest, value along an axis."""
    attrs = g.attrs
    x, axis = (flat(g, x), 0) if attrs["flatten"] else (x, attrs["axis"])
    indices = g.add("ArgMax" if g.op == "arg_max" else "ArgMin", x, axis=axis, keepdims=attrs["keepdims"])
    return indices if attrs["dtype"] < 0 else cast(g, indices, dtype_numbered(attrs["dtype"]))


@op(
    "top_k top_k_v2",
    "Reduction",
    "X K?",
    "Out Indices",
    {"k": 1, "axis": -1, "largest": True, "sorted": True},
    reads="K",
)
def top_k(g: Expansion, x: Term, k: Term | None) -> tuple[Term, ...]:
    """The k highest values along an axis, best first, and their indices."""
    if not g.attrs["largest"]:
        raise UnsupportedError("largest is 0, but Paddle-Lite always gives the highest values")
    return g.add("TopK", x, listed(g, (), k, [g.attrs["k"]]), axis=g.attrs["axis"], outputs=2)


@op("argsort", "Reduction", "X", "Out Indices", {"axis": -1, "descending": False})
def argsort(g: Expansion, x: Term) -> tuple[Term, ...]:
    """The values along an axis in order, and their indices."""
    axis = axis_of(x, g.attrs["axis"])
    count = g.add("Shape", x, start=axis, end=axis + 1)
    return g.add("TopK", x, count, axis=axis, largest=g.attrs["descending"], outputs=2)


@op("cumsum", "Reduction", attributes={"axis": -1, "exclusive": False, "reverse": False, "flatten": False})
def cumsum(g: Expansion, x: Term) -> Term:
    """Running sums along an axis."""
    attrs = g.attrs
    x, axis = (flat(g, x), 0) if attrs["flatten"] else (x, attrs["axis"])
    return g.add("CumSum", x, np.int64(axis), exclusive=attrs["exclusive"], reverse=attrs["reverse"])
