"""Ops that read a shape, or give the same elements another one."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.rules.folding import folded, reshaped
from opscope_engine.ops.rules.operands import axes_of, described, differ, entries, listed, numbers, operand, with_size
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Shape, shape_text

_INT64 = np.dtype(np.int64)


@rule("Identity", family="Shape")
def identity(call: Call) -> Value:
    return operand(call, 0)


@rule("Shape", family="Shape")
def shape_of(call: Call) -> Value:
    shape = operand(call, 0).shape
    if shape is None:
        return Value((None,))
    sizes = shape[call.attrs.get("start") : call.attrs.get("end")]
    return folded((len(sizes),), _INT64, sizes)


@rule("Size", family="Shape")
def size_of(call: Call) -> Value:
    shape = operand(call, 0).shape
    return folded((), _INT64, None if shape is None else dims.product(shape))


@rule("Reshape", family="Shape", reads=("shape",))
def reshape(call: Call) -> Value:
    x, asked = operand(call, 0), entries(call, 1)
    if asked is None:
        return Value()
    if asked.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in asked):
        raise InvalidError(f"the new shape {shape_text(asked)} may hold one -1, and no other negative size")
    shape = asked if call.attrs.get("allowzero") else _with_copied_sizes(call, asked)
    count = None if x.shape is None else dims.product(x.shape)
    if -1 in shape:
        shape = with_size(shape, shape.index(-1), _rest(call, asked, shape))
    elif shape.count(None) == 1 and count != 0:
        others = dims.product(size for size in shape if size is not None)
        shape = with_size(shape, shape.index(None), dims.floor_divide(count, others))
    if differ(count, dims.product(shape)) or (not call.attrs.get("allowzero") and _cannot_fit(x.shape, asked)):
        raise ShapeError(f"input {described(call, 0)} has {count} elements, which do not fit {shape_text(asked)}")
    return reshaped(x, shape)


def _cannot_fit(source: Shape | None, asked: Shape) -> bool:
    """An open size that is copied cancels, so the others must agree whatever it turns out to be."""
    if source is None or -1 in asked:
        return False
    copied = {axis for axis, size in enumerate(asked) if size == 0 and not isinstance(source[axis], int)}
    given = [size for axis, size in enumerate(source) if axis not in copied]
    made = [source[axis] if size == 0 else size for axis, size in enumerate(asked) if axis not in copied]
    return differ(dims.product(given), dims.product(made))


def _with_copied_sizes(call: Call, asked: Shape) -> Shape:
    source = operand(call, 0).shape
    if source is not None and 0 in asked[len(source) :]:
        raise ShapeError(f"a 0 in the new shape {shape_text(asked)} copies an axis that {described(call, 0)} lacks")
    return tuple(size if size != 0 else None if source is None else source[axis] for axis, size in enumerate(asked))


def _rest(call: Call, asked: Shape, shape: Shape) -> int | str | None:
    """What the -1 stands for. Copied sizes cancel first, since they may be unknown or zero."""
    source = operand(call, 0).shape
    if source is None:
        return None
    copied = set() if call.attrs.get("allowzero") else {axis for axis, size in enumerate(asked) if size == 0}
    count = dims.product(size for axis, size in enumerate(source) if axis not in copied)
    others = dims.product(size for axis, size in enumerate(shape) if axis not in copied and size != -1)
    if others == 0:
        raise ShapeError(f"the -1 in the new shape {shape_text(asked)} could be any size, as another is 0")
    return dims.floor_divide(count, others)


@rule("Flatten", family="Shape")
def flatten(call: Call) -> Value:
    x, axis = operand(call, 0), call.attrs["axis"]
    if x.shape is None:
        return Value((None, None))
    if abs(axis) > len(x.shape):
        raise InvalidError(f"axis {axis} is out of range for input {described(call, 0)}")
    return reshaped(x, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@rule("Squeeze", family="Shape", reads=("axes",))
def squeeze(call: Call) -> Value:
    x, axes = operand(call, 0), numbers(listed(call, "axes", 1))
    if x.shape is None or axes is None:
        return Value()
    if not axes:
        certain = all(size == 1 or dims.never_one(size) for size in x.shape)
        return reshaped(x, tuple(size for size in x.shape if size != 1)) if certain else Value()
    axes = axes_of(axes, len(x.shape))
    for axis in axes:
        if differ(x.shape[axis], 1):
            raise ShapeError(f"axis {axis} of input {described(call, 0)} cannot be squeezed: its size is not 1")
    return reshaped(x, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))


@rule("Unsqueeze", family="Shape", reads=("axes",))
def unsqueeze(call: Call) -> Value:
    x, given = operand(call, 0), listed(call, "axes", 1)
    if x.shape is None or given is None:
        return Value()
    rank, axes = len(x.shape) + len(given), numbers(given)
    if axes is None:
        return Value((None,) * rank)
    shape = list(x.shape)
    for axis in sorted(axes_of(axes, rank)):
        shape.insert(axis, 1)
    return reshaped(x, tuple(shape))
