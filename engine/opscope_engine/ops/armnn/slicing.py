"""Layers that pick parts of a tensor."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.armnn.coding import INT32, recoded
from opscope_engine.ops.armnn.layouts import listed, shape_of, sizes_of
from opscope_engine.ops.armnn.movement import check_derived
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.composites import (
    flipped,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, never_scalar
from opscope_engine.ops.rules.operands import axes_of, numbers
from opscope_engine.tensors import shape_text


def _box(g: Expansion, x: Term, begin: Sequence[int], sizes: Sequence[int]) -> Term:
    ends = [start + size for start, size in zip(begin, sizes, strict=True)]
    too_long = any(isinstance(size, int) and end > size for end, size in zip(ends, shape_of(x), strict=True))
    if too_long or min((*begin, *sizes), default=0) < 0:
        raise ShapeError(f"{list(sizes)} values from {list(begin)} on do not lie within {shape_text(x.shape)}")
    return g.add("Slice", x, np.array(begin, np.int64), np.array(ends, np.int64))


@layer("Slice", family="Movement")
def slice_layer(g: Expansion, x: Term) -> Term:
    """The part that has the given size and starts at begin."""
    rank = len(shape_of(x))
    return _box(g, x, listed(g, "begin", rank), listed(g, "size", rank))


@layer("Splitter", family="Movement", outputs="outputs...", numViews=None, numDimensions=None)
def splitter(g: Expansion, x: Term) -> list[Term]:
    """A part for each output. viewOrigins and viewSizes list one view after the other."""
    rank, count = len(shape_of(x)), len(g.wanted)
    check_derived(g, "numViews", count)
    check_derived(g, "numDimensions", rank)
    origins, sizes = (np.reshape(listed(g, name, count * rank), (count, rank)) for name in ("viewOrigins", "viewSizes"))
    return [_box(g, recoded(g, x, position=at), origins[at].tolist(), sizes[at].tolist()) for at in range(count)]


@layer("StridedSlice", family="Movement")
def strided_slice(g: Expansion, x: Term) -> Term:
    """From begin to end in strides. A mask's bit makes an axis start or end at its edge, or removes it."""
    if g.attrs["ellipsisMask"] or g.attrs["newAxisMask"]:
        raise UnsupportedError("Arm NN does not compute ellipsisMask or newAxisMask, and nor does opscope")
    sizes = sizes_of(x)
    starts, stops, strides = (list(listed(g, name, len(sizes))) for name in ("begin", "end", "stride"))
    removed = [axis for axis in range(len(sizes)) if g.attrs["shrinkAxisMask"] >> axis & 1]
    for axis, size in enumerate(sizes):
        forwards = strides[axis] > 0
        if g.attrs["beginMask"] >> axis & 1:
            starts[axis] = 0 if forwards else size
        if g.attrs["endMask"] >> axis & 1:
            stops[axis] = size if forwards else -size - 1
        # Unlike ONNX, Arm NN pulls a start that is past the end back to the last value.
        starts[axis] = max(0, min(starts[axis] + size * (starts[axis] < 0), size - 1))
        if axis in removed:
            stops[axis], strides[axis] = starts[axis] + 1, 1
    y = g.add("Slice", x, *(np.array(values, np.int64) for values in (starts, stops, range(len(sizes)), strides)))
    return never_scalar(g, g.add("Squeeze", y, removed) if removed else y)


@layer("Gather", family="Movement", inputs="input indices")
def gather(g: Expansion, x: Term, indices: Term) -> Term:
    """The slices along an axis that the indices name."""
    return g.add("Gather", recoded(g, x), indices, axis=g.attrs["axis"])


@layer("GatherNd", family="Movement", inputs="input indices")
def gather_nd(g: Expansion, x: Term, indices: Term) -> Term:
    """The slices that the rows of the indices lead to."""
    if indices.dtype is not None and indices.dtype != INT32:
        raise ShapeError(f"indices {indices.name!r} must be int32, not {indices.dtype.name}")
    return never_scalar(g, g.add("GatherND", recoded(g, x), cast(g, indices, np.dtype(np.int64))))


@layer("ReverseV2", family="Movement", inputs="input axes", reads="axes")
def reverse(g: Expansion, x: Term, axes: Term) -> Term:
    """Reverses the order along some axes."""
    if axes.dtype is not None and axes.dtype != INT32:
        raise InvalidError(f"axes {axes.name!r} must be int32, not {axes.dtype.name}")
    chosen = None if axes.data is None else numbers(axes.data.ravel().tolist())
    if chosen is None:
        # Only a run can tell, and the shape is the same for any axes.
        return g.add("Identity", recoded(g, x))
    return flipped(g, recoded(g, x), axes_of(chosen, len(shape_of(x))))
