"""Sequences and optionals. `containers` says how their types are written."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from opscope_engine.containers import SEQUENCE, container_of, element_of, is_nothing, is_sequence
from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.protos import dtype_of
from opscope_engine.ops.rules.control import checked_body, either
from opscope_engine.ops.rules.folding import folded
from opscope_engine.ops.rules.operands import (
    axis_of,
    choice,
    differ,
    entries,
    expect_single,
    operand,
    scalar,
    with_size,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Dim


def _length(sequence: Value) -> Dim:
    return sequence.shape[0] if sequence.shape else None


def _element(sequence: Value) -> Value:
    return Value((sequence.shape or ())[1:] or None, element_of(SEQUENCE, sequence.dtype))


def _sequence(length: Dim, element: Value) -> Value:
    dtype = None if element.dtype is None else container_of(SEQUENCE, element.dtype)
    return Value((length, *(element.shape or ())), dtype)


@rule("SequenceEmpty", family="Source")
def empty(call: Call) -> Value:
    return _sequence(0, Value(None, dtype_of(call.attrs["dtype"]) if "dtype" in call.attrs else np.dtype(np.float32)))


@rule("SequenceConstruct", family="Movement")
def construct(call: Call) -> Value:
    tensors = [operand(call, position) for position in range(len(call.inputs))]
    return _sequence(len(tensors), reduce(lambda a, b: either(a, b, "a tensor of the sequence"), tensors))


@rule("SequenceInsert", family="Movement")
def insert(call: Call) -> Value:
    expect_single(call, 2)
    old, new = operand(call, 0), operand(call, 1)
    shared = either(_element(old), new, "a tensor of the sequence")
    return _sequence(dims.add(_length(old), 1), Value(new.shape, shared.dtype) if _length(old) == 0 else shared)


@rule("SequenceErase", family="Movement")
def erase(call: Call) -> Value:
    expect_single(call, 1)
    length = _length(operand(call, 0))
    # A loop's body may well see an empty sequence in shape inference alone, so the kernel refuses that.
    return _sequence(None if length == 0 else dims.subtract(length, 1), _element(operand(call, 0)))


@rule("SequenceAt", family="Movement")
def at(call: Call) -> Value:
    expect_single(call, 1)
    return _element(operand(call, 0))


@rule("SequenceLength", family="Shape")
def length_of(call: Call) -> Value:
    return folded((), np.dtype(np.int64), np.array(_length(operand(call, 0)), object))


@rule("SplitToSequence", family="Movement", reads=("split",))
def split(call: Call) -> Value:
    x, given = operand(call, 0), operand(call, 1)
    if x.shape is None:
        return _sequence(None, x)
    axis = axis_of(call.attrs["axis"], len(x.shape))
    size = x.shape[axis]
    # The specification ignores keepdims if there is a split. ONNX Runtime heeds it for a scalar 1, as PyTorch expects.
    may_drop = not call.attrs["keepdims"] and not given.shape
    if may_drop and call.input(1) and not isinstance(scalar(call, 1), int):
        return _sequence(None, Value(None, x.dtype))
    if call.input(1) is None or (may_drop and scalar(call, 1) == 1):
        shape = with_size(x.shape, axis, 1) if call.attrs["keepdims"] else x.shape[:axis] + x.shape[axis + 1 :]
        return _sequence(size, Value(shape, x.dtype))
    count, each = _pieces(size, entries(call, 1), given.shape == ())
    return _sequence(count, Value(with_size(x.shape, axis, each), x.dtype))


def _pieces(size: Dim, split: Sequence[Dim] | None, is_scalar: bool) -> tuple[Dim, Dim]:
    """Their number, and their size if all have the same."""
    if split is None:
        return None, None
    if any(isinstance(piece, int) and piece < is_scalar for piece in split):
        raise InvalidError(f"it cannot split into pieces of the size {list(split)}")
    if not is_scalar:
        if differ(dims.total(split), size):
            raise ShapeError(f"the pieces {list(split)} do not add up to the size {size}")
        return len(split), split[0] if len(set(split)) == 1 else None
    if not isinstance(each := split[0], int):
        return None, None
    count = dims.ceil_divide(size, each)
    return count, each if size is not None and dims.multiply(count, each) == size else None


@rule("ConcatFromSequence", family="Movement")
def concat(call: Call) -> Value:
    choice(call, "new_axis", 0, 1)
    element, length = _element(operand(call, 0)), _length(operand(call, 0))
    if (shape := element.shape) is None:
        return element
    axis = axis_of(call.attrs["axis"], len(shape) + call.attrs["new_axis"])
    if call.attrs["new_axis"]:
        return Value((*shape[:axis], length, *shape[axis:]), element.dtype)
    return Value(with_size(shape, axis, dims.multiply(shape[axis], length)), element.dtype)


@rule("SequenceMap", family="Control")
def each(call: Call) -> list[Value]:
    given = [operand(call, position) for position in range(len(call.inputs))]
    inputs = [_element(x) if is_sequence(x.dtype) else x if x.dtype is not None else Value() for x in given]
    outputs = checked_body(call, "body", len(given), len(call.wanted)).infer(inputs)
    return [_sequence(_length(given[0]), output) for output in outputs]


@rule("Optional", "OptionalGetElement", family="Shape")
def present(call: Call) -> Value:
    value = operand(call, 0)
    return Value() if is_nothing(value.dtype) else Value(value.shape, value.dtype)


@rule("OptionalHasElement", family="Shape")
def has_element(call: Call) -> Value:
    return Value((), np.dtype(bool))
