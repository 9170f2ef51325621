"""Tables as plain values, and their way into a net's extras and out again.

A node's extra is its `Op` without what the node itself holds. The net's is its `Net` with only the inputs' and the
constants' ops, and without their values. Both are FlatBuffers, so the verifier guards them too.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat.damage import path_text
from opscope_engine.flat.schema import Scalar, TableType
from opscope_engine.formats.metadata import KEY
from opscope_engine.graph.net import DEFAULT_OPSET
from opscope_engine.ops.mnn.parameters import FieldPath, parameter_tables, schema

Fields: TypeAlias = dict[str, Any]

DOMAIN = EXTRA = "mnn"
USUAL_OPSETS = {"": DEFAULT_OPSET, DOMAIN: 1}
LAYOUTS = "mnn.layouts"
"""A further extra: the layout that each tensor had in the file, as JSON."""
UNKNOWN = "mnn.unknown"
"""And another: the place of something from a newer schema, which a save would lose."""

SUBGRAPH_KEY = f"{KEY}/"
"""Before a subgraph's name, the key of our metadata on it."""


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


def take_texts(net: Fields) -> dict[str, str]:
    """The entries of a net's `extraInfo` that are text. Others stay, as does a buffer that holds something else."""
    info, kind = net.get("extraInfo", {}), parameter_tables()["Extra"]
    try:
        extra = opened(kind, info["buffer"].tobytes())
    except (KeyError, FormatError):
        return {}
    entries = extra.get("attr", [])
    extra["attr"] = [entry for entry in entries if not {"key", "s"} <= entry.keys()]
    info["buffer"] = packed(kind, extra) if any(extra.values()) else None
    return {entry["key"]: entry["s"] for entry in entries if {"key", "s"} <= entry.keys()}


def put_texts(net: Fields, texts: Mapping[str, str]) -> None:
    if texts:
        info, kind = net.setdefault("extraInfo", {}), parameter_tables()["Extra"]
        extra = opened(kind, info["buffer"].tobytes() if "buffer" in info else None)
        entries = [*extra.get("attr", []), *({"key": key, "s": text} for key, text in texts.items())]
        info["buffer"] = packed(kind, {**extra, "attr": entries})


def table_at(fields: Fields, path: FieldPath) -> Fields | None:
    """The table that holds the field at the end of `path`, if it is there."""
    return fields if len(path) == 1 else fields.get(path[0])


def take(fields: Fields, path: FieldPath) -> Any:
    return (table_at(fields, path) or {}).pop(path[-1], None)


def put(fields: Fields, path: FieldPath, value: Any) -> None:
    (fields if len(path) == 1 else fields.setdefault(path[0], {}))[path[-1]] = value
