"""Ops that take parts of a tensor by position."""

import itertools
from collections.abc import Sequence

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.composites import BEFORE_ALL, flipped, open_bounds, strided_sliced
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import known_integers, listed, single, unknown_like
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import chosen, rank_of, shape_of
from opscope_engine.ops.rules.operands import axis_of
from opscope_engine.tensors import Dim, shape_text

_END = 2**62


@mnn_op("SliceTf", family="Movement", inputs="input begin size", tables="NONE SliceTf", reads="begin size")
def slice_tf(g: Expansion, x: Term, begin: Term, size: Term) -> Term:
    """For each axis, `size` elements from `begin`. A size of −1 takes the rest."""
    starts, counts, shape = known_integers(begin), known_integers(size), shape_of(x)
    if starts is None and counts is not None and len(counts) == len(shape):
        return Term(tuple(count if count >= 0 else None for count in counts), x.dtype)
    if starts is None or counts is None:
        return unknown_like(x, len(shape))
    if min(len(starts), len(counts)) < len(shape):
        raise ShapeError(f"begin and size need a number for each axis of {x.name!r} {shape_text(shape)}")
    ends = []
    for start, count, length in zip(starts, counts, shape, strict=False):
        if count < -1 or (isinstance(length, int) and not 0 <= start + length * (start < 0) <= length - max(count, 0)):
            raise ShapeError(f"{counts} elements from {starts} do not lie within {x.name!r} {shape_text(shape)}")
        ends.append(_END if count == -1 or start < 0 == start + count else start + count)
    return g.add("Slice", x, starts[: len(shape)], ends) if shape else g.add("Identity", x)


@mnn_op(
    "StridedSlice",
    family="Movement",
    inputs="input begin end stridesOrAxes? steps?",
    tables="StridedSliceParam",
    reads="begin end stridesOrAxes steps",
)
def strided_slice(g: Expansion, x: Term, begin: Term, end: Term, fourth: Term | None, steps: Term | None) -> Term:
    """With `fromType` 0, TensorFlow's slice: begin, end, strides and masks. With 1, ONNX's: begin, end, axes, steps."""
    if chosen(g, "fromType", {0: False, 1: True}):
        return _sliced_along_axes(g, x, begin, end, fourth, steps)
    if steps is not None:
        raise UnsupportedError("opscope does not run the form that assigns to a slice")
    starts, stops = known_integers(begin), known_integers(end)
    strides = known_integers(fourth) if fourth else [1] * len(starts or ())
    if starts is None or stops is None or strides is None:
        return unknown_like(x, None if g.attrs["shrinkAxisMask"] or g.attrs["newAxisMask"] else rank_of(x))
    if not len(starts) == len(stops) == len(strides):
        raise ShapeError("begin, end and strides must be of one length")
    masks = [g.attrs[f"{name}Mask"] for name in ("begin", "end", "ellipsis", "newAxis", "shrinkAxis")]
    return strided_sliced(g, x, list(zip(starts, stops, strides, strict=True)), masks, _bounds)


def _bounds(size: Dim, start: int | None, stop: int | None, step: int) -> tuple[int, int, int]:
    """Start, end and step for ONNX's Slice. In MNN, a start before the first element wraps round."""
    if not (isinstance(size, int) and size):
        return open_bounds(size, start, stop, step)
    if step > 0:
        return (start % size if start and start < 0 else start or 0), size if stop is None else stop, step
    return -1 if start is None else max(start, -size), BEFORE_ALL if stop is None or stop < 0 else stop, step


def _sliced_along_axes(g: Expansion, x: Term, begin: Term, end: Term, axes: Term | None, steps: Term | None) -> Term:
    """MNN adds the size to a negative bound, and then goes on as for TensorFlow's slice, which adds it again."""
    starts, stops = known_integers(begin), known_integers(end)
    along = known_integers(axes) if axes else range(len(starts or ()))
    strides = known_integers(steps) if steps else [1] * len(starts or ())
    if x.shape is None or not (starts and stops and along and strides):
        return g.add("Slice", x, *(term and listed(g, term) for term in (begin, end, axes, steps)))
    if not len(starts) == len(stops) == len(along) == len(strides):
        raise ShapeError("begin, end, axes and steps must be of one length")
    ranges = []
    for axis, start, stop, step in zip(along, starts, stops, strides, strict=True):
        if isinstance(size := x.shape[axis_of(axis, len(x.shape))], int):
            start, stop = (bound + size * (bound < 0) for bound in (start, stop))
        ranges.append(_bounds(size, start, stop, step))
    starts, stops, strides = map(list, zip(*ranges, strict=True))
    return g.add("Slice", x, starts, stops, list(along), strides)


@mnn_op("Slice", family="Movement", inputs="input sizes?", outputs="outputs...", tables="Slice", reads="sizes")
def split(g: Expansion, x: Term, given: Term | None) -> Sequence[Term]:
    """Splits along `axis`. `slicePoints` are places if `sourceType` is CAFFE, and else sizes or a count."""
    axis, count = axis_of(g.attrs["axis"], rank_of(x)), len(g.wanted)
    length, points = shape_of(x)[axis], known_integers(given) if given else list(g.attrs.get("slicePoints", ()))
    if points is None or not isinstance(length, int):
        return [Term((*shape_of(x)[:axis], None, *shape_of(x)[axis + 1 :]), x.dtype)] * count
    if g.attrs["sourceType"] == "CAFFE":
        sizes = [stop - start for start, stop in itertools.pairwise([0, *points, length])]
    elif given or len(points) > 1:
        sizes = [length - sum(points) - 1 if size == -1 else size for size in points]
    elif points and g.attrs["sourceType"] == "TORCH":
        sizes = points * count
    else:
        parts = points[0] if points and g.attrs["sourceType"] == "TENSORFLOW" else count
        sizes = [length // max(parts, 1)] * count
    if len(sizes) < count or min(sizes) < 0 or sum(sizes[:count]) > length:
        raise ShapeError(f"an axis of {length} cannot be split into {count} parts of {sizes}")
    stops = itertools.accumulate(sizes[:count])
    return [g.add("Slice", x, [stop - size], [stop], [axis]) for size, stop in zip(sizes, stops, strict=False)]


@mnn_op("Unpack", family="Movement", outputs="outputs...", tables="Axis")
def unpack(g: Expansion, x: Term) -> Sequence[Term]:
    """One output for each index along `axis`."""
    return [g.add("Gather", x, index, axis=g.attrs["axis"]) for index in range(len(g.wanted))]


@mnn_op("Crop", family="Movement", inputs="input like", tables="Crop")
def crop(g: Expansion, x: Term, like: Term) -> Term:
    """From `axis` on, cuts out the second input's sizes, at `offset`."""
    first, offsets = axis_of(g.attrs["axis"], rank_of(x)), g.attrs.get("offset") or (0,)
    axes = list(range(first, rank_of(x)))
    if rank_of(like) != rank_of(x) or len(offsets) not in (1, len(axes)):
        raise InvalidError("both inputs need one rank, and offset one number or one for each axis that is cut")
    starts = list(offsets * len(axes))[: len(axes)]
    return g.add("Slice", x, starts, g.add("Add", g.add("Shape", like, start=first), starts), axes)


@mnn_op("Reverse", family="Movement", inputs="input axis", reads="axis")
def reverse(g: Expansion, x: Term, given: Term) -> Term:
    """Turns one axis round."""
    axis = single(given)
    return Term(x.shape, x.dtype) if axis is None else flipped(g, x, [axis_of(axis, rank_of(x))])
