"""Ops that join, split, repeat, pad or reorder tensors."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.composites import (
    flipped,
    stacked,
    unstacked,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import (
    cast,
    chosen,
    flat,
    never_scalar,
    rank_of,
    shape_of,
    values_of,
    with_trailing_axes,
)
from opscope_engine.ops.paddle.table import INTS, op, required
from opscope_engine.ops.paddle.terms import (
    axis_of,
    is_channels_last,
    length_of,
    listed,
    part,
    require_channels_first,
    reshaped,
)


@op("transpose transpose2", "Movement", attributes={"axis": required("ints")}, scratch="XShape")
def transpose(g: Expansion, x: Term) -> Term:
    """Puts the axes in the order that `axis` lists."""
    return g.add("Transpose", x, perm=[axis_of(x, axis) for axis in g.attrs["axis"]])


@op("concat", "Movement", "X...", attributes={"axis": 0})
def concat(g: Expansion, *terms: Term) -> Term:
    """Joins tensors along an axis."""
    return g.add("Concat", *(never_scalar(g, x) for x in terms), axis=g.attrs["axis"])


@op("stack", "Movement", "X...", "Y", {"axis": 0})
def stack(g: Expansion, *terms: Term) -> Term:
    """Joins tensors along a new axis."""
    return stacked(g, terms, g.attrs["axis"])


@op(
    "split",
    "Movement",
    "X AxisTensor? SectionsTensorList?...",
    "Out...",
    {"axis": 0, "num": 0, "sections": INTS},
    reads="AxisTensor",
)
def split(g: Expansion, x: Term, axis_tensor: Term | None, *sections: Term | None) -> Sequence[Term]:
    """Cuts an axis into `num` equal parts, or into `sections`, of which one may be -1."""
    axis, count = axis_of(x, values_of(axis_tensor)[0] if axis_tensor else g.attrs["axis"]), len(g.wanted)
    if g.attrs["num"] > 0:
        size = shape_of(x)[axis]
        if g.attrs["num"] != count or (isinstance(size, int) and size % count):
            raise ShapeError(f"num is {g.attrs['num']}, but it has {count} outputs, and the axis has size {size}")
        return g.add("Split", x, axis=axis, num_outputs=count, outputs=count)
    sizes = listed(g, sections, None, g.attrs["sections"])
    if any(sections) or -1 in g.attrs["sections"]:
        stated = g.add("Max", sizes, 0)
        rest = g.add("Sub", g.add("Shape", x, start=axis, end=axis + 1), g.add("ReduceSum", stated))
        sizes = g.add("Where", g.add("Equal", sizes, -1), rest, sizes)
    return g.add("Split", x, sizes, axis=axis, outputs=count)


@op("unstack", "Movement", "X", "Y...", {"axis": 0, "num": 0})
@op("unbind", "Movement", "X", "Out...", {"axis": 0})
def unstack(g: Expansion, x: Term) -> Sequence[Term]:
    """One output for each index of an axis."""
    return unstacked(g, x, g.attrs["axis"])


@op("expand_v2", "Movement", "X Shape? expand_shapes_tensor?...", attributes={"shape": INTS})
def expand_v2(g: Expansion, x: Term, whole: Term | None, *parts: Term | None) -> Term:
    """Broadcasts to a shape. A size of -1 is the input's."""
    sizes = listed(g, () if whole else parts, whole, g.attrs["shape"])
    return g.add("Expand", x, g.add("Where", g.add("Equal", sizes, -1), 1, sizes))


@op("expand_as_v2", "Movement", "X Y?", attributes={"target_shape": INTS})
def expand_as_v2(g: Expansion, x: Term, y: Term | None) -> Term:
    """Broadcasts to the shape of another tensor."""
    return g.add("Expand", x, g.add("Shape", y) if y else listed(g, (), None, g.attrs["target_shape"]))


@op("expand_as", "Movement", "X target_tensor")
def expand_as(g: Expansion, x: Term, target: Term) -> Term:
    """Repeats a tensor until it has the shape of another."""
    return g.add("Tile", x, g.add("Div", g.add("Shape", target), g.add("Shape", x)))


def _tiled(g: Expansion, x: Term, repeats: Term) -> Term:
    missing = rank_of(x) - length_of(repeats)
    if missing > 0:
        repeats = g.add("Concat", [1] * missing, repeats, axis=0)
    return g.add("Tile", g.add("Unsqueeze", x, list(range(-missing))) if missing < 0 else x, repeats)


@op("tile", "Movement", "X RepeatTimes? repeat_times_tensor?...", attributes={"repeat_times": INTS})
def tile(g: Expansion, x: Term, whole: Term | None, *parts: Term | None) -> Term:
    """Repeats a tensor along each axis."""
    return _tiled(g, x, listed(g, () if whole else parts, whole, g.attrs["repeat_times"]))


@op("expand", "Movement", "X ExpandTimes? expand_times_tensor?...", attributes={"expand_times": INTS})
def expand(g: Expansion, x: Term, whole: Term | None, *parts: Term | None) -> Term:
    """Repeats a tensor along each axis."""
    return _tiled(g, x, listed(g, () if whole else parts, whole, g.attrs["expand_times"]))


@op("meshgrid", "Movement", "X...", "Out...")
def meshgrid(g: Expansion, *terms: Term) -> Sequence[Term]:
    """Spreads each vector over the grid that they span together."""
    vectors = [flat(g, x) for x in terms]
    sizes = g.add("Concat", *(g.add("Shape", x) for x in vectors), axis=0)
    return [g.add("Expand", with_trailing_axes(g, x, len(terms) - 1 - at), sizes) for at, x in enumerate(vectors)]


def _padded(g: Expansion, x: Term, pads: Term, order: Sequence[int], value: str) -> Term:
    """`order` picks the beginning of each spatial axis from `pads`, and then each end."""
    if length_of(pads) != len(order):
        raise InvalidError(f"it takes {len(order)} paddings, not {length_of(pads)}")
    count = len(order) // 2
    shape_of(x, count + 2)
    first = 1 if is_channels_last(g, "data_format") else 2
    modes = {"constant": "constant", "reflect": "reflect", "edge": "edge", "replicate": "edge", "circular": "wrap"}
    filler, axes = cast(g, g.constant(g.attrs[value]), x.dtype), list(range(first, first + count))
    return g.add("Pad", x, g.add("Gather", pads, list(order)), filler, axes, mode=chosen(g, "mode", modes))


@op(
    "pad2d",
    "Movement",
    "X Paddings?",
    attributes={"paddings": (0,) * 4, "mode": "constant", "pad_value": 0.0, "data_format": "NCHW"},
)
def pad2d(g: Expansion, x: Term, pads: Term | None) -> Term:
    """Pads the top, bottom, left and right."""
    return _padded(g, x, listed(g, (), pads, g.attrs["paddings"]), (0, 2, 1, 3), "pad_value")


@op(
    "pad3d",
    "Movement",
    "X Paddings?",
    attributes={"paddings": (0,) * 6, "mode": "constant", "value": 0.0, "data_format": "NCDHW"},
)
def pad3d(g: Expansion, x: Term, pads: Term | None) -> Term:
    """Pads the left, right, top, bottom, front and back."""
    return _padded(g, x, listed(g, (), pads, g.attrs["paddings"]), (4, 2, 0, 5, 3, 1), "value")


@op("pad", "Movement", attributes={"paddings": required("ints"), "pad_value": 0.0})
def pad(g: Expansion, x: Term) -> Term:
    """Pads with a constant: before and after each axis in turn."""
    pads = g.attrs["paddings"]
    return g.add("Pad", x, [*pads[::2], *pads[1::2]], cast(g, g.constant(g.attrs["pad_value"]), x.dtype))


@op("flip reverse", "Movement", attributes={"axis": required("ints")})
def flip(g: Expansion, x: Term) -> Term:
    """Reverses the order along some axes."""
    return flipped(g, x, g.attrs["axis"])


@op("roll", "Movement", attributes={"shifts": required("ints"), "axis": required("ints")})
def roll(g: Expansion, x: Term) -> Term:
    """Shifts along some axes. What leaves at one end comes in at the other."""
    if not g.attrs["axis"] or len(g.attrs["axis"]) != len(g.attrs["shifts"]):
        raise InvalidError("it takes one shift for each axis, and at least one")
    for axis, shift in zip(g.attrs["axis"], g.attrs["shifts"], strict=True):
        size = shape_of(x)[axis_of(x, axis)]
        if not isinstance(size, int):
            return Term(x.shape, x.dtype)
        cut = -shift % max(size, 1)
        x = g.add("Concat", part(g, x, cut, size, axis), part(g, x, 0, cut, axis), axis=axis)
    return x


@op("shuffle_channel", "Movement", attributes={"group": 1})
def shuffle_channel(g: Expansion, x: Term) -> Term:
    """Deals the channels of `group` groups out in turn."""
    batch, channels, *sizes = shape_of(x, 4)
    groups = g.attrs["group"]
    if groups < 1 or (isinstance(channels, int) and channels % groups):
        raise ShapeError(f"{channels} channels do not fall into {groups} groups")
    grouped = reshaped(g, x, (batch, groups, dims.floor_divide(channels, groups), *sizes))
    return reshaped(g, g.add("Transpose", grouped, perm=(0, 2, 1, 3, 4)), shape_of(x))


@op("pixel_shuffle", "Movement", attributes={"upscale_factor": 1, "data_format": "NCHW"})
def pixel_shuffle(g: Expansion, x: Term) -> Term:
    """Moves channels into blocks of pixels."""
    require_channels_first(g, "data_format")
    return g.add("DepthToSpace", x, blocksize=g.attrs["upscale_factor"], mode="CRD")


@op("tril_triu", "Movement", attributes={"diagonal": 0, "lower": True})
def tril_triu(g: Expansion, x: Term) -> Term:
    """Keeps the lower or the upper triangle of each matrix."""
    return g.add("Trilu", x, np.int64(g.attrs["diagonal"]), upper=1 - g.attrs["lower"])
