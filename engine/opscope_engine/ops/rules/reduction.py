"""Ops that reduce, accumulate or rank along axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims, flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.rules.folding import contents, folded
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    axes_of,
    axis_of,
    described,
    listed,
    numbers,
    operand,
    scalar,
    unknown_sizes,
    with_size,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Shape

_FOLDS = {"ReduceProd": dims.product, "ReduceSum": dims.total}
_EXTREMES: dict[str, Callable[..., Any]] = {"ReduceMax": np.max, "ReduceMin": np.min}


def _reduced(call: Call, shape: Shape, axes: tuple[int, ...]) -> Shape:
    if call.attrs["keepdims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@rule("ReduceL1", "ReduceL2", "ReduceLogSum", family="Reduction", flops=flops.per_input, reads=("axes",))
@rule("ReduceLogSumExp", "ReduceSumSquare", "ReduceMax", family="Reduction", flops=flops.per_input, reads=("axes",))
@rule("ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", family="Reduction", flops=flops.per_input, reads=("axes",))
def reduce(call: Call) -> Value:
    x, axes = operand(call, 0), numbers(listed(call, "axes", 1))
    if axes == () and call.attrs.get("noop_with_empty_axes"):
        return Value(x.shape)
    if x.shape is None:
        return Value(() if axes == () and not call.attrs["keepdims"] else None)
    if axes is None:
        return Value(unknown_sizes(x.shape) if call.attrs["keepdims"] else None)
    shape = _reduced(call, x.shape, axes_of(axes or range(len(x.shape)), len(x.shape)))
    data = contents(x)
    if data is None or x.dtype is None:
        return Value(shape)
    if call.op in _EXTREMES and data.dtype != object and data.size:
        return folded(shape, x.dtype, _EXTREMES[call.op](data, axes or None, keepdims=bool(call.attrs["keepdims"])))
    if call.op in _FOLDS and data.ndim == 1 and x.dtype.kind == "i":
        # `np.full` would turn a formula into its plain text.
        return folded(shape, x.dtype, np.array([_FOLDS[call.op](data.tolist())], object).reshape((1,) * len(shape)))
    return Value(shape)


@rule("ArgMax", "ArgMin", family="Reduction", flops=flops.per_input)
def arg_extreme(call: Call) -> Value:
    shape = operand(call, 0).shape
    if shape is None:
        return Value()
    axis = axis_of(call.attrs["axis"], len(shape))
    if shape[axis] == 0:
        raise ShapeError(f"axis {axis} of input {described(call, 0)} is empty, so no index can be given")
    return Value(_reduced(call, shape, (axis,)))


@rule("CumSum", "CumProd", family="Reduction", flops=flops.per_input, reads=("axis",))
def cumulative(call: Call) -> Value:
    shape, axis = at_least_rank(call, 0, 1), scalar(call, 1)
    if shape is not None and isinstance(axis, int):
        axis_of(axis, len(shape))
    return Value(shape)


@rule("Unique", family="Reduction", flops=flops.per_input)
def unique(call: Call) -> list[Value]:
    shape = operand(call, 0).shape
    if shape is not None and "axis" in call.attrs:
        axis_of(call.attrs["axis"], len(shape))
    return infer_with_onnx(call)


@rule("TopK", family="Reduction", flops=flops.per_input, reads=("K",))
def top_k(call: Call) -> list[Value]:
    shape, k = operand(call, 0).shape, call.attrs["k"] if "k" in call.attrs else scalar(call, 1)
    if isinstance(k, int) and k < 0:
        raise InvalidError(f"k must not be negative, but is {k}")
    if shape is None:
        return []
    axis = axis_of(call.attrs["axis"], len(shape))
    if isinstance(k, int) and isinstance(size := shape[axis], int) and k > size:
        raise ShapeError(f"k is {k}, but axis {axis} of input {described(call, 0)} has only {size} elements")
    return [Value(with_size(shape, axis, k))] * 2


rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", family="Reduction", flops=flops.per_input)(infer_with_onnx)
rule("TfIdfVectorizer", family="Reduction", flops=flops.per_input)(infer_with_onnx)
