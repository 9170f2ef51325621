"""Ops that tell a shape, change it, or make a tensor of one. NC4HW4 is only a storage order: its shapes are NCHW."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops import dims
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import known_integers, listed, single, unknown_like
from opscope_engine.ops.mnn.table import INPUT_FORMAT, mnn_op
from opscope_engine.ops.operands import cast, channels_first, channels_last, chosen, int64s, rank_of, shape_of
from opscope_engine.ops.rules.operands import axis_of

_IS_CHANNELS_LAST = {"NCHW": False, "NC4HW4": False, "NHWC": True}
_SHAPE_ORDER = {
    "defaultDimentionFormat": Attribute("string", "NHWC", help="The order of the sizes of an NC4HW4 input."),
    **INPUT_FORMAT,
}


@mnn_op("ConvertTensor", family="Movement", tables="TensorConvertInfo")
def convert(g: Expansion, x: Term) -> Term:
    """Changes the layout. Between NCHW and NC4HW4 no value moves; to or from NHWC, the channels do."""
    was_last, is_last = chosen(g, "source", _IS_CHANNELS_LAST), chosen(g, "dest", _IS_CHANNELS_LAST)
    if was_last == is_last or rank_of(x) < 3:
        return g.add("Identity", x)
    return channels_last(g, x, None) if is_last else channels_first(g, x, None)


@mnn_op("Identity", "Dropout", family="Shape")
def identity(g: Expansion, x: Term) -> Term:
    """Gives its input."""
    return g.add("Identity", x)


@mnn_op("Shape", family="Shape", tables="NONE ShapeParam", attributes=_SHAPE_ORDER)
def shape(g: Expansion, x: Term) -> Term:
    """The input's sizes, as int32."""
    if g.attrs["inputFormat"] == "NC4HW4" and g.attrs["defaultDimentionFormat"] == "NHWC":
        x = channels_last(g, x, None)
    start, end = g.attrs["start"] if g.attrs["hasStart"] else 0, g.attrs["end"] if g.attrs["hasEnd"] else None
    return cast(g, g.add("Shape", x, start=start, end=end), np.int32)


@mnn_op("Rank", family="Shape", tables="NONE Rank")
def rank(g: Expansion, x: Term) -> Term:
    """The number of the input's axes."""
    return g.add("Identity", np.int32(rank_of(x)))


@mnn_op("Size", family="Shape", tables="NONE Size")
def size(g: Expansion, x: Term) -> Term:
    """The number of the input's elements."""
    return cast(g, g.add("Size", x), np.int32)


@mnn_op("Reshape", family="Shape", inputs="input shape?", tables="Reshape", reads="shape", attributes=INPUT_FORMAT)
def reshape(g: Expansion, x: Term, given: Term | None) -> Term:
    """To `dims`, or to the second input. A size of 0 is the input's own, and −1 what is left.

    With `dimType` NHWC, the elements of an NC4HW4 input are taken, and put back, channels last.
    """
    target = listed(g, given) if given else g.constant(int64s(*g.attrs.get("dims", ())))
    if g.attrs["inputFormat"] != "NC4HW4" or g.attrs["dimType"] != "NHWC":
        return g.add("Reshape", x, target)
    if given is None and len(stated := g.attrs.get("dims", ())) > 2:
        target = g.constant(int64s(stated[0], *stated[2:], stated[1]))
    return channels_first(g, g.add("Reshape", channels_last(g, x, None), target), None)


@mnn_op("Flatten", family="Shape", tables="Flatten")
def flatten(g: Expansion, x: Term) -> Term:
    """Makes a matrix whose columns begin at `axis`; or, if `endAxis` is not 0, joins the axes from one to the other."""
    sizes, first, last = shape_of(x), g.attrs["axis"], g.attrs["endAxis"]
    if last == 0 or axis_of(last, len(sizes)) == 0:
        return g.add("Flatten", x, axis=first)
    first, last = axis_of(first, len(sizes)), axis_of(last, len(sizes))
    if last < first:
        raise InvalidError(f"endAxis {last} lies before axis {first}")
    joined = (*sizes[:first], dims.product(sizes[first : last + 1]), *sizes[last + 1 :])
    if all(isinstance(size, int) for size in joined):
        return g.add("Reshape", x, list(joined), allowzero=1)
    return Term(joined, x.dtype)


@mnn_op("Squeeze", "Unsqueeze", family="Shape", inputs="input axes?", tables="SqueezeParam", reads="axes")
def squeeze(g: Expansion, x: Term, given: Term | None) -> Term:
    """Removes or adds axes of size 1: `squeezeDims`, or those of the second input. Squeeze's default is all of them."""
    axes = g.attrs.get("squeezeDims") or (known_integers(given) if given else ())
    if axes is None:
        return unknown_like(x)
    if not axes:
        return g.add("Squeeze" if g.op == "Squeeze" else "Identity", x)
    return g.add(g.op, x, list(axes))


@mnn_op("ExpandDims", family="Shape", inputs="input axis?", tables="ExpandDims", reads="axis")
def expand_dims(g: Expansion, x: Term, given: Term | None) -> Term:
    """Adds an axis of size 1."""
    axis = single(given) if given else g.attrs["axis"]
    return unknown_like(x, rank_of(x) + 1) if axis is None else g.add("Unsqueeze", x, [axis])


@mnn_op("BroadcastTo", family="Movement", inputs="input shape", tables="NONE Axis", reads="shape")
def broadcast_to(g: Expansion, x: Term, target: Term) -> Term:
    """Repeats the input to fill a shape. If `axis` is set, their first axes are aligned, not their last."""
    count = shape_of(wanted := listed(g, target))[0]
    if g.attrs["axis"] and isinstance(count, int) and count > rank_of(x):
        x = g.add("Unsqueeze", x, list(range(rank_of(x), count)))
    return g.add("Expand", x, wanted)


@mnn_op("Fill", family="Source", inputs="shape value", tables="Fill NONE", reads="shape")
def fill(g: Expansion, target: Term, value: Term) -> Term:
    """A tensor of one value."""
    return g.add("Expand", g.add("Reshape", value, int64s()), listed(g, target))


@mnn_op("ZerosLike", family="Source")
def zeros_like(g: Expansion, x: Term) -> Term:
    """Zeros of the input's shape and dtype."""
    return g.add("Expand", np.zeros((), x.dtype), g.add("Shape", x))


@mnn_op("Range", family="Source", inputs="start limit delta", tables="Range NONE", reads="start limit delta")
def count_up(g: Expansion, *bounds: Term) -> Term:
    """The numbers from `start` up to `limit`, `delta` apart."""
    return g.add("Range", *(g.add("Reshape", bound, int64s()) for bound in bounds))


@mnn_op("OneHot", family="Source", inputs="indices depth on off", tables="OneHotParam", reads="depth")
def one_hot(g: Expansion, indices: Term, depth: Term, on: Term, off: Term) -> Term:
    """Along a new `axis` of length `depth`: `on` at each index, and `off` elsewhere."""
    values = g.add("Concat", g.add("Reshape", off, [1]), g.add("Reshape", on, [1]), axis=0)
    return g.add("OneHot", indices, listed(g, depth), values, axis=g.attrs["axis"])
