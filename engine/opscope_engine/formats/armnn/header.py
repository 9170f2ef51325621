"""The schema, and how a file without an identifier is known."""

import functools
import struct
from dataclasses import replace

from opscope_engine import flat
from opscope_engine.flat.schema import FIRST_SLOT, U16, TableType, Union, Vector

_NEAR_THE_START = 4096
_BARE_ROOT = struct.Struct("<IiIII")
_LISTS, _FREE = range(3), range(4, 12)
"""The root's layers, input ids and output ids, and the fields that it never has."""


@functools.cache
def schema() -> flat.Schema:
    """Every layer begins with its base. So one of a newer kind, whose tag the schema lacks, can still be wired up."""
    bundled = flat.bundled_schema("armnn")
    fields = bundled.tables["armnn.AnyLayer"].fields
    known = fields["layer"].type
    assert isinstance(known, Union)
    union = Union({**dict.fromkeys(range(1, 256), bundled.tables["armnn.PlainLayer"]), **known.members})
    entry = TableType("AnyLayer", {**fields, "layer": replace(fields["layer"], type=union)})
    layers = replace(bundled.root.fields["layers"], type=Vector(entry))
    return replace(bundled, root=replace(bundled.root, fields={**bundled.root.fields, "layers": layers}))


def stored_fields(data: flat.Buffer, table: int) -> set[int]:
    """The numbers of the fields that a verified table has, whether or not the schema knows them."""
    vtable = table - int.from_bytes(data[table : table + 4], "little", signed=True)
    slots = range(vtable + FIRST_SLOT, vtable + U16.packer.unpack_from(data, vtable)[0], 2)
    return {number for number, at in enumerate(slots) if U16.packer.unpack_from(data, at)[0]}


def recognises(data: flat.Buffer) -> bool:
    """By the fields of the root table alone, so that the rest may be damaged."""
    if data[4:8] == b"ARMN":
        return True
    if int.from_bytes(data[:4], "little") > _NEAR_THE_START:
        return False
    try:
        fields = stored_fields(data, flat.verify(data, flat.Schema(TableType("root"))))
    except flat.DamageError:
        return _lacks_only_its_vtable(data)
    return fields.issuperset(_LISTS) and fields.isdisjoint(_FREE)


def _lacks_only_its_vtable(data: flat.Buffer) -> bool:
    """The root may share a layer's vtable, which a truncated file has lost. Its list of layers follows it at once."""
    if len(data) < _BARE_ROOT.size:
        return False
    root, to_vtable, layers, inputs, outputs = _BARE_ROOT.unpack_from(data)
    are_lists = layers in (12, 16) and layers < inputs < outputs and inputs % 4 == outputs % 4 == 0
    return root == 4 and root - to_vtable + FIRST_SLOT > len(data) and are_lists
