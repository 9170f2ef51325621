"""Ops on a rectangular part of a tensor."""

from collections.abc import Mapping
from typing import Any

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.composites import AFTER_ALL, BEFORE_ALL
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
    axes, added = _axes_of_entries(g.attrs, len(steps), x)
    if added:
        x = g.add("Unsqueeze", x, added)
    shape, bounds, dropped = shape_of(x), [], []
    for entry, axis in axes.items():
        if not steps[entry]:
            raise InvalidError(f"a stride cannot be 0: {steps}")
        start = None if _is_set(g.attrs, "begin_mask", entry) else starts[entry]
        stop = None if _is_set(g.attrs, "end_mask", entry) else stops[entry]
        if _is_set(g.attrs, "shrink_axis_mask", entry):
            bounds.append(_one_index(x, axis, start or 0))
            dropped.append(axis)
        else:
            bounds.append(_bounds(shape[axis], start, stop, steps[entry], bool(g.attrs["offset"])))
    if bounds:
        firsts, lasts, jumps = (int64s(*column) for column in zip(*bounds, strict=True))
        x = g.add("Slice", x, firsts, lasts, list(axes.values()), jumps)
    return g.add("Squeeze", x, dropped) if dropped else x


def _is_set(attrs: Mapping[str, Any], mask: str, entry: int) -> bool:
    return bool(attrs[mask] >> entry & 1)


def _axes_of_entries(attrs: Mapping[str, Any], count: int, x: Term) -> tuple[dict[int, int], list[int]]:
    """The axis of each entry that slices, and the new axes; both count in the shape that has the new ones."""
    gaps = [entry for entry in range(count) if _is_set(attrs, "ellipsis_mask", entry)]
    new = [entry for entry in range(count) if _is_set(attrs, "new_axis_mask", entry) and entry not in gaps]
    skipped = len(shape_of(x)) - (count - len(gaps) - len(new))
    if len(gaps) > 1 or skipped < 0:
        raise ShapeError(
            f"its {count} entries, of which at most one may be an ellipsis, do not fit input {described(x)}"
        )
    axes = {entry: entry + (skipped - 1 if gaps and entry > gaps[0] else 0) for entry in range(count)}
    return {entry: axis for entry, axis in axes.items() if entry not in gaps + new}, [axes[entry] for entry in new]


def _one_index(x: Term, axis: int, index: int) -> tuple[int, int, int]:
    if isinstance(size := shape_of(x)[axis], int) and not -size <= index < size:
        raise ShapeError(f"index {index} is out of range for axis {axis} of input {described(x)}")
    return index, index + 1 or AFTER_ALL, 1


def _bounds(size: Dim, start: int | None, stop: int | None, step: int, is_offset: bool) -> tuple[int, int, int]:
    """Start, end and step for ONNX's Slice. With `is_offset`, `stop` counts from the start."""
    if not isinstance(size, int):
        if is_offset:
            raise NotKnownYet
        first, last = (0, AFTER_ALL) if step > 0 else (-1, BEFORE_ALL)
        return first if start is None else start, last if stop is None else stop, step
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
