"""Reductions, rankings and normalisations."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import (
    as_indices,
    at_least,
    cast,
    channels_first,
    channels_last,
    dtype_of,
    int64s,
    integer,
    integers,
    reshaped,
    shape_of,
)
from opscope_engine.ops.rules.operands import axis_of
from opscope_engine.ops.tflite.operands import activated
from opscope_engine.ops.tflite.options import dtype_named
from opscope_engine.ops.tflite.table import op
from opscope_engine.tensors import DType

REDUCTIONS = {
    "MEAN": "ReduceMean",
    "SUM": "ReduceSum",
    "REDUCE_PROD": "ReduceProd",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
}


def _reduced(g: Expansion, core_op: str, x: Term, axes: Term) -> Term:
    rank = len(shape_of(x))
    chosen = sorted({axis_of(axis, rank) for axis in integers(axes)}) if rank else []
    return g.add(core_op, x, int64s(*chosen), keepdims=g.attrs["keep_dims"]) if chosen else g.add("Identity", x)


@op(*REDUCTIONS, family="Reduction", inputs="input axes", reads="axes", int32="axes")
def reduce(g: Expansion, x: Term, axes: Term) -> Term:
    """Reduces over the given axes. With none, it changes nothing."""
    return _reduced(g, REDUCTIONS[g.op], x, axes)


@op("REDUCE_ANY", "REDUCE_ALL", family="Reduction", inputs="input axes", reads="axes", int32="axes")
def reduce_truths(g: Expansion, x: Term, axes: Term) -> Term:
    """Whether any, or all, of the elements along the given axes are true."""
    counted = x if g.op == "REDUCE_ANY" else g.add("Not", x)
    count = _reduced(g, "ReduceSum", cast(g, counted, np.int32), axes)
    return g.add("Greater" if g.op == "REDUCE_ANY" else "Equal", count, 0)


def index_type(g: Expansion, option: str) -> DType:
    if g.attrs[option] not in ("INT32", "INT64"):
        raise InvalidError(f"{option} must be 'INT32' or 'INT64', not {g.attrs[option]!r}")
    return dtype_named(g.attrs[option])


@op("ARG_MAX", "ARG_MIN", family="Reduction", inputs="input axis", reads="axis", defaults={"output_type": "INT64"})
def arg_extreme(g: Expansion, x: Term, axis: Term) -> Term:
    """The index of the first largest, or smallest, element along an axis."""
    values = cast(g, x, np.uint8) if dtype_of(x).kind == "b" else x
    indices = g.add("ArgMax" if g.op == "ARG_MAX" else "ArgMin", values, axis=integer(axis), keepdims=0)
    return cast(g, indices, index_type(g, "output_type"))


@op("TOPK_V2", family="Reduction", inputs="input k", outputs="values indices", reads="k", int32="k")
def top_k(g: Expansion, x: Term, k: Term) -> tuple[Term, Term]:
    """The `k` largest along the last axis, in falling order. Of equal ones the earlier comes first."""
    values, indices = g.add("TopK", x, reshaped(g, as_indices(g, k), 1), outputs=2)
    is_narrow = len(g.stated) > 1 and g.stated[1].dtype == np.int16
    return values, cast(g, indices, np.int16 if is_narrow else np.int32)


@op("CUMSUM", family="Reduction", inputs="input axis", reads="axis", int32="axis")
def cumsum(g: Expansion, x: Term, axis: Term) -> Term:
    """Running sums along an axis."""
    return g.add("CumSum", x, reshaped(g, axis), exclusive=g.attrs["exclusive"], reverse=g.attrs["reverse"])


@op("UNIQUE", family="Reduction", inputs="input", outputs="values indices")
def unique(g: Expansion, x: Term) -> tuple[Term, Term]:
    """The different values of a list, as they first occur, and where each element is among them."""
    shape_of(x, 1)
    values, _, places = g.add("Unique", x, sorted=0, outputs=3)
    return values, cast(g, places, index_type(g, "idx_out_type"))


@op("SOFTMAX", family="Normalization", inputs="input", defaults={"beta": 1.0})
def softmax(g: Expansion, x: Term) -> Term:
    """The softmax of `beta × input` along the last axis."""
    return g.add("Softmax", x if g.attrs["beta"] == 1 else g.add("Mul", x, g.attrs["beta"]), axis=-1)


@op("LOG_SOFTMAX", family="Normalization", inputs="input")
def log_softmax(g: Expansion, x: Term) -> Term:
    """The logarithm of the softmax along the last axis."""
    return g.add("LogSoftmax", x, axis=-1)


@op("L2_NORMALIZATION", family="Normalization", inputs="input")
def l2_normalization(g: Expansion, x: Term) -> Term:
    """Divides by the length along the last axis, or by 1e-6 if that is more."""
    return activated(g, g.add("Div", x, g.add("Max", g.add("ReduceL2", x, [-1]), 1e-6)))


@op(
    "LOCAL_RESPONSE_NORMALIZATION",
    family="Normalization",
    inputs="input",
    defaults={"radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
)
def local_response_normalization(g: Expansion, x: Term) -> Term:
    """Divides by `(bias + alpha × sum)^beta`, with the sum of squares over `radius` channels on either side."""
    size, attrs = 2 * at_least(g, "radius", 0) + 1, g.attrs
    y = g.add(
        "LRN", channels_first(g, x), size=size, alpha=attrs["alpha"] * size, beta=attrs["beta"], bias=attrs["bias"]
    )
    return channels_last(g, y)
