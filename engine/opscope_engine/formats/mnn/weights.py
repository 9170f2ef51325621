"""Weights that lie inside an op's parameters. In a net they are constants, which follow the node's first input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.mnn.packing import unpack_weights
from opscope_engine.formats.mnn.passthrough import Fields, put, take
from opscope_engine.ops.mnn.parameters import INT8_CONVOLUTIONS, FieldPath, weight_fields
from opscope_engine.tensors import Array, frozen_copy

_DTYPES: dict[FieldPath, Any] = {("symmetricQuan", "weight"): np.int8, ("symmetricQuan", "bias"): np.int32}


def is_packed(table: str, main: Fields) -> bool:
    return table == "Convolution2D" and "quanParameter" in main


def _paths(op: str, table: str, main: Fields) -> tuple[FieldPath, ...]:
    """An int8 convolution with packed weights has the real weight and bias of a plain one."""
    return weight_fields("" if is_packed(table, main) else op, table)


def take_weights(op: str, table: str, main: Fields, attrs: Mapping[str, Any]) -> list[tuple[str, Array | None]]:
    """Each weight with its field's name. Packed ones also stay in `main`, so that they can be saved as they were."""
    real = unpack_weights(main) if is_packed(table, main) else None
    found = []
    for path in _paths(op, table, main):
        array = take(main, path)
        if table == "Convolution2D" and path[-1] == "weight":
            array = array if real is None else real
            array = None if array is None else array.reshape(_filter_shape(op, attrs, array.size))
        found.append((path[-1], None if array is None or not array.size else frozen_copy(array)))
    return found


def _filter_shape(op: str, attrs: Mapping[str, Any], size: int) -> tuple[int, ...]:
    """A weight that fits no filter stays flat, and so marks its node."""
    filters, kernel = attrs.get("outputCount", 0), (attrs.get("kernelY", 1), attrs.get("kernelX", 1))
    group = attrs.get("group", 1)
    if min(filters, group, *kernel) < 1 or size % (filters * kernel[0] * kernel[1]):
        return (size,)
    depth = size // (filters * kernel[0] * kernel[1])
    if op != "Deconvolution":
        return filters, depth, *kernel
    return (size,) if filters % group else (depth * group, filters // group, *kernel)


def misfit(op: str, table: str, main: Fields, attrs: Mapping[str, Any], arrays: Sequence[Array | None]) -> str | None:
    """Why the op cannot hold these weights itself, if it cannot."""
    paths = _paths(op, table, main)
    if len(arrays) > len(paths):
        return f"it has {len(arrays)} weights, but MNN has room for {len(paths)}"
    for path, array in zip(paths, arrays, strict=False):
        if array is None:
            continue
        is_filter = table == "Convolution2D" and path[-1] == "weight"
        shape = _filter_shape(op, attrs, array.size) if is_filter else (array.size,)
        dtype = np.dtype(_DTYPES.get(path, np.float32))
        if (array.shape, array.dtype) != (shape, dtype) or not array.size:
            return f"its {path[-1]} is {array.dtype} {list(array.shape)}, which its attributes and MNN do not allow"
    return None


def put_weights(op: str, table: str, main: Fields, arrays: Sequence[Array | None]) -> None:
    """A packed weight that has been edited is saved as float32: packing it again would change it."""
    named = dict(zip(_paths(op, table, main), arrays, strict=False))
    weight = named.get(("weight",))
    if is_packed(table, main):
        if weight is not None and weight.tobytes() == unpack_weights(main).tobytes():
            del named["weight",]
        elif op in INT8_CONVOLUTIONS:
            raise FormatError("its packed weight was edited, and an int8 convolution cannot hold float32 instead")
        else:
            for field in ("quanParameter", "symmetricQuan", "sparseParameter"):
                main.pop(field, None)
    if table == "Convolution2D" and weight is not None and named.get(("bias",)) is None:
        named["bias",] = np.zeros(max(min(main.get("common", {}).get("outputCount", 0), weight.size), 0), np.float32)
    for path, array in named.items():
        if array is not None:
            put(main, path, np.ravel(array))
