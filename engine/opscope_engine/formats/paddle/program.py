"""The topology's ops as plain values, between its FlatBuffer and a net's nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opscope_engine import flat

KERNEL = "__@kernel_type_attr@__"
"""The attribute that picks an op's kernel: `op/alias/target/precision/layout`."""
NODE_NAME, DEFAULTED, METADATA = "opscope.name", "opscope.defaulted", "opscope.net"
"""Ours, which the runtime ignores: a node's name, the attributes that only the runtime wants, and the net's JSON."""

_FIELDS = {
    "INT": "i",
    "FLOAT": "f",
    "STRING": "s",
    "INTS": "ints",
    "FLOATS": "floats",
    "STRINGS": "strings",
    "BOOLEAN": "b",
    "BOOLEANS": "bools",
    "BLOCK": "block_idx",
    "LONG": "l",
    "BLOCKS": "blocks_idx",
    "LONGS": "longs",
    "FLOAT64S": "float64s",
    "FLOAT64": "float64",
    # `opt` keeps no value for an attribute that names variables.
    "VAR": "s",
    "VARS": "strings",
}
BLOCK_TYPES = ("BLOCK", "BLOCKS")


class Attr(NamedTuple):
    type: str
    value: Any
    """A number, a string, or a tuple of those. Flags are 0 or 1."""


@dataclass(frozen=True)
class Op:
    type: str
    inputs: Mapping[str, list[str]]
    outputs: Mapping[str, list[str]]
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    is_target: bool = False

    def value(self, name: str, attr_type: str, default: Any = None) -> Any:
        attr = self.attrs.get(name)
        return attr.value if attr and attr.type == attr_type else default


def is_attr(kind: Any, value: Any) -> bool:
    """Whether a type and a value, as JSON gives them, make an attribute."""
    if not (isinstance(kind, str) and kind in _FIELDS and isinstance(value, list) == kind.endswith("S")):
        return False
    wanted = str if _FIELDS[kind].startswith("s") else int | float if kind.startswith("FLOAT") else int
    return all(isinstance(item, wanted) for item in (value if isinstance(value, list) else [value]))


def op_of(table: flat.Table) -> Op:
    inputs, outputs = (
        _by_name(table, side, "parameter", lambda slot: slot.listed("arguments")) for side in ("inputs", "outputs")
    )
    return Op(table["type"], inputs, outputs, _by_name(table, "attrs", "name", _attr_of), bool(table["is_target"]))


def _by_name(table: flat.Table, listing: str, key: str, read: Any) -> dict[str, Any]:
    found = {}
    for entry in table.listed(listing):
        if (name := entry[key]) in found:
            raise entry.refusal(key, f"the op lists {name!r} twice")
        found[name] = read(entry)
    return dict(sorted(found.items()))


def _attr_of(table: flat.Table) -> Attr:
    attr_type = table.enum_name("type")
    if attr_type is None:
        raise table.refusal("type", f"{table['type']} is not the number of an attribute's type")
    name = _FIELDS[attr_type]
    if attr_type.endswith("S"):
        values = table.listed(name)
        return Attr(attr_type, tuple(map(int, map(bool, values)) if attr_type == "BOOLEANS" else values))
    value = table[name]
    if attr_type == "BOOLEAN":
        return Attr(attr_type, int(bool(value)))
    return Attr(attr_type, float(value) if attr_type.startswith("FLOAT") else "" if value is None else value)


def op_fields(op: Op) -> dict[str, Any]:
    """An OpDesc, for `flat.build`. The runtime bisects each list, by the bytes of the names."""

    def slots(bound: Mapping[str, list[str]]) -> list[dict[str, Any]]:
        return [{"parameter": name, "arguments": bound[name]} for name in sorted(bound)]

    attrs = [
        {"name": name, "type": attr.type, _FIELDS[attr.type]: attr.value} for name, attr in sorted(op.attrs.items())
    ]
    fields = {"type": op.type, "inputs": slots(op.inputs), "outputs": slots(op.outputs), "attrs": attrs}
    return fields | {"is_target": op.is_target or None}
