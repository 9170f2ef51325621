"""ONNX's messages for a tensor's values and for its type."""

import math
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from opscope_engine.containers import OPTIONAL, SEQUENCE, container_of, element_of, is_container
from opscope_engine.errors import FormatError, OpscopeError
from opscope_engine.formats.onnx.external import WeightFile, read_external
from opscope_engine.formats.onnx.inline import InlineWeights
from opscope_engine.formats.onnx.wire import text
from opscope_engine.memory import check_fits
from opscope_engine.ops.protos import dtype_of
from opscope_engine.tensors import Array, Dim, DType, Shape, TensorInfo, shape_text

_VALUE_FIELDS = (
    *("dims", "data_type", "raw_data", "external_data", "data_location"),
    *("float_data", "int32_data", "string_data", "int64_data", "double_data", "uint64_data"),
)
_EXTERNAL_FROM = 1024
"""Smaller tensors stay in the model: shape inference elsewhere needs to see shapes and axes."""


def take_array(tensor: TensorProto, model: Path | None) -> Array:
    """The tensor's values, read-only. The message is left without them."""
    shape = tuple(tensor.dims)
    try:
        dtype = dtype_of(tensor.data_type)
        if min(shape, default=0) < 0:
            raise FormatError("a size is negative")
        if tensor.data_location != TensorProto.EXTERNAL:
            array = numpy_helper.to_array(tensor)
        else:
            data = read_external(tensor, model, math.prod(shape) * dtype.itemsize)
            if dtype.kind in "biufc" and dtype.isbuiltin == 1:
                array = np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape).astype(dtype, copy=False)
            else:
                array = numpy_helper.to_array(TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data))
    except OpscopeError as error:
        raise FormatError(f"tensor {tensor.name!r} {shape_text(shape)}: {error}") from None
    except (ValueError, TypeError, IndexError, OverflowError, MemoryError) as error:
        raise FormatError(f"tensor {tensor.name!r} does not hold the values of {shape_text(shape)}: {error}") from None
    for field in _VALUE_FIELDS:
        tensor.ClearField(field)
    array.setflags(write=False)
    return array


def take_sparse_array(sparse: SparseTensorProto, model: Path | None) -> Array:
    name, shape = sparse.values.name, tuple(sparse.dims)
    values, indices = take_array(sparse.values, model), take_array(sparse.indices, model)
    try:
        check_fits(name, shape, values.dtype)
        dense = np.zeros(shape, values.dtype)
        dense.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    except (OpscopeError, ValueError, TypeError, IndexError, MemoryError) as error:
        raise FormatError(f"sparse tensor {name!r} {shape_text(shape)} cannot be filled: {error}") from None
    dense.setflags(write=False)
    return dense


def put_array(tensor: TensorProto, array: Array, weights: WeightFile | InlineWeights) -> None:
    if array.nbytes < _EXTERNAL_FROM or array.dtype.kind == "O":
        tensor.MergeFrom(numpy_helper.from_array(array))
        return
    tensor.dims.extend(array.shape)
    tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    if array.dtype.isbuiltin == 1:
        weights.add(tensor, np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8))
    else:
        # Types of under a byte are packed.
        weights.add(tensor, np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8))


def info_of(value: ValueInfoProto) -> TensorInfo:
    return _info(value.type)


def _info(proto: TypeProto) -> TensorInfo:
    """Nothing is known of a map, or of containers within a sequence."""
    if proto.HasField("optional_type"):
        held = _info(inner := proto.optional_type.elem_type)
        if held.dtype is None or inner.HasField("optional_type"):
            return TensorInfo()
        return TensorInfo(held.shape, container_of(OPTIONAL, held.dtype))
    if proto.HasField("sequence_type"):
        held = _info(proto.sequence_type.elem_type)
        if held.dtype is None or is_container(held.dtype):
            return TensorInfo()
        return TensorInfo((None, *(held.shape or ())), container_of(SEQUENCE, held.dtype))
    kind = proto.tensor_type
    dtype = dtype_of(kind.elem_type) if kind.elem_type in helper.get_all_tensor_dtypes() else None
    if not kind.HasField("shape"):
        return TensorInfo(None, dtype)
    shape: list[Dim] = []
    for dim in kind.shape.dim:
        # Exporters also write -1 or "?" for a size that is open.
        if dim.HasField("dim_value"):
            shape.append(dim.dim_value if dim.dim_value >= 0 else None)
        else:
            shape.append(None if dim.dim_param in ("", "?", "None", "-1") else text(dim.dim_param))
    return TensorInfo(tuple(shape), dtype)


def value_info(name: str, info: TensorInfo) -> ValueInfoProto:
    if info.shape is None and info.dtype is None:
        return ValueInfoProto(name=name)
    return ValueInfoProto(name=name, type=_type(info.shape, info.dtype))


def _type(shape: Shape | None, dtype: DType | None) -> TypeProto:
    if (element := element_of(OPTIONAL, dtype)) is not None:
        return helper.make_optional_type_proto(_type(shape, element))
    if (element := element_of(SEQUENCE, dtype)) is not None:
        return helper.make_sequence_type_proto(_type((shape or ())[1:] or None, element))
    return helper.make_tensor_type_proto(0 if dtype is None else helper.np_dtype_to_tensor_dtype(dtype), shape)
