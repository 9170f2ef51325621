"""A layer's attributes are the fields of its descriptor in the schema, flattened to numbers, names and lists."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from opscope_engine import flat
from opscope_engine.flat.schema import Field, Scalar, TableType, Union
from opscope_engine.ops.attributes import Attribute, attribute_of_field


@functools.cache
def layer_tables() -> Mapping[str, TableType]:
    """The table of each kind of layer, by the name of its op."""
    fields = flat.bundled_schema("armnn").tables["armnn.AnyLayer"].fields
    tags, union = fields["layer_type"].type, fields["layer"].type
    assert isinstance(tags, Scalar)
    assert isinstance(union, Union)
    names = tags.enum.names if tags.enum else {}
    return {names[tag]: member for tag, member in union.members.items() if isinstance(member, TableType)}


def descriptor_table(op: str) -> TableType | None:
    field = layer_tables()[op].fields.get("descriptor") if op in layer_tables() else None
    return field.type if field and isinstance(field.type, TableType) else None


def descriptor_fields(table: TableType | None) -> Iterator[Field]:
    """A nested table's fields stand in its place."""
    for field in table.fields.values() if table else ():
        if isinstance(field.type, TableType):
            yield from descriptor_fields(field.type)
        else:
            yield field


@functools.cache
def enum_names(op: str) -> Mapping[str, tuple[str, ...]]:
    """For each attribute that is an enum, the values that it can take."""
    return {
        field.name: tuple(field.type.enum.numbers)
        for field in descriptor_fields(descriptor_table(op))
        if isinstance(field.type, Scalar) and field.type.enum
    }


def attributes_of(op: str, defaults: Mapping[str, Any]) -> dict[str, Attribute]:
    """`defaults` replace the schema's where those are of no use, as a stride of 0 is. `None` is for no default."""
    attributes = {}
    for field in descriptor_fields(descriptor_table(op)):
        declared = attribute_of_field(field) if isinstance(field.type, Scalar) else Attribute("ints", ())
        attributes[field.name] = replace(declared, default=defaults.get(field.name, declared.default))
    return attributes
