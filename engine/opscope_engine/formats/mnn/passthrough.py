"""Tables as plain values, and their way into a net's extras and out again.

A node's extra is its `Op` without what the node itself holds. The net's is its `Net` with only the inputs' and the
constants' ops, and without their values. Both are FlatBuffers, so the verifier guards them too.
"""

from dataclasses import replace
from typing import Any, TypeAlias

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat.damage import path_text
from opscope_engine.flat.schema import Scalar, TableType
from opscope_engine.ops.mnn.parameters import FieldPath, schema

Fields: TypeAlias = dict[str, Any]

DOMAIN = EXTRA = "mnn"
LAYOUTS = "mnn.layouts"
"""A further extra: the layout that each tensor had in the file, as JSON."""
UNKNOWN = "mnn.unknown"
"""And another: the place of something from a newer schema, which a save would lose."""


def unpacked(value: Any, unknown: list[str]) -> Any:
    """Vectors of numbers stay arrays, and enums become names. `unknown` gets the places that the schema lacks."""
    if isinstance(value, list):
        return [unpacked(item, unknown) for item in value]
    if not isinstance(value, flat.Table):
        return value
    unknown += [path_text((*value.keys, f"field {number}")) for number in value.unknown_fields()]
    fields = {}
    for name, field in value.type.fields.items():
        if value.position(name) is None:
            continue
        if isinstance(field.type, Scalar):
            fields[name] = value.enum_name(name) or value[name]
        elif (inner := value[name]) is not None:
            fields[name] = unpacked(inner, unknown)
    if not isinstance(fields.get("main_type", "NONE"), str):
        unknown.append(path_text((*value.keys, f"parameter table {fields.pop('main_type')}")))
    return fields


def packed(kind: TableType, fields: Fields) -> bytes:
    return bytes(flat.build(replace(schema(), root=kind), fields))


def opened(kind: TableType, data: bytes | None) -> Fields:
    if data is None:
        return {}
    try:
        return unpacked(flat.view(data, replace(schema(), root=kind)), [])
    except FormatError as error:
        raise FormatError(f"what was kept of its MNN file is damaged: {error}") from None


def table_at(fields: Fields, path: FieldPath) -> Fields | None:
    """The table that holds the field at the end of `path`, if it is there."""
    return fields if len(path) == 1 else fields.get(path[0])


def take(fields: Fields, path: FieldPath) -> Any:
    return (table_at(fields, path) or {}).pop(path[-1], None)


def put(fields: Fields, path: FieldPath, value: Any) -> None:
    (fields if len(path) == 1 else fields.setdefault(path[0], {}))[path[-1]] = value
