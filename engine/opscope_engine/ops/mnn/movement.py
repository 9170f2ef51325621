"""Ops that join, reorder, pad and pick elements."""

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.composites import (
    mirror_padded,
    stacked,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import known_integers, listed, single, unknown_like
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import cast, chosen, int64s, rank_of, shape_of

_SCATTERS = {"NONE": "none", "ADD": "add", "MUL": "mul"}


@mnn_op("Concat", family="Movement", inputs="inputs...", tables="Axis")
def concat(g: Expansion, *inputs: Term) -> Term:
    """Joins along `axis`. An empty input is left out, whatever its shape."""
    filled = [x for x in inputs if 0 not in shape_of(x)] or inputs
    return g.add("Concat", *(x if x.shape else g.add("Unsqueeze", x, [0]) for x in filled), axis=g.attrs["axis"])


@mnn_op("Pack", family="Movement", inputs="inputs...", tables="PackParam")
def pack(g: Expansion, *inputs: Term) -> Term:
    """Stacks along a new `axis`."""
    return stacked(g, inputs, g.attrs["axis"])


@mnn_op("Permute", family="Movement", tables="Permute")
def permute(g: Expansion, x: Term) -> Term:
    """Puts the axes in the order `dims`, or reverses them."""
    order = [axis + rank_of(x) * (axis < 0) for axis in g.attrs.get("dims", ())]
    return g.add("Transpose", x, perm=order or None)


@mnn_op("Transpose", family="Movement", inputs="input perm", tables="Transpose NONE", reads="perm")
def transpose(g: Expansion, x: Term, perm: Term) -> Term:
    """Puts the axes in the order of the second input."""
    order = known_integers(perm)
    return unknown_like(x, rank_of(x)) if order is None else g.add("Transpose", x, perm=order)


@mnn_op("Tile", family="Movement", inputs="input repeats", reads="repeats")
def tile(g: Expansion, x: Term, repeats: Term) -> Term:
    """Repeats the input along each axis."""
    return g.add("Tile", x, listed(g, repeats))


@mnn_op("Padding", family="Movement", inputs="input pads value?", tables="PadParam NONE", reads="pads")
def padding(g: Expansion, x: Term, pads: Term, value: Term | None) -> Term:
    """`pads` has a pair for each axis: before and after."""
    mode = chosen(g, "mode", {"CONSTANT": "constant", "REFLECT": "reflect", "EDGE": "edge", "SYMMETRIC": None})
    amounts, rank = known_integers(pads), rank_of(x)
    if amounts is None:
        return unknown_like(x, rank)
    if len(amounts) < 2 * rank:
        raise ShapeError(f"pads needs two numbers for each of {rank} axes, but has {len(amounts)}")
    before, after = amounts[0 : 2 * rank : 2], amounts[1 : 2 * rank : 2]
    if mode is None:
        return g.add("Identity", mirror_padded(g, x, zip(before, after, strict=True), repeats_edge=True))
    filler = value and g.add("Reshape", cast(g, value, x.dtype), int64s())
    return g.add("Pad", x, before + after, filler, mode=mode)


@mnn_op("DepthToSpace", "SpaceToDepth", family="Movement", tables="DepthSpaceParam", image=True)
def depth_and_space(g: Expansion, x: Term) -> Term:
    """Moves blocks of `blockSize` squared between the channels and the picture."""
    if g.op == "SpaceToDepth":
        chosen(g, "mode", {"DCR": None})
        return g.add(g.op, x, blocksize=g.attrs["blockSize"])
    return g.add(g.op, x, blocksize=g.attrs["blockSize"], mode=g.attrs["mode"])


@mnn_op(
    "Gather",
    "GatherV2",
    family="Movement",
    inputs="input indices axis?",
    tables="NONE Axis GatherV2 Gather",
    reads="axis",
)
def gather(g: Expansion, x: Term, indices: Term, given: Term | None) -> Term:
    """The slices at `indices` along an axis, which is the third input or else `axis`."""
    axis = single(given) if given else g.attrs["axis"]
    return unknown_like(x) if axis is None else g.add("Gather", x, indices, axis=axis)


@mnn_op("GatherElements", family="Movement", inputs="input indices axis?", reads="axis")
def gather_elements(g: Expansion, x: Term, indices: Term, given: Term | None) -> Term:
    """One element for each index, along an axis."""
    axis = single(given) if given else 0
    return Term(indices.shape, x.dtype) if axis is None else g.add("GatherElements", x, indices, axis=axis)


@mnn_op("GatherND", family="Movement", inputs="input indices", tables="NONE Axis")
def gather_nd(g: Expansion, x: Term, indices: Term) -> Term:
    """The slices that the rows of `indices` name. `axis` is the number of batch axes."""
    return g.add("GatherND", x, cast(g, indices, np.int64), batch_dims=g.attrs["axis"])


@mnn_op(
    "ScatterNd",
    family="Movement",
    inputs="indices updates shape input?",
    tables="NONE BinaryOp",
    reads="shape",
    attributes={"opType": Attribute("string", "NONE", help="One of NONE, ADD, MUL.")},
)
def scatter_nd(g: Expansion, indices: Term, updates: Term, shape: Term, x: Term | None) -> Term:
    """Writes `updates` at `indices`, into the last input or into zeros of `shape`."""
    target = x or g.add("Expand", np.zeros((), updates.dtype), listed(g, shape))
    return g.add("ScatterND", target, cast(g, indices, np.int64), updates, reduction=chosen(g, "opType", _SCATTERS))


@mnn_op("ScatterElements", family="Movement", inputs="input indices updates axis?", tables="BinaryOp", reads="axis")
def scatter_elements(g: Expansion, x: Term, indices: Term, updates: Term, given: Term | None) -> Term:
    """Combines one element of `updates` for each index with the input's. `opType` NONE overwrites it."""
    if (axis := single(given) if given else 0) is None:
        return Term(x.shape, x.dtype)
    return g.add("ScatterElements", x, indices, updates, axis=axis, reduction=chosen(g, "opType", _SCATTERS))


@mnn_op("Where", family="Movement", tables="Extra")
def where(g: Expansion, x: Term) -> Term:
    """A row with the place of each element that is above 0."""
    return cast(g, g.add("Transpose", g.add("NonZero", g.add("Greater", x, 0))), np.int32)
