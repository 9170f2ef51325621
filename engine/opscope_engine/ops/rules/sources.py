"""Ops that make a tensor from attributes or a few scalars."""

import math
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.protos import dtype_of
from opscope_engine.ops.rules.folding import folded, is_small
from opscope_engine.ops.rules.operands import numbers, operand, positive, ranked, scalar, sizes_in
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Dim, DType

_CONSTANT_DTYPES = {"float": np.float32, "int": np.int64, "string": object}


def _dtype(call: Call) -> DType | None:
    return dtype_of(call.attrs["dtype"]) if "dtype" in call.attrs else operand(call, 0).dtype


@rule("Constant", family="Source")
def constant(call: Call) -> Value:
    if len(call.attrs) != 1:
        raise InvalidError(f"it needs exactly one value attribute, but has {len(call.attrs)}")
    ((name, data),) = call.attrs.items()
    if name != "value":
        data = np.array(data, _CONSTANT_DTYPES[name.removeprefix("value_").removesuffix("s")])
    return Value(data.shape, data.dtype, data)


@rule("ConstantOfShape", family="Source", reads=("input",))
def constant_of_shape(call: Call) -> Value:
    fill = call.attrs.get("value", np.zeros(1, np.float32))
    if fill.size != 1:
        raise ShapeError(f"value must have one element, not {fill.size}")
    shape = sizes_in(call, 0)
    return folded(shape, fill.dtype, np.full(numbers(shape) or (), fill.reshape(())) if is_small(shape) else None)


@rule("Range", family="Source", reads=("start", "limit", "delta"))
def range_of(call: Call) -> Value:
    bounds: list[Any] = [scalar(call, position) for position in range(3)]
    start, limit, delta = bounds
    if delta == 0:
        raise InvalidError("delta must not be 0")
    if any(isinstance(bound, float) and not math.isfinite(bound) for bound in bounds):
        raise InvalidError(f"start, limit and delta must be finite, not {bounds}")
    if all(isinstance(bound, float) for bound in bounds):
        return Value((max(math.ceil((limit - start) / delta), 0),))
    if any(isinstance(bound, float) and not bound.is_integer() for bound in bounds):
        return Value((None,))
    start, limit, delta = (int(bound) if isinstance(bound, float) else bound for bound in bounds)
    if not isinstance(delta, int):
        return Value((None,))
    span = dims.subtract(limit, start) if delta > 0 else dims.subtract(start, limit)
    count: Dim = dims.ceil_divide(span, abs(delta))
    if not isinstance(count, int):
        return Value((count if start == 0 else dims.maximum(count, 0),))
    shape = (max(count, 0),)
    data = [dims.add(start, index * delta) for index in range(count)] if is_small(shape) else None
    return folded(shape, operand(call, 0).dtype, data)


@rule("EyeLike", family="Source")
def eye_like(call: Call) -> Value:
    return Value(ranked(call, 0, 2, "[rows, columns]"), _dtype(call))


@rule("RandomNormal", "RandomUniform", family="Source", random=True)
def random_of_shape(call: Call) -> Value:
    return Value(call.attrs["shape"], _dtype(call))


@rule("RandomNormalLike", "RandomUniformLike", "Bernoulli", family="Source", random=True)
def random_like(call: Call) -> Value:
    return Value(operand(call, 0).shape, _dtype(call))


@rule("Multinomial", family="Source", random=True)
def multinomial(call: Call) -> Value:
    return Value((ranked(call, 0, 2, "[batch, classes]")[0], positive(call, "sample_size")), _dtype(call))


@rule("BlackmanWindow", "HammingWindow", "HannWindow", family="Source", reads=("size",))
def signal_window(call: Call) -> Value:
    return Value((scalar(call, 0),), dtype_of(call.attrs["output_datatype"]))


@rule("MelWeightMatrix", family="Source", reads=("num_mel_bins", "dft_length"))
def mel_weight_matrix(call: Call) -> Value:
    bins, length, *_ = (scalar(call, position) for position in range(5))
    return Value((dims.add(dims.floor_divide(length, 2), 1), bins), dtype_of(call.attrs["output_datatype"]))
