"""The contents of small tensors, followed through a net so that computed shapes are known before a run.

Contents that are all numbers are an array of the tensor's dtype. Otherwise they are an object array of dimensions.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Array, Dim, DType, Shape

LIMIT = 64
"""The most elements that are followed: enough for any list of sizes or pads."""


def is_small(shape: Shape | None) -> bool:
    sizes = numbers(shape)
    return sizes is not None and math.prod(max(size, 1) for size in sizes) <= LIMIT


def contents(value: Value | None) -> Array | None:
    """What is known of a small numeric tensor's elements; `None` stands for each unknown element of an integer one."""
    if value is None or value.dtype is None or value.dtype.kind not in "biuf" or not is_small(value.shape):
        return None
    if value.data is None and value.dtype.kind == "i":
        return np.full(numbers(value.shape) or (), None, object)
    return value.data


def folded(shape: Shape | None, dtype: DType | None, data: Any) -> Value:
    """A value whose contents are `data`, in canonical form."""
    if data is None or dtype is None or dtype.kind not in "biuf":
        return Value(shape, dtype)
    array = np.asarray(data, None if isinstance(data, np.ndarray | np.generic) else object)
    if array.dtype == object:
        if all(item is None for item in array.flat) and array.size:
            return Value(shape, dtype)
        if any(item is None or isinstance(item, str) for item in array.flat):
            return Value(shape, dtype, array)
    try:
        with np.errstate(all="ignore"):
            return Value(shape, dtype, array.astype(dtype))
    except (OverflowError, ValueError):
        return Value(shape, dtype)


def moved(source: Value, shape: Shape | None, move: Callable[[Array], Any]) -> Value:
    """The output of an op that only moves the elements of `source`."""
    data = contents(source) if source.data is not None and is_small(shape) else None
    return folded(shape, source.dtype, None if data is None else move(data))


def reshaped(source: Value, shape: Shape | None) -> Value:
    return moved(source, shape, lambda data: data.reshape(numbers(shape) or ()))


def _size(item: Any) -> Dim:
    """An element as a dimension. A float counts if it is whole, as sizes that went through a Cast are."""
    if isinstance(item, float):
        return int(item) if item.is_integer() else None
    return int(item) if isinstance(item, bool) else item


def _truncating_divide(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int) and b:
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return None if _negative(a) or _negative(b) else dims.floor_divide(a, b)


def _negative(size: Dim) -> bool:
    """Whether it is below zero. A formula that is not plainly so is taken for a size."""
    return dims.at_least(-1, size)


def _less(a: Dim, b: Dim) -> int | None:
    # A symbol may be 0 after all, and a wrong answer here would pick the wrong branch of an If.
    if dims.at_least(b, dims.add(a, 1 if isinstance(dims.subtract(a, b), int) else 2)):
        return 1
    return 0 if dims.at_least(a, b) else None


def _equal(a: Dim, b: Dim) -> int | None:
    if a is not None and a == b:
        return 1
    negative_number = any(isinstance(size, int) and size < 0 for size in (a, b))
    if _less(a, b) or _less(b, a) or (negative_number and None not in (a, b) and _negative(a) != _negative(b)):
        return 0
    return None


def _negated(truth: Dim) -> Dim:
    return dims.subtract(1, truth)


_SYMBOLIC: dict[str, Callable[..., Dim]] = {
    "Add": dims.add,
    "Sub": dims.subtract,
    "Mul": dims.multiply,
    "Div": _truncating_divide,
    "Mod": lambda a, b: dims.subtract(a, dims.multiply(b, dims.floor_divide(a, b))),
    "Neg": lambda a: dims.multiply(a, -1),
    "Abs": lambda a: dims.multiply(a, -1) if _negative(a) else a,
    "Min": dims.minimum,
    "Max": dims.maximum,
    "Floor": lambda a: a,
    "Ceil": lambda a: a,
    "Equal": _equal,
    "Less": _less,
    "Greater": lambda a, b: _less(b, a),
    "LessOrEqual": lambda a, b: _negated(_less(b, a)),
    "GreaterOrEqual": lambda a, b: _negated(_less(a, b)),
    "Not": _negated,
    "And": dims.multiply,
    "Or": lambda a, b: _negated(dims.multiply(_negated(a), _negated(b))),
    "Where": lambda condition, a, b: {1: a, 0: b}.get(condition),
}

# Only functions that IEEE 754 rounds in one way, so that every backend agrees with the result.
_FLOATING: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Neg": operator.neg,
    "Abs": np.abs,
    "Min": np.minimum,
    "Max": np.maximum,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "Where": np.where,
}


def elementwise(call: Call, shape: Shape | None, dtype: DType | None) -> Value:
    """The output of an elementwise op, with its contents where they follow from those of the inputs."""
    if not any(value and value.data is not None for value in call.inputs) or not is_small(shape):
        return Value(shape, dtype)
    arrays = [array for array in map(contents, call.inputs) if array is not None]
    if len(arrays) < len(call.inputs) or (call.op in ("Min", "Max") and len(arrays) != 2) or call.attrs.get("fmod"):
        return Value(shape, dtype)
    floating = any(value and value.dtype is not None and value.dtype.kind == "f" for value in call.inputs)
    if floating and all(array.dtype != object for array in arrays):
        with np.errstate(all="ignore"):
            return folded(shape, dtype, _FLOATING[call.op](*arrays) if call.op in _FLOATING else None)
    if call.op not in _SYMBOLIC or (floating and call.op == "Div"):
        return Value(shape, dtype)
    columns = [array.reshape(-1).tolist() for array in np.broadcast_arrays(*arrays)]
    results = [_SYMBOLIC[call.op](*map(_size, items)) for items in zip(*columns, strict=True)]
    return folded(shape, dtype, np.array(results, object).reshape(numbers(shape) or ()))


def cast(source: Value, dtype: DType | None) -> Value:
    data = contents(source) if source.data is not None else None
    if data is None or dtype is None or source.dtype is None:
        return Value(source.shape, dtype)
    if data.dtype == object:
        if dtype.kind == "b" or dtype.itemsize < 4:
            return Value(source.shape, dtype)
        if source.dtype.kind == "f" and dtype.kind != "f":
            data = np.array([_size(item) for item in data.flat], object).reshape(data.shape)
    elif data.dtype.kind == "f" and dtype.kind in "iu":
        # Out of range, each backend gives its own answer.
        limits = np.iinfo(dtype)
        if not all(limits.min <= item <= limits.max for item in data.reshape(-1).tolist()):
            return Value(source.shape, dtype)
    return folded(source.shape, dtype, data)
