"""Ops that change or tell a shape, or make a tensor from one."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops import dims
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import as_indices, cast, int64s, integer, integers, reshaped, shape_of
from opscope_engine.ops.tflite.operands import zero_of
from opscope_engine.ops.tflite.reduction import index_type
from opscope_engine.ops.tflite.table import op


@op("RESHAPE", family="Shape", inputs="input shape?", reads="shape", int32="shape")
def reshape(g: Expansion, x: Term, shape: Term | None) -> Term:
    """The same elements in the `shape`, or else the `new_shape`. One size may be -1."""
    if shape is not None and len(shape_of(shape)) == 1:
        return g.add("Reshape", x, as_indices(g, shape), allowzero=1)
    if "new_shape" not in g.attrs:
        raise InvalidError("give it a 1-D shape as its second input, or a new_shape")
    # Old converters wrote [0] for a scalar.
    sizes = () if g.attrs["new_shape"] == (0,) else g.attrs["new_shape"]
    return g.add("Reshape", x, int64s(*sizes), allowzero=1)


@op("SQUEEZE", family="Shape", inputs="input")
def squeeze(g: Expansion, x: Term) -> Term:
    """Removes the axes `squeeze_dims`, or all axes of size 1."""
    axes = g.attrs.get("squeeze_dims")
    return g.add("Squeeze", x, int64s(*dict.fromkeys(axes)) if axes else None)


@op("EXPAND_DIMS", family="Shape", inputs="input axis", reads="axis")
def expand_dims(g: Expansion, x: Term, axis: Term) -> Term:
    """Inserts an axis of size 1."""
    return g.add("Unsqueeze", x, [integer(axis)])


@op("SHAPE", family="Shape", inputs="input", defaults={"out_type": "INT32"})
def shape(g: Expansion, x: Term) -> Term:
    """The input's sizes."""
    return cast(g, g.add("Shape", x), index_type(g, "out_type"))


@op("RANK", family="Shape", inputs="input")
def rank(g: Expansion, x: Term) -> Term:
    """The number of the input's axes."""
    return cast(g, g.add("Size", g.add("Shape", x)), np.int32)


@op("BROADCAST_ARGS", family="Shape", inputs="a b", reads="a b")
def broadcast_args(g: Expansion, a: Term, b: Term) -> Term:
    """The shape that two shapes broadcast to."""
    if a.data is None or b.data is None:
        return Term((dims.maximum(*shape_of(a, 1), *shape_of(b, 1)),), a.dtype)
    try:
        sizes = np.broadcast_shapes(integers(a), integers(b))
    except (ValueError, RuntimeError):
        raise InvalidError(f"the shapes {integers(a)} and {integers(b)} do not broadcast") from None
    return g.add("Identity", np.array(sizes, a.dtype))


@op("BROADCAST_TO", family="Movement", inputs="input shape", reads="shape")
def broadcast_to(g: Expansion, x: Term, shape: Term) -> Term:
    """Repeats the input along its axes of size 1, to the shape given."""
    sizes = as_indices(g, shape)
    # Expand would also let the input's sizes win.
    return g.add("Reshape", g.add("Expand", x, sizes), sizes, allowzero=1)


@op("FILL", family="Source", inputs="shape value", reads="shape")
def fill(g: Expansion, shape: Term, value: Term) -> Term:
    """A tensor that is `value` throughout."""
    return g.add("Expand", reshaped(g, value), as_indices(g, shape))


@op("ZEROS_LIKE", family="Source", inputs="input")
def zeros_like(g: Expansion, x: Term) -> Term:
    """Zeros of the input's shape and type."""
    return g.add("Expand", zero_of(x), g.add("Shape", x))


@op("RANGE", family="Source", inputs="start limit delta", reads="start limit delta")
def range_of(g: Expansion, *bounds: Term) -> Term:
    """From `start` up to `limit`, which is left out, in steps of `delta`."""
    return g.add("Range", *(reshaped(g, bound) for bound in bounds))
