"""What each byte of a protobuf message means, from its descriptor. Paths and damage are as for a FlatBuffer."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Wire

from opscope_engine.flat import Damage, DamageError, Keys, decoding
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.damage import damaged
from opscope_engine.flat.decoding import Decoding, Element, Elements, Number, Stated
from opscope_engine.flat.schema import Enum
from opscope_engine.flat.walk import MAX_DAMAGE, MAX_OFFSETS
from opscope_engine.formats.varints import packed_bounds, packed_varints, varint_at
from opscope_engine.tensors import Array

MAX_DEPTH = 100
"""Protobuf's own limit."""

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_WIRE_NAMES = {_VARINT: "varint", _FIXED64: "8 bytes", _SIZED: "sized", _FIXED32: "4 bytes"}
_FIXED = {
    Wire.TYPE_FLOAT: "<f4",
    Wire.TYPE_DOUBLE: "<f8",
    Wire.TYPE_FIXED32: "<u4",
    Wire.TYPE_FIXED64: "<u8",
    Wire.TYPE_SFIXED32: "<i4",
    Wire.TYPE_SFIXED64: "<i8",
}
_UNSIGNED = (Wire.TYPE_UINT32, Wire.TYPE_UINT64)


@dataclass(frozen=True)
class _Varint(Decoding):
    signed: bool
    enum: Enum | None = None

    def number(self, raw: memoryview) -> int:
        number = varint_at(raw, 0, len(raw))[0]
        return number - 2**64 if self.signed and number >= 2**63 else number

    def value(self, raw: memoryview) -> int | str:
        return (self.enum and self.enum.name_of(self.number(raw))) or self.number(raw)

    def text(self, raw: memoryview) -> str:
        value = self.value(raw)
        return f"{value} ({self.number(raw)})" if isinstance(value, str) else str(value)


class _Varints(Decoding):
    """One packed list. It remembers where its numbers end, which takes a pass over them all."""

    def __init__(self, each: _Varint) -> None:
        self._each = each
        self._bounds: Array | None = None

    def _starts(self, raw: memoryview) -> Array:
        if self._bounds is None:
            self._bounds = packed_bounds(raw)
        return self._bounds

    def value(self, raw: memoryview) -> Array:
        numbers = packed_varints(raw, self._starts(raw))
        return numbers.view(np.int64) if self._each.signed else numbers

    def text(self, raw: memoryview) -> str:
        count = self.count(raw)
        shown = [self.element(raw, index).text for index in range(min(count, 8))]
        return f"{count:,} values: [{', '.join(shown)}, ...]" if count > 8 else f"[{', '.join(shown)}]"

    def count(self, raw: memoryview) -> int:
        return len(self._starts(raw)) - 1

    def index_at(self, raw: memoryview, offset: int) -> int:
        return int(np.searchsorted(self._starts(raw), offset, "right")) - 1

    def element(self, raw: memoryview, index: int) -> Element:
        start, end = self._starts(raw)[index : index + 2].tolist()
        return Element(start, end - start, f"[{index}]", self._each.text(raw[start:end]))


_LENGTH = _Varint(signed=False)


@dataclass(frozen=True)
class _Field:
    name: str
    tag: Stated
    single: Decoding
    repeated: bool = False
    packed: bool = False
    message: Any = None


@cache
def _known_field(field: Any, wire: int) -> _Field | None:
    """`None` if the field cannot have this wire type: protobuf then takes it for an unknown one."""
    single: Decoding
    if field.type in _FIXED:
        single = Number(np.dtype(_FIXED[field.type]))
        usual = _FIXED32 if single.dtype.itemsize == 4 else _FIXED64
    elif field.type in (Wire.TYPE_STRING, Wire.TYPE_BYTES, Wire.TYPE_MESSAGE):
        single, usual = decoding.TEXT if field.type == Wire.TYPE_STRING else decoding.BYTES, _SIZED
    else:
        names = field.enum_type and Enum(field.enum_type.name, {v.number: v.name for v in field.enum_type.values})
        single, usual = _Varint(field.type not in _UNSIGNED, names), _VARINT
    # Newer versions of protobuf have no `label`, and older ones nothing else.
    repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == Wire.LABEL_REPEATED
    packed = repeated and wire == _SIZED != usual
    if wire != usual and not packed:
        return None
    tag = Stated(f"field {field.number} ({field.name}), {_WIRE_NAMES[wire]}")
    return _Field(field.name, tag, single, repeated, packed, field.message_type)


def _unknown_field(number: int, wire: int) -> _Field:
    tag = Stated(f"field {number} (unknown), {_WIRE_NAMES[wire]}")
    return _Field(f"field_{number}", tag, _LENGTH if wire == _VARINT else decoding.BYTES, repeated=True)


def annotate(annotations: Annotations, descriptor: Any) -> None:
    """A message is annotated by its length, as a "table". Damage in one does not hide the messages after it."""
    _message(annotations, 0, len(annotations.data), descriptor, (), 0)


def _message(annotations: Annotations, at: int, end: int, descriptor: Any, keys: Keys, depth: int) -> None:
    counts: dict[str, int] = {}
    try:
        if depth > MAX_DEPTH:
            raise damaged(at, 1, keys, f"messages are nested deeper than the limit of {MAX_DEPTH}")
        while at < end and len(annotations.damage) < MAX_DAMAGE:
            if len(annotations.found) > MAX_OFFSETS:
                raise damaged(at, 1, keys, f"the file has more parts than the limit of {MAX_OFFSETS:,}")
            tag, size = varint_at(annotations.data, at, end)
            number, wire = tag >> 3, tag & 7
            if not size or not 0 < number < 2**29 or wire not in _WIRE_NAMES:
                raise damaged(at, size or 1, keys, f"expected the tag of a field of a {descriptor.name}")
            known = descriptor.fields_by_number.get(number)
            field = (known and _known_field(known, wire)) or _unknown_field(number, wire)
            index = counts[field.name] = counts.get(field.name, -1) + 1
            is_listed = index or (field.repeated and not field.packed)
            inner = (*keys, field.name, index) if is_listed else (*keys, field.name)
            annotations.add(at, size, "tag", inner, field.tag)
            if wire == _SIZED:
                at = _sized(annotations, at + size, end, field, inner, depth)
            else:
                at = _scalar(annotations, at + size, end, field, inner, wire)
    except DamageError as error:
        annotations.damage.append(error.damage)


def _scalar(annotations: Annotations, at: int, end: int, field: _Field, keys: Keys, wire: int) -> int:
    size = varint_at(annotations.data, at, end)[1] if wire == _VARINT else 4 if wire == _FIXED32 else 8
    if not size or at + size > end:
        raise damaged(at, 1, keys, f"the number does not end by byte {end:,}: it is cut off or damaged")
    annotations.add(at, size, "field", keys, field.single)
    return at + size


def _sized(annotations: Annotations, at: int, end: int, field: _Field, keys: Keys, depth: int) -> int:
    length, size = varint_at(annotations.data, at, end)
    if not size:
        raise damaged(at, 1, keys, f"the length does not end by byte {end:,}: it is cut off or damaged")
    start, reach = at + size, at + size + length
    if reach > end:
        outer = "the data" if end == len(annotations.data) else "the message around it"
        cause = f"its {length:,} bytes would reach byte {reach:,}, but {outer} ends at byte {end:,}"
        fault = Damage(at, size, keys, f"{cause}: it is cut off or damaged")
        if not field.message:
            raise DamageError(fault)
        # Most of a file that is cut off is still sound.
        annotations.damage.append(fault)
        reach = end
    if field.message:
        annotations.add(at, size, "table", keys, decoding.of_type(field.message.name))
        _message(annotations, start, reach, field.message, keys, depth + 1)
        return reach

    annotations.add(at, size, "length", keys, _LENGTH)
    content = field.single
    if isinstance(content, Number):
        if length % content.dtype.itemsize:
            raise damaged(at, size, keys, f"{length:,} bytes are no whole number of {content.dtype.name} values")
        content = Elements(content.dtype)
    elif isinstance(content, _Varint):
        if length and annotations.data[reach - 1] >= 0x80:
            raise damaged(reach - 1, 1, keys, "the last number of the list does not end")
        content = _Varints(content)
    annotations.add(start, length, "string" if content is decoding.TEXT else "vector", keys, content)
    return reach
