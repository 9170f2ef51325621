"""A FlatBuffer from plain values, shaped as flatc's JSON is.

A table or struct is a dict, in which `None` leaves a field out. A vector is a list or an array, or bytes. An enum is a
number or a name. A union `value` has its member's name in `value_type`. Equal values always give equal bytes.
"""

import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.flat.damage import Keys, path_text
from opscope_engine.flat.schema import (
    FIRST_SLOT,
    I32,
    U32,
    Field,
    FixedArray,
    Scalar,
    Schema,
    String,
    Struct,
    TableType,
    Type,
    Union,
    Vector,
)
from opscope_engine.flat.walk import MAX_DEPTH, MAX_OFFSETS
from opscope_engine.tensors import Array

MAX_SIZE = 2**31 - 1
BLOB_ALIGNMENT = 64
_BLOB_FROM = 1 << 16
"""A table's array of this many bytes is written as a blob, since the builder would hold three copies of it."""


@dataclass(frozen=True, eq=False)
class Blob:
    """A table's vector of bytes, given as an array of any dtype. It is not copied, but goes last, and aligned."""

    array: Array
    element_size: int = 1
    """The vector's, if it is not one of bytes."""

    def raw(self) -> memoryview:
        """Little-endian and row-major, which takes a copy only of an array that is neither."""
        dtype = self.array.dtype.newbyteorder("<") if self.array.dtype.isbuiltin != 2 else self.array.dtype
        return np.ascontiguousarray(self.array, dtype).reshape(-1).view(np.uint8).data


@dataclass(frozen=True, eq=False)
class Built:
    """`head` is all but the blobs. Each of those has the position of its first byte."""

    head: bytearray
    blobs: tuple[tuple[int, Blob], ...]
    size: int

    def chunks(self) -> Iterator[bytes | bytearray | memoryview]:
        yield self.head
        end = len(self.head)
        for at, blob in self.blobs:
            yield bytes(at - 4 - end) + U32.packer.pack(blob.array.nbytes // blob.element_size)
            yield blob.raw()
            end = at + blob.array.nbytes

    def __bytes__(self) -> bytes:
        return b"".join(self.chunks())


def aligned(offset: int) -> int:
    return offset + -offset % BLOB_ALIGNMENT


def build(schema: Schema, root: Mapping[str, Any], size_prefixed: bool = False) -> Built:
    writer, too_large = _Writer(), "one FlatBuffer cannot hold more than 2 GB"
    finish = writer.builder.FinishSizePrefixed if size_prefixed else writer.builder.Finish
    try:
        table = writer.table(schema.root, root, (), 1)
        writer.finish_vtables()
        finish(table, schema.identifier or None)
    except flatbuffers.builder.BuilderSizeError:
        raise FormatError(too_large) from None
    if writer.offsets > MAX_OFFSETS:
        raise FormatError(f"it needs more offsets than the limit of {MAX_OFFSETS:,}, so it could not be read again")
    head = writer.builder.Output()
    size, placed = len(head), []
    for from_end, blob in sorted(writer.blobs, key=lambda entry: -entry[0]):
        field, at = len(head) - from_end, aligned(size + 4)
        size = at + blob.array.nbytes
        if size > MAX_SIZE:
            raise FormatError(too_large)
        U32.packer.pack_into(head, field, at - 4 - field)
        placed.append((at, blob))
    if size_prefixed:
        U32.packer.pack_into(head, 0, size - 4)
    return Built(head, tuple(placed), size)


def _misfit(keys: Keys, cause: object) -> FormatError:
    return FormatError(f"{path_text(keys) or 'the root'}: {cause}")


class _Writer:
    """The builder fills its buffer from the end, and counts from there. So what is to come first is written last."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.blobs: list[tuple[int, Blob]] = []
        self.offsets = 1
        self._tables_by_vtable: dict[tuple[int, ...], list[int]] = {}

    def table(self, kind: TableType, values: Any, keys: Keys, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise FormatError(f"tables are nested deeper than the limit of {MAX_DEPTH}")
        if not isinstance(values, Mapping) or not values.keys() <= kind.fields.keys():
            raise _misfit(keys, f"a {kind.name} is a dict with keys out of {', '.join(kind.fields)}")
        stored: list[tuple[int, Field, bytes | int | Blob]] = []
        for field in reversed(kind.fields.values()):
            value, member = values.get(field.name), field.type
            if value is None and not field.required:
                continue
            inner = (*keys, field.name)
            if value is None or field.wide:
                raise _misfit(inner, "it is required" if value is None else "64-bit offsets cannot be written")
            if isinstance(member, Scalar | Struct):
                raw = _packed(member, value, inner)
                # Bytes are compared, because -0.0 equals a default of 0.
                if field.default is None or raw != _packed(member, field.default, inner):
                    stored.append((member.alignment, field, raw))
            elif isinstance(value, Blob) and _holds_bytes(member):
                stored.append((4, field, value))
            elif blob := _as_blob(member, value):
                stored.append((4, field, blob))
            elif isinstance(member, Vector):
                stored.append((4, field, self._vector(member, value, _tags(kind, field, values, inner), inner, depth)))
            else:
                [tag] = _tags(kind, field, values, inner) or [0]
                stored.append((4, field, self._object(member, value, tag, inner, depth)))
        return self._finish_table(stored)

    def _finish_table(self, stored: list[tuple[int, Field, bytes | int | Blob]]) -> int:
        builder, slots = self.builder, {}
        stored.sort(key=lambda entry: -entry[0])
        builder.Prep(stored[0][0] if stored else 4, 0)
        end = builder.Offset()
        for alignment, field, value in stored:
            self.offsets += not isinstance(value, bytes)
            if isinstance(value, int):
                builder.PrependUOffsetTRelative(value)
            elif isinstance(value, Blob):
                builder.PrependUint32(0)
                self.blobs.append((builder.Offset(), value))
            else:
                self._prepend(value, alignment)
            slots[field.slot] = builder.Offset()
        builder.PrependInt32(0)
        table = builder.Offset()
        size = max(slots, default=FIRST_SLOT - 2) + 2
        vtable = (size, table - end, *(table - slots.get(slot, table) for slot in range(FIRST_SLOT, size, 2)))
        self._tables_by_vtable.setdefault(vtable, []).append(table)
        return table

    def finish_vtables(self) -> None:
        """They go first. The builder puts one beside its last table, so a file cut before that shows nothing."""
        builder = self.builder
        for vtable, tables in self._tables_by_vtable.items():
            if max(vtable) >= 2**16:
                raise FormatError("a table's own fields cannot take more than 64 KB")
            self._prepend(np.array(vtable, "<u2").tobytes(), 2)
            for table in tables:
                I32.packer.pack_into(builder.Bytes, len(builder.Bytes) - table, builder.Offset() - table)

    def _prepend(self, raw: bytes, alignment: int) -> None:
        builder = self.builder
        builder.Prep(alignment, len(raw))
        builder.Pad(len(raw))
        builder.Bytes[builder.Head() : builder.Head() + len(raw)] = raw

    def _object(self, kind: Type, value: Any, tag: int, keys: Keys, depth: int) -> int:
        if isinstance(kind, Union):
            if tag not in kind.members:
                raise _misfit(keys, f"the union has no member {tag}")
            kind = kind.members[tag]
        if isinstance(kind, TableType):
            return self.table(kind, value, keys, depth + 1)
        if isinstance(kind, Struct):
            self._prepend(_packed(kind, value, keys), kind.alignment)
            return self.builder.Offset()
        if not isinstance(kind, String) or not isinstance(value, str):
            raise _misfit(keys, f"expected text, not {value!r:.60}")
        try:
            return self.builder.CreateString(value)
        except UnicodeEncodeError:
            raise _misfit(keys, f"{value!r:.60} is not valid Unicode") from None

    def _vector(self, kind: Vector, values: Any, tags: list[int], keys: Keys, depth: int) -> int:
        builder, element = self.builder, kind.element
        if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
            raise _misfit(keys, f"expected a list, not {values!r:.60}")
        if isinstance(element, Scalar | Struct):
            raw = _packed_all(element, values, keys)
            builder.StartVector(element.size, len(raw) // element.size, max(element.alignment, kind.alignment))
            self._prepend(raw, 1)
            return builder.EndVector()
        if isinstance(element, Union) and len(tags) != len(values):
            raise _misfit(keys, f"{len(values)} unions need as many tags, not {len(tags)}")
        offsets = []
        for index in reversed(range(len(values))):
            tag = tags[index] if tags else None
            offsets.append(0 if tag == 0 else self._object(element, values[index], tag or 0, (*keys, index), depth))
        self.offsets += len(offsets)
        builder.StartVector(4, len(offsets), 4)
        for offset in offsets:
            if offset:
                builder.PrependUOffsetTRelative(offset)
            else:
                builder.PrependUint32(0)
        return builder.EndVector()


def _holds_bytes(kind: Type) -> bool:
    return isinstance(kind, Vector) and isinstance(kind.element, Scalar) and kind.element.size == 1


def _as_blob(kind: Type, value: Any) -> Blob | None:
    is_large = isinstance(value, np.ndarray) and value.nbytes >= _BLOB_FROM
    if is_large and isinstance(kind, Vector) and isinstance(kind.element, Scalar) and value.dtype == kind.element.dtype:
        return Blob(value, kind.element.size)
    return None


def _tags(table: TableType, field: Field, values: Mapping[str, Any], keys: Keys) -> list[int]:
    """The tag of a union, the tags of a vector of unions, and none for any other field."""
    if not isinstance(field.type.element if isinstance(field.type, Vector) else field.type, Union):
        return []
    name = f"{field.name}_type"
    given, kind = values.get(name), table.fields[name].type
    if given is None:
        raise _misfit(keys, f"a union needs {name!r} beside it")
    if isinstance(kind, Vector) and isinstance(kind.element, Scalar):
        return list(_packed_all(kind.element, given, keys))
    return list(_packed(kind, given, keys)) if isinstance(kind, Scalar) else []


def _packed(kind: Scalar | Struct | FixedArray, value: Any, keys: Keys) -> bytes:
    if isinstance(kind, Scalar):
        try:
            if kind.enum and isinstance(value, str):
                value = sum({kind.enum.numbers[name] for name in value.split()})
            return kind.packer.pack(operator.index(value) if kind.dtype.kind in "iu" else value)
        except (struct.error, KeyError, TypeError, OverflowError):
            raise _misfit(keys, f"{value!r:.60} is no {kind.enum.name if kind.enum else kind.dtype.name}") from None
    if isinstance(kind, FixedArray):
        if not isinstance(value, Sequence | np.ndarray) or len(value) != kind.length:
            raise _misfit(keys, f"expected a list of {kind.length}")
        return _packed_all(kind.element, value, keys)
    names = [member.name for member in kind.members]
    if not isinstance(value, Mapping) or value.keys() != set(names):
        raise _misfit(keys, f"a {kind.name} is a dict with the keys {', '.join(names)}")
    raw = bytearray(kind.size)
    for member in kind.members:
        packed = _packed(member.type, value[member.name], (*keys, member.name))
        raw[member.offset : member.offset + len(packed)] = packed
    return bytes(raw)


def _packed_all(element: Scalar | Struct, values: Any, keys: Keys) -> bytes:
    if isinstance(values, np.ndarray) and values.dtype == element.dtype:
        return values.tobytes()
    if isinstance(values, bytes) and element.size == 1:
        return values
    return b"".join(_packed(element, value, (*keys, index)) for index, value in enumerate(values))
