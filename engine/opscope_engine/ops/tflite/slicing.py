"""Ops on a rectangular part of a tensor."""

from functools import partial

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.composites import AFTER_ALL, BEFORE_ALL, open_bounds, strided_sliced
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import NotKnownYet, as_indices, described, int64s, integers, shape_of, sizes_of
from opscope_engine.ops.tflite.table import op
from opscope_engine.tensors import Dim


@op("SLICE", family="Movement", inputs="input begin size", reads="begin size")
def slice_of(g: Expansion, x: Term, begin: Term, size: Term) -> Term:
    """The part of the given `size` from `begin`. A size of -1 reaches to the end."""
    shape = shape_of(x)
    if begin.data is None or size.data is None:
        return Term((None,) * len(shape), x.dtype)
    starts, sizes = integers(begin, len(shape)), integers(size, len(shape))
    for whole, start, length in zip(shape, starts, sizes, strict=True):
        if start < 0 or length < -1 or (isinstance(whole, int) and start + max(length, 0) > whole):
            raise ShapeError(f"a part of the size {sizes} from {starts} does not lie within input {described(x)}")
    ends = [AFTER_ALL if length < 0 else start + length for start, length in zip(starts, sizes, strict=True)]
    return g.add("Slice", x, int64s(*starts), int64s(*ends))


@op(
    "STRIDED_SLICE",
    family="Movement",
    inputs="input begin end strides",
    reads="begin end strides",
    int32="begin end strides",
)
def strided_slice(g: Expansion, x: Term, begin: Term, end: Term, strides: Term) -> Term:
    """NumPy's `x[begin:end:stride, ...]`. Bit i of a mask makes entry i open-ended, `...`, a new axis, or an index."""
    steps = integers(strides)
    starts, stops = integers(begin, len(steps)), integers(end, len(steps))
    masks = [g.attrs[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")]
    unused = g.attrs["ellipsis_mask"] | g.attrs["new_axis_mask"]
    if any(not step and not unused >> at & 1 for at, step in enumerate(steps)):
        raise InvalidError(f"a stride cannot be 0: {steps}")
    entries = list(zip(starts, stops, steps, strict=True))
    return strided_sliced(g, x, entries, masks, partial(_bounds, is_offset=bool(g.attrs["offset"])))


def _bounds(size: Dim, start: int | None, stop: int | None, step: int, is_offset: bool) -> tuple[int, int, int]:
    """Start, end and step for ONNX's Slice. With `is_offset`, `stop` counts from the start."""
    if not isinstance(size, int):
        if is_offset:
            raise NotKnownYet
        return open_bounds(size, start, stop, step)
    if is_offset and stop is not None:
        stop += range(size)[start::step].start
    taken = range(size)[start:stop:step]
    return (taken.start, BEFORE_ALL if taken.stop < 0 else taken.stop, step) if taken else (0, 0, 1)


@op("DYNAMIC_UPDATE_SLICE", family="Movement", inputs="input update start")
def dynamic_update_slice(g: Expansion, x: Term, update: Term, start: Term) -> Term:
    """The input with `update` written into it at `start`, which is moved as far as it must be for that to fit."""
    shape = sizes_of(x)
    room = [whole - part for whole, part in zip(shape, sizes_of(update, len(shape)), strict=True)]
    if min(room, default=-1) < 0:
        raise ShapeError(f"update {described(update)} does not fit into input {described(x)}")
    corner = g.add("Min", g.add("Max", as_indices(g, start), 0), room)
    # The positions of the update's elements in the flattened input.
    places = g.constant(0)
    for axis, (whole, part) in enumerate(zip(shape, sizes_of(update), strict=True)):
        along = g.add("Add", g.add("Range", 0, part, 1), g.add("Gather", corner, axis))
        places = g.add("Add", g.add("Unsqueeze", g.add("Mul", places, whole), [-1]), along)
    flat = g.add("ScatterElements", *(g.add("Reshape", tensor, [-1]) for tensor in (x, places, update)))
    return g.add("Reshape", flat, list(shape), allowzero=1)
