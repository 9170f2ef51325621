"""Reading a verified FlatBuffer in place. A field is decoded when it is asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.damage import DamageError, Keys, damaged
from opscope_engine.flat.decoding import plain_numbers
from opscope_engine.flat.schema import (
    FIRST_SLOT,
    I32,
    U16,
    U32,
    U64,
    Scalar,
    Schema,
    Struct,
    TableType,
    Type,
    Union,
    Vector,
)
from opscope_engine.flat.walk import Buffer, annotate, verify

_u16, _u32, _i32 = U16.packer.unpack_from, U32.packer.unpack_from, I32.packer.unpack_from


def view(data: Buffer, schema: Schema, start: int = 0, end: int | None = None, size_prefixed: bool = False) -> "Table":
    """The root table of the FlatBuffer from `start` to `end`, once it is verified. `start` need not be aligned."""
    return Table(data, verify(data, schema, start, end, size_prefixed), schema.root, ())


def root_of(data: Buffer, schema: Schema) -> "Table":
    """The same without the walk, for a FlatBuffer that is known to be sound."""
    return Table(data, _u32(data)[0], schema.root, ())


def annotate_and_read(annotations: Annotations, schema: Schema, read: Callable[["Table"], object]) -> None:
    """A file that the walk finds sound is read too, so that the first damage is the reader's own refusal."""
    annotate(annotations, schema)
    if not annotations.damage:
        try:
            read(root_of(annotations.data, schema))
        except DamageError as error:
            annotations.damage.append(error.damage)


class Table:
    """`table[name]` is a number, a `str`, a dict for a struct, a `Table`, or a union's member.

    A vector of scalars or structs is an array over the buffer's own memory; any other is a list.
    A field that is absent gives its default, or `None`.
    """

    __slots__ = ("_data", "_vtable", "_vtable_size", "at", "keys", "type")

    def __init__(self, data: Buffer, at: int, kind: TableType, keys: Keys) -> None:
        self._data, self.at, self.type, self.keys = data, at, kind, keys
        self._vtable = at - _i32(data, at)[0]
        self._vtable_size = _u16(data, self._vtable)[0]

    def __getitem__(self, name: str) -> Any:
        field = self.type.fields[name]
        at, kind, data = self._find(field.slot), field.type, self._data
        if at is None:
            return field.default
        if isinstance(kind, Scalar):
            return kind.packer.unpack_from(data, at)[0]
        if isinstance(kind, Struct):
            return self._object(at, kind, ())
        keys, target = (*self.keys, name), at + (U64 if field.wide else U32).packer.unpack_from(data, at)[0]
        if isinstance(kind, Vector):
            return self._vector(target, kind, keys, field.slot)
        if isinstance(kind, Union):
            tag = self._find(field.slot - 2)
            return None if tag is None else self._object(target, kind.members.get(data[tag]), keys)
        return self._object(target, kind, keys)

    def listed(self, name: str) -> list[Any]:
        """A vector as a list of Python values, which is empty if the field is absent."""
        values = self[name]
        return plain_numbers(values) if isinstance(values, np.ndarray) else values or []

    def enum_name(self, name: str) -> str | None:
        """The name of an enum field's value, if the schema has one for it."""
        kind, number = self.type.fields[name].type, self[name]
        return kind.enum.name_of(number) if isinstance(kind, Scalar) and kind.enum and number is not None else None

    def position(self, name: str) -> int | None:
        """Where a field is stored in the table, or `None` if it is absent."""
        return self._find(self.type.fields[name].slot)

    def unknown_fields(self) -> list[int]:
        """The numbers of the fields that are present, and newer than the schema."""
        last = max((field.slot for field in self.type.fields.values()), default=FIRST_SLOT - 2)
        return [(slot - FIRST_SLOT) // 2 for slot in range(last + 2, self._vtable_size, 2) if self._find(slot)]

    def refusal(self, name: str, cause: str) -> DamageError:
        """An error for a field that is well formed, but whose value cannot be right."""
        at, kind = self.position(name), self.type.fields[name].type
        size = kind.size if at is not None and isinstance(kind, Scalar | Struct) else 4
        return damaged(self.at if at is None else at, size, (*self.keys, name), cause)

    def _find(self, slot: int) -> int | None:
        offset = _u16(self._data, self._vtable + slot)[0] if slot < self._vtable_size else 0
        return self.at + offset if offset else None

    def _object(self, at: int, kind: Type | None, keys: Keys) -> Any:
        if kind is None:
            return None
        if isinstance(kind, TableType):
            return Table(self._data, at, kind, keys)
        if isinstance(kind, Struct):
            return plain_numbers(np.frombuffer(self._data, kind.dtype, 1, at))[0]
        try:
            return str(self._data[at + 4 : at + 4 + _u32(self._data, at)[0]], "utf-8")
        except UnicodeDecodeError as error:
            raise damaged(at + 4 + error.start, 1, keys, "the string is not UTF-8") from None

    def _vector(self, at: int, kind: Vector, keys: Keys, slot: int) -> Any:
        data, element, prefix = self._data, kind.element, U64 if kind.wide else U32
        first, length = at + prefix.size, prefix.packer.unpack_from(data, at)[0]
        if isinstance(element, Scalar | Struct):
            return np.frombuffer(data, element.dtype, length, first)
        kinds: list[Type | None] = [element] * length
        if isinstance(element, Union) and (field := self._find(slot - 2)) is not None:
            tags = field + _u32(data, field)[0] + 4
            kinds = [element.members.get(tag) for tag in data[tags : tags + length]]
        places = range(first, first + 4 * length, 4)
        return [self._object(at + _u32(data, at)[0], kinds[index], (*keys, index)) for index, at in enumerate(places)]


def plain(value: Any) -> Any:
    """A table with everything below it as dicts and lists, as `build` takes them. Absent fields are left out."""
    if isinstance(value, Table):
        return {name: plain(value[name]) for name in value.type.fields if value.position(name) is not None}
    if isinstance(value, list):
        return list(map(plain, value))
    return plain_numbers(value) if isinstance(value, np.ndarray) else value
