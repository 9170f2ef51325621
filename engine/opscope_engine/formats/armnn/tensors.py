"""TensorInfo and ConstTensor tables, in both directions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.tensors import Array, DType, Quantization, Shape, TensorInfo, frozen_copy, shape_text

DTYPES: dict[str, DType] = {
    name: np.dtype(dtype)
    for name, dtype in {
        "Float16": "float16",
        "Float32": "float32",
        "Signed32": "int32",
        "Signed64": "int64",
        "Boolean": "bool",
        "QAsymmU8": "uint8",
        "QAsymmS8": "int8",
        "QSymmS16": "int16",
        "QSymmS8": "int8",
        "QuantisedAsymm8": "uint8",
        "QuantisedSymm16": "int16",
    }.items()
}
"""The first name of a dtype is the usual one."""

MOST_DIMENSIONS = 6
_MEMBERS = {1: "ByteData", 2: "ShortData", 4: "IntData", 8: "LongData"}


def read_info(table: flat.Table) -> TensorInfo:
    type_name = table.enum_name("dataType")
    if type_name is None:
        raise table.refusal("dataType", f"{table['dataType']} is not the number of a data type")
    shape = _read_shape(table)
    return TensorInfo(shape, DTYPES[type_name], _read_quantization(table, shape))


def _read_shape(table: flat.Table) -> Shape | None:
    match table.enum_name("dimensionality"):
        case "NotSpecified":
            return None
        case "Scalar":
            return ()
    sizes, specified = table.listed("dimensions"), table.listed("dimensionSpecificity")
    if len(sizes) > MOST_DIMENSIONS or len(specified) not in (0, len(sizes)):
        raise table.refusal(
            "dimensions", f"{len(sizes)} sizes are too many, or not as many as dimensionSpecificity has"
        )
    return tuple(size if not specified or specified[axis] else None for axis, size in enumerate(sizes))


def _read_quantization(table: flat.Table, shape: Shape | None) -> Quantization | None:
    if scales := table.listed("quantizationScales"):
        # A bias may name the axis of its weights.
        return Quantization(scales, 0, 0 if shape and len(shape) == 1 else table["quantizationDim"])
    scale, offset = table["quantizationScale"], table["quantizationOffset"]
    return Quantization(scale, offset) if scale or offset else None


def as_stored(scales: tuple[float, ...]) -> tuple[float, ...]:
    with np.errstate(over="ignore"):
        return tuple(np.array(scales, np.float32).tolist())


def read_array(tensor: flat.Table, info: TensorInfo) -> Array:
    """The values of a ConstTensor, in the shape and dtype of `info`."""
    holder = tensor["data"]
    values = None if holder is None else holder["data"]
    if values is None or info.dtype is None or values.itemsize != info.dtype.itemsize:
        raise tensor.refusal("data", f"it holds no values of the size that {info} needs")
    sizes = [size for size in info.shape or () if isinstance(size, int)]
    if info.shape is None or len(sizes) != len(info.shape) or math.prod(sizes) != len(values) or not len(values):
        raise tensor.refusal("data", f"its {len(values):,} values do not fill the shape {shape_text(info.shape)}")
    return frozen_copy(
        (values != 0 if info.dtype.kind == "b" else values.view(info.dtype.newbyteorder("<"))).reshape(sizes)
    )


def usual_type(info: TensorInfo) -> str | None:
    if info.dtype == np.int8 and info.quantization and info.quantization.axis is not None:
        return "QSymmS8"
    return next((name for name, dtype in DTYPES.items() if info.dtype is not None and dtype == info.dtype), None)


def info_table(name: str, info: TensorInfo, type_name: str | None) -> dict[str, Any]:
    """`type_name` is the one that the tensor had in its file. It stays if it still fits."""
    if type_name is None or info.dtype is None or DTYPES.get(type_name) != info.dtype:
        type_name = usual_type(info)
    if type_name is None:
        raise FormatError(
            f"tensor {name!r} is {info}, but Arm NN has only {', '.join(sorted({*map(str, DTYPES.values())}))}"
        )
    return {"dataType": type_name, **_shape_fields(name, info.shape), **_quantization_fields(name, info)}


def _shape_fields(name: str, shape: Shape | None) -> dict[str, Any]:
    if not shape:
        return {"dimensions": [1] * (shape == ()), "dimensionality": "NotSpecified" if shape is None else "Scalar"}
    if len(shape) > MOST_DIMENSIONS or 0 in shape or any(isinstance(size, str) for size in shape):
        raise FormatError(
            f"tensor {name!r} is {shape_text(shape)}, but Arm NN holds no named or empty sizes, and at most "
            f"{MOST_DIMENSIONS} dimensions. net.set_tensor(shape=) fixes an input's sizes."
        )
    return {"dimensions": [size or 0 for size in shape], "dimensionSpecificity": [size is not None for size in shape]}


def _quantization_fields(name: str, info: TensorInfo) -> dict[str, Any]:
    pairs = info.quantization
    if pairs is None:
        return {"quantizationScale": 0.0}
    if pairs.axis is None:
        return {"quantizationScale": pairs.scale[0], "quantizationOffset": pairs.zero_point[0]}
    if any(pairs.zero_point):
        raise FormatError(f"tensor {name!r} has a scale for each channel, and Arm NN then holds no zero points")
    axis = pairs.axis + len(info.shape or ()) * (pairs.axis < 0)
    return {"quantizationScale": pairs.scale[0], "quantizationScales": pairs.scale, "quantizationDim": axis}


def tensor_table(array: Array, info: dict[str, Any]) -> dict[str, Any]:
    values = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(f"<i{array.itemsize}")
    return {"info": {**info, "isConstant": True}, "data_type": _MEMBERS[array.itemsize], "data": {"data": values}}


def from_old_depthwise(weights: Array, info: TensorInfo) -> tuple[Array, TensorInfo]:
    """From [M, I, H, W] to [1, H, W, I × M], which is how a net always has them."""
    moved = weights.transpose(2, 3, 1, 0).reshape(1, *weights.shape[2:], -1)
    return frozen_copy(moved), _rearranged(info, moved, 3)


def to_old_depthwise(weights: Array, info: TensorInfo, channels: int) -> tuple[Array, TensorInfo]:
    moved = weights.reshape(*weights.shape[1:3], channels, -1).transpose(3, 2, 0, 1)
    return moved, _rearranged(info, moved, 0)


def _rearranged(info: TensorInfo, weights: Array, axis: int) -> TensorInfo:
    """Either way there is a scale for each output channel, though the old layout names axis 0 for them."""
    pairs = info.quantization
    if pairs and pairs.axis is not None:
        pairs = Quantization(pairs.scale, pairs.zero_point, axis)
    return replace(info, shape=weights.shape, quantization=pairs)
