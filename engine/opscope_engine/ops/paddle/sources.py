"""Ops that make a tensor from attributes and sizes."""

import numpy as np

from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast
from opscope_engine.ops.paddle.table import FLOATS, INTS, op, required
from opscope_engine.ops.paddle.terms import axis_of, dtype_numbered, listed, reshaped


def _filled(g: Expansion, sizes: Term, like: Term | None, value: Term | None = None) -> Term:
    number = g.attrs.get("dtype", -1)
    dtype = like.dtype if like and number < 0 else dtype_numbered(number)
    value = reshaped(g, value, ()) if value else g.constant(g.attrs.get("value", 0.0))
    return g.add("Expand", cast(g, value, dtype), sizes)


_FILL = {"dtype": 5, "value": 0.0, "force_cpu": False}


@op("fill_constant", "Source", "ValueTensor? ShapeTensor? ShapeTensorList?...", attributes={**_FILL, "shape": INTS})
def fill_constant(g: Expansion, value: Term | None, whole: Term | None, *parts: Term | None) -> Term:
    """A tensor with one value throughout."""
    return _filled(g, listed(g, () if whole else parts, whole, g.attrs["shape"]), None, value)


@op("fill_any_like fill_zeros_like", "Source", attributes={"dtype": -1, "value": 0.0})
def fill_like(g: Expansion, x: Term) -> Term:
    """A tensor of the input's shape, with one value throughout."""
    return _filled(g, g.add("Shape", x), x)


@op(
    "fill_constant_batch_size_like",
    "Source",
    "Input",
    attributes={**_FILL, "shape": required("ints"), "input_dim_idx": 0, "output_dim_idx": 0},
)
def fill_batch(g: Expansion, x: Term) -> Term:
    """A tensor with one value throughout, which takes one of its sizes from the input."""
    axis, shape, at = axis_of(x, g.attrs["input_dim_idx"]), g.attrs["shape"], g.attrs["output_dim_idx"]
    before, after = np.array(shape[:at], np.int64), np.array(shape[at + 1 :], np.int64)
    return _filled(g, g.add("Concat", before, g.add("Shape", x, start=axis, end=axis + 1), after, axis=0), None)


_VALUES = {"fp32_values": FLOATS, "int32_values": INTS, "int64_values": INTS, "bool_values": INTS}


@op("assign_value", "Source", "", attributes={"shape": INTS, "dtype": 5, **_VALUES})
def assign_value(g: Expansion) -> Term:
    """A tensor whose elements are listed in an attribute."""
    values = next((g.attrs[name] for name in _VALUES if g.attrs[name]), ())
    return reshaped(g, g.constant(np.array(values, dtype_numbered(g.attrs["dtype"]))), g.attrs["shape"])


@op("range", "Source", "Start End Step")
def range_(g: Expansion, start: Term, end: Term, step: Term) -> Term:
    """The numbers from Start up to End, which is left out."""
    return g.add("Range", *(reshaped(g, term, ()) for term in (start, end, step)))
