"""Ops that read or write by index. Index values are left to the kernel, since they may be many and may change."""

import math
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.rules.folding import contents, moved
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    axis_of,
    choice,
    described,
    expect_shape,
    fits,
    operand,
    ranked,
    scalar,
    with_size,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Shape


@rule("Gather", family="Movement")
def gather(call: Call) -> Value:
    x, indices = operand(call, 0), operand(call, 1)
    if x.shape is None:
        return Value()
    axis = axis_of(call.attrs["axis"], len(x.shape))
    if indices.shape is None:
        return Value()
    shape, size = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.shape[axis]
    chosen = contents(indices)
    if chosen is None or chosen.dtype == object or not isinstance(size, int):
        return Value(shape)
    for index in chosen.reshape(-1).tolist():
        if not -size <= index < size:
            raise InvalidError(f"index {index} is out of range for axis {axis} of input {described(call, 0)}")
    return moved(x, shape, lambda data: np.take(data, chosen, axis))


def _check_element_indices(call: Call) -> None:
    shape = operand(call, 0).shape
    if shape is None:
        return
    axis = axis_of(call.attrs["axis"], len(shape))
    indices = ranked(call, 1, len(shape), f"that of {described(call, 0)}")
    for other, (count, size) in enumerate(zip(indices, shape, strict=True)):
        if other != axis and isinstance(count, int) and isinstance(size, int) and count > size:
            raise ShapeError(f"indices {described(call, 1)} reach past axis {other} of input {described(call, 0)}")


def _check_reduction(call: Call) -> None:
    first_opsets = {"none": 1, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
    choice(call, "reduction", *(name for name, first in first_opsets.items() if call.opset >= first))


@rule("GatherElements", family="Movement")
def gather_elements(call: Call) -> Value:
    _check_element_indices(call)
    return Value(operand(call, 1).shape)


@rule("Scatter", "ScatterElements", family="Movement")
def scatter_elements(call: Call) -> Value:
    _check_reduction(call)
    _check_element_indices(call)
    if (indices := operand(call, 1).shape) is not None:
        expect_shape(call, 2, indices, "an update for each index")
    return Value(operand(call, 0).shape)


def _picked_shape(call: Call, batch: int) -> Shape | None:
    """The shape of what tuples of indices pick out."""
    shape, indices = at_least_rank(call, 0, 1), at_least_rank(call, 1, 1)
    if shape is None or indices is None:
        return None
    if not 0 <= batch < min(len(shape), len(indices)):
        raise InvalidError(f"batch_dims {batch} is out of range for {described(call, 0)} and {described(call, 1)}")
    if not fits(indices[:batch], shape[:batch]):
        raise ShapeError(f"inputs {described(call, 0)} and {described(call, 1)} must agree on the first {batch} axes")
    depth = indices[-1]
    if not isinstance(depth, int):
        return None
    least = 1 if call.op == "GatherND" and call.opset < 29 else 0
    if not least <= depth <= len(shape) - batch:
        raise ShapeError(
            f"the last size of indices {described(call, 1)} must be from {least} to {len(shape) - batch} "
            f"for input {described(call, 0)}"
        )
    return (*indices[:-1], *shape[batch + depth :])


@rule("GatherND", family="Movement")
def gather_nd(call: Call) -> Value:
    return Value(_picked_shape(call, call.attrs.get("batch_dims", 0)))


@rule("ScatterND", family="Movement")
def scatter_nd(call: Call) -> Value:
    _check_reduction(call)
    if (picked := _picked_shape(call, 0)) is not None:
        expect_shape(call, 2, picked, "an update for each tuple of indices")
    return Value(operand(call, 0).shape)


@rule("OneHot", family="Movement", reads=("depth",))
def one_hot(call: Call) -> Value:
    shape = operand(call, 0).shape
    depth: Any = scalar(call, 1)
    expect_shape(call, 2, (2,), "[off, on]")
    if isinstance(depth, float) and not math.isfinite(depth):
        raise InvalidError(f"depth must be finite, not {depth}")
    depth = int(depth) if isinstance(depth, float) else depth
    if dims.at_least(0, depth):
        raise InvalidError(f"depth must be at least 1, not {depth}")
    if shape is None:
        return Value()
    axis = axis_of(call.attrs["axis"], len(shape) + 1)
    return Value((*shape[:axis], depth, *shape[axis:]))


@rule("NonZero", family="Movement")
def non_zero(call: Call) -> Value:
    x = operand(call, 0)
    data = contents(x)
    count = None if data is None or data.dtype == object else int(np.count_nonzero(data))
    return Value((None if x.shape is None else len(x.shape), count))


@rule("Compress", family="Movement")
def compress(call: Call) -> Value:
    shape = operand(call, 0).shape
    ranked(call, 1, 1, "a flag for each slice")
    if "axis" not in call.attrs:
        return Value((None,))
    return Value(None if shape is None else with_size(shape, axis_of(call.attrs["axis"], len(shape)), None))
