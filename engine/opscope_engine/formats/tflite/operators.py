"""An operator's code and options, given as plain values, to a node's op and attributes, and back."""

import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.flat.flexbuffers import map_bytes, read_map
from opscope_engine.flat.schema import Field, Scalar
from opscope_engine.formats.tflite.tensors import Fields
from opscope_engine.graph.structure import Node
from opscope_engine.ops.tflite import OPS
from opscope_engine.ops.tflite.options import OPTION_UNIONS, RETIRED_OPTIONS, enum_of, options_of, table_type

_CUSTOM, _LARGEST_OLD_CODE = 32, 127
_NUMBERED = re.compile(r"BUILTIN_(-?\d{1,10})")
_CUSTOM_PREFIX = "CUSTOM:"
"""Sets apart a custom op whose name is empty, or would pass for a builtin's."""
_RAW = "custom_options"
"""The one attribute of a custom op whose options are no map of numbers and text."""

_FIRST_VERSIONS = dict.fromkeys(
    ("BROADCAST_TO", "TransformLandmarks", "TransformTensorBilinear", "Landmarks2TransformMatrix"), 2
)

_WINDOW = ("padding", "stride_w", "stride_h")
_POOL = (*_WINDOW, "filter_width", "filter_height", "fused_activation_function")
_STRUCTS = {
    "Convolution2DTransposeBias": (_WINDOW, 0),
    **dict.fromkeys(("MaxPoolingWithArgmax2D", "MaxUnpooling2D"), (_POOL, 16)),
}
"""MediaPipe stores a C struct for these ops: these int32 fields, and then so many bytes that it fills in itself."""
_STRUCT_ENUMS = {
    "padding": {1: "SAME", 2: "VALID"},
    "fused_activation_function": dict(enumerate(("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"))),
}


def _builtin_code(op: str) -> int | None:
    if numbered := _NUMBERED.fullmatch(op):
        return int(numbered[1])
    return None if op == "CUSTOM" else enum_of("OperatorCode", "builtin_code").numbers.get(op)


def op_of(code: Fields) -> str:
    number = max(code.get("deprecated_builtin_code", 0), code.get("builtin_code", 0))
    if number != _CUSTOM:
        return enum_of("OperatorCode", "builtin_code").name_of(number) or f"BUILTIN_{number}"
    name = code.get("custom_code", "")
    is_plain = name and _builtin_code(name) is None and not name.startswith(_CUSTOM_PREFIX)
    return name if is_plain else _CUSTOM_PREFIX + name


def attrs_of(op: str, operator: Fields) -> dict[str, Any]:
    if _builtin_code(op) is None:
        return _custom_attrs(op, operator.get("custom_options") or b"")
    place = _stored_place(operator)
    if place is None or (op in OPS.declarations and place != options_of(op)):
        # LiteRT passes over options of another op's type, and so do we.
        return {}
    options = operator[place[0]]
    return {
        name: _value(field, options.get(name, field.default))
        for name, field in table_type(place[1]).fields.items()
        if name in options or (field.default is not None and name not in RETIRED_OPTIONS)
    }


def _stored_place(operator: Fields) -> tuple[str, str] | None:
    for union in OPTION_UNIONS:
        if operator.get(union) is not None:
            return union, enum_of("Operator", f"{union}_type").names[operator[f"{union}_type"]]
    return None


def _value(field: Field, stored: Any) -> Any:
    if isinstance(stored, list):
        return tuple(int(item) if isinstance(item, bool) else item for item in stored)
    if not isinstance(field.type, Scalar):
        return stored
    if field.type.enum:
        return field.type.enum.name_of(stored) or stored
    return float(stored) if field.type.dtype.kind == "f" else int(stored)


def _custom_attrs(op: str, raw: bytes) -> dict[str, Any]:
    if not raw:
        return {}
    if op in _STRUCTS and len(raw) >= 4 * len(names := _STRUCTS[op][0]):
        numbers = zip(names, struct.unpack_from(f"<{len(names)}i", raw), strict=True)
        return {name: _STRUCT_ENUMS.get(name, {}).get(number, number) for name, number in numbers}
    values = read_map(raw)
    if values is None or _RAW in values:
        return {_RAW: np.frombuffer(raw, np.uint8)}
    return OPS.declarations[op].coerce(values) if op in OPS.declarations else values


def operator_fields(op: str, attrs: Mapping[str, Any], old: Fields) -> dict[str, Any]:
    """An operator without its tensors. `old` is the one that the node came from, or empty."""
    number = _builtin_code(op)
    if not old or op_of(old["opcode_index"]) != op:
        old = {"opcode_index": _new_code(op, number)}
    elif same_attrs(attrs_of(op, old), attrs):
        return dict(old)
    declared = OPS.declarations[op].attributes if op in OPS.declarations else {}
    completed = {name: given.default for name, given in declared.items() if given.default is not None} | dict(attrs)
    if number is None:
        return {**old, "custom_options": _custom_options(op, completed)}
    place = (options_of(op) if op in OPS.declarations else _stored_place(old)) or options_of(op)
    fields = table_type(place[1]).fields if place else {}
    for name in attrs.keys() - fields.keys():
        raise FormatError(f"TFLite has no place for its attribute {name!r}")
    if place is None:
        return dict(old)
    union, table = place
    options = {name: _stored(name, fields[name], value) for name, value in completed.items()}
    return {**old, f"{union}_type": enum_of("Operator", f"{union}_type").numbers[table], union: options}


def same_attrs(a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
    def exact(value: Any) -> Any:
        return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)

    return a.keys() == b.keys() and all(exact(a[name]) == exact(b[name]) for name in a)


def _new_code(op: str, number: int | None) -> dict[str, Any]:
    if number is None:
        return {
            "deprecated_builtin_code": _CUSTOM,
            "custom_code": op.removeprefix(_CUSTOM_PREFIX),
            "version": _FIRST_VERSIONS.get(op, 1),
            "builtin_code": _CUSTOM,
        }
    return {
        "deprecated_builtin_code": min(number, _LARGEST_OLD_CODE),
        "version": _FIRST_VERSIONS.get(op, 1),
        "builtin_code": number,
    }


def _stored(name: str, field: Field, value: Any) -> Any:
    if isinstance(field.type, Scalar) and field.type.enum and isinstance(value, str):
        if value not in field.type.enum.numbers:
            raise FormatError(f"its {name} is {value!r}, but TFLite has only {', '.join(field.type.enum.numbers)}")
        return field.type.enum.numbers[value]
    if isinstance(field.type, Scalar) != isinstance(value, int | float) or isinstance(value, np.ndarray):
        raise FormatError(f"its attribute {name!r} cannot be {value!r:.60} in TFLite")
    return list(value) if isinstance(value, tuple) else value


def _custom_options(op: str, attrs: Mapping[str, Any]) -> bytes:
    raw = attrs.get(_RAW)
    if len(attrs) == 1 and isinstance(raw, np.ndarray) and raw.dtype == np.uint8:
        return raw.tobytes()
    try:
        if op in _STRUCTS and attrs.keys() == set(_STRUCTS[op][0]):
            names, spare = _STRUCTS[op]
            enums = {name: number for enum in _STRUCT_ENUMS.values() for number, name in enum.items()}
            return struct.pack(f"<{len(names)}i{spare}x", *(enums.get(attrs[name], attrs[name]) for name in names))
        options = map_bytes(attrs)
        if op not in _STRUCTS and same_attrs(read_map(options) or {}, attrs):
            return options
    except (KeyError, TypeError, ValueError, struct.error):
        pass
    raise FormatError(f"its custom options cannot hold the attributes {', '.join(attrs)}")


def node_keys(nodes: Sequence[Node]) -> list[str]:
    """For our metadata. A node's first output still finds it after another tool has added or removed nodes."""
    return [next(filter(None, node.outputs), f"#{position}") for position, node in enumerate(nodes)]
