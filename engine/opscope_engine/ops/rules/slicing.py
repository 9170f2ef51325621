"""Ops that cut a tensor or join several."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.rules.folding import contents, folded, is_small, moved
from opscope_engine.ops.rules.operands import (
    axes_of,
    axis_of,
    better,
    described,
    differ,
    fits,
    listed,
    numbers,
    operand,
    unknown_sizes,
    with_size,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Dim, Shape, shape_text

# Exporters write "to the end" as a number this large, or larger.
_ENDLESS = 999_999_999


def axis_slice(size: int, start: int, end: int, step: int) -> slice:
    """ONNX's slice of one axis as NumPy's. They differ when stepping backwards from before the first element."""
    if step < 0:
        start = max(start, -size)
    return slice(start, end, step)


@rule("Slice", family="Movement", reads=("starts", "ends", "axes", "steps"))
def slice_of(call: Call) -> Value:
    x = operand(call, 0)
    starts, ends = listed(call, "starts", 1), listed(call, "ends", 2)
    axes, steps = numbers(listed(call, "axes", 3)), listed(call, "steps", 4)
    if x.shape is None or starts is None or ends is None or axes is None or steps is None:
        return Value(unknown_sizes(x.shape))
    if not call.input(3) and "axes" not in call.attrs:
        axes = tuple(range(len(starts)))
    if not call.input(4):
        steps = (1,) * len(starts)
    lengths = [len(starts), len(ends), len(axes), len(steps)]
    if len(set(lengths)) > 1:
        raise ShapeError(f"starts, ends, axes and steps must have one length, not {lengths}")
    if 0 in steps:
        raise InvalidError(f"steps {shape_text(steps)} must not hold a 0")
    shape, index, exact = list(x.shape), [slice(None)] * len(x.shape), True
    for axis, start, end, step in zip(axes_of(axes, len(shape)), starts, ends, steps, strict=True):
        if bounds := numbers((shape[axis], start, end, step)):
            index[axis] = axis_slice(*bounds)
            shape[axis] = len(range(bounds[0])[index[axis]])
        else:
            shape[axis], exact = _symbolic_length(shape[axis], start, end, step), False
    return moved(x, tuple(shape), lambda data: data[tuple(index)]) if exact else Value(tuple(shape))


def _symbolic_length(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    if not isinstance(step, int):
        return None
    if step < 0:
        # Seen from the other end, index i is -1 - i.
        start, end, step = dims.subtract(-1, start), dims.subtract(-1, end), -step
    first, last = _offset(size, start), _offset(size, end)
    if first == 0:
        length = last
    elif last == size and dims.at_least(-1, start) and size is not None:
        length = dims.minimum(dims.multiply(start, -1), size)
    else:
        # A start past the end needs no clamping of its own, which keeps the formula short.
        length = dims.maximum(dims.subtract(last, start if dims.at_least(start, 0) else first), 0)
    return dims.ceil_divide(length, step)


def _offset(size: Dim, index: Dim) -> Dim:
    """An index as a distance from the start, within `[0, size]`. A formula that is not plainly negative is a size."""
    if index == 0 or (isinstance(index, int) and abs(index) >= _ENDLESS):
        return size if dims.at_least(index, 1) else 0
    if dims.at_least(-1, index):
        return dims.maximum(dims.add(size, index), 0)
    return dims.minimum(index, size)


@rule("Split", family="Movement", reads=("split",))
def split(call: Call) -> list[Value]:
    x, count = operand(call, 0), len(call.wanted)
    if call.attrs.get("num_outputs", count) != count:
        raise InvalidError(f"num_outputs is {call.attrs['num_outputs']}, but the node has {count} outputs")
    sizes = listed(call, "split", 1)
    if sizes and "num_outputs" in call.attrs:
        raise InvalidError("split and num_outputs exclude each other. Give one of them.")
    if x.shape is None:
        return []
    axis = axis_of(call.attrs["axis"], len(x.shape))
    sizes = (None,) * count if sizes is None else sizes or _even_parts(call, x.shape[axis])
    if len(sizes) != count:
        raise InvalidError(f"split {shape_text(sizes)} has {len(sizes)} parts, but the node has {count} outputs")
    if differ(dims.total(sizes), x.shape[axis]) or any(dims.at_least(-1, size) for size in sizes):
        raise ShapeError(f"axis {axis} of input {described(call, 0)} cannot be split into {shape_text(sizes)}")
    shapes = [with_size(x.shape, axis, size) for size in sizes]
    data, known = contents(x), numbers(sizes)
    if data is None or known is None:
        return [Value(shape) for shape in shapes]
    parts = np.split(data, np.cumsum(known[:-1], dtype=int), axis)
    return [folded(shape, x.dtype, part) for shape, part in zip(shapes, parts, strict=True)]


def _even_parts(call: Call, size: Dim) -> Shape:
    count = len(call.wanted)
    if call.opset < 18:
        return (dims.floor_divide(size, count),) * count
    part = dims.ceil_divide(size, count)
    return (*(part,) * (count - 1), dims.subtract(size, dims.multiply(part, count - 1)))


@rule("Concat", family="Movement")
def concat(call: Call) -> Value:
    shapes = {position: value.shape for position, value in enumerate(call.inputs) if value and value.shape is not None}
    if not shapes:
        return Value()
    first, shape = next(iter(shapes.items()))
    axis = axis_of(call.attrs["axis"], len(shape))
    shape = with_size(shape, axis, None)
    for position, other in shapes.items():
        if not fits(other, shape):
            raise ShapeError(
                f"inputs {described(call, first)} and {described(call, position)} must agree on every axis but {axis}"
            )
        shape = with_size(tuple(map(better, shape, other)), axis, None)
    if len(shapes) == len(call.inputs):
        shape = with_size(shape, axis, dims.total(other[axis] for other in shapes.values()))
    if not is_small(shape) or not all(map(is_small, shapes.values())):
        return Value(shape)
    if all(value is None or value.data is None for value in call.inputs):
        return Value(shape)
    parts = [
        np.full(numbers(other) or (), None, object) if (part := contents(call.input(position))) is None else part
        for position, other in shapes.items()
    ]
    return folded(shape, operand(call, 0).dtype, np.concatenate(parts, axis))
