"""Which fields of an op's parameter table are a node's attributes, and which its weights. The schema says the rest."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from opscope_engine import flat
from opscope_engine.flat.schema import Field, Scalar, String, TableType, Union, Vector
from opscope_engine.tensors import DType

FieldPath: TypeAlias = tuple[str, ...]

INT8_CONVOLUTIONS = ("ConvInt8", "DepthwiseConvInt8")

DTYPES: dict[str, DType] = {
    "DT_FLOAT": np.dtype(np.float32),
    "DT_INT32": np.dtype(np.int32),
    "DT_UINT8": np.dtype(np.uint8),
    "DT_INT8": np.dtype(np.int8),
}
"""What MNN computes with."""

_HELD_AS = {
    **dict.fromkeys(("DT_DOUBLE", "DT_HALF", "DT_BFLOAT16"), "DT_FLOAT"),
    **dict.fromkeys(("DT_INT64", "DT_BOOL", "DT_QINT32"), "DT_INT32"),
    "DT_QUINT8": "DT_UINT8",
    "DT_QINT8": "DT_INT8",
}

_WEIGHTS = {
    "Convolution2D": "weight bias",
    "Convolution3D": "weight bias",
    "InnerProduct": "weight bias",
    "PRelu": "slope",
    "Scale": "scaleData biasData",
    "Normalize": "scale",
    "LayerNorm": "gamma beta",
    "GroupNorm": "gamma beta",
    "BatchNorm": "slopeData meanData varData biasData",
    "QuantizedFloatParam": "tensorScale",
}
_INT8_WEIGHTS = "symmetricQuan.weight symmetricQuan.bias symmetricQuan.scale"
_INT8_SETTINGS = {
    "symmetricQuan": ("zeroPoint", "outputZeroPoint", "clampMin", "clampMax", "outputDataType"),
    "quanParameter": ("scaleIn", "scaleOut"),
}
_STORAGE = ("external", "tableInt8", "info")


def schema() -> flat.Schema:
    return flat.bundled_schema("mnn")


@cache
def parameter_tables() -> dict[str, TableType]:
    """The members of an op's union, by name."""
    union = op_table().fields["main"].type
    assert isinstance(union, Union)
    return {kind.name.rpartition(".")[2]: kind for kind in union.members.values() if isinstance(kind, TableType)}


def op_table() -> TableType:
    ops = schema().root.fields["oplists"].type
    assert isinstance(ops, Vector)
    assert isinstance(ops.element, TableType)
    return ops.element


def dtype_named(name: Any) -> DType | None:
    """The dtype in which MNN holds a tensor of this `DataType`."""
    return DTYPES.get(_HELD_AS.get(name, name))


def weight_fields(op: str, table: str) -> tuple[FieldPath, ...]:
    """In the order in which the weights follow the node's other inputs."""
    is_int8 = op in INT8_CONVOLUTIONS and table == "Convolution2D"
    return tuple(tuple(path.split(".")) for path in (_INT8_WEIGHTS if is_int8 else _WEIGHTS.get(table, "")).split())


@cache
def attribute_fields(op: str, table: str) -> Mapping[str, tuple[FieldPath, Field]]:
    """By attribute name. A convolution's `common` table counts as part of its own."""
    if table not in parameter_tables():
        return {}
    fields = parameter_tables()[table].fields
    found: dict[FieldPath, Field] = {(name,): field for name, field in fields.items()}
    for name, field in fields.items():
        if isinstance(field.type, TableType):
            chosen = _INT8_SETTINGS.get(name, ()) if op in INT8_CONVOLUTIONS else ()
            inner = field.type.fields
            found |= {(name, key): inner[key] for key in inner if name == "common" or key in chosen}
    weights = weight_fields(op, table)
    return {
        path[-1]: (path, field)
        for path, field in found.items()
        if _is_plain(field) and path not in weights and path[-1] not in _STORAGE and not _holds_weights(table, field)
    }


def _holds_weights(table: str, field: Field) -> bool:
    return isinstance(field.type, Vector) and field.name in ("weight", "bias") and table != "MatMul"


def _is_plain(field: Field) -> bool:
    kind = field.type
    if isinstance(kind, Vector):
        return isinstance(kind.element, Scalar) and not kind.element.enum
    return isinstance(kind, Scalar | String)
