"""The one walk over a FlatBuffer. It checks every offset before it is followed, and can annotate what it passes.

All positions count from the start of `data`, also where the FlatBuffer is only the part from `start` to `end`.
"""

import mmap
from typing import TypeAlias

from opscope_engine.flat import decoding
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.damage import Damage, DamageError, Keys, damaged
from opscope_engine.flat.schema import (
    FIRST_SLOT,
    I32,
    U16,
    U32,
    U64,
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

Buffer: TypeAlias = bytes | bytearray | memoryview | mmap.mmap
"""A memoryview must be of single bytes."""

MAX_DEPTH = 128
"""Tables within tables."""

MAX_OFFSETS = 5_000_000
"""How many offsets a reader of the whole buffer would follow. A shared object counts each time that it is reached."""

SPARE_OFFSETS = 100_000
"""A small buffer may ask for fewer: this many, and one for each of its bytes."""

MAX_GROWTH, SPARE_BYTES = 16, 16 << 20
"""Strings, vectors and tables, counted in the same way, may come to `MAX_GROWTH × size + SPARE_BYTES` bytes."""

MAX_DAMAGE = 10_000
"""Annotating gives up after this many faults."""

_OFFSET, _WIDE_OFFSET = decoding.of_scalar(U32), decoding.of_scalar(U64)
_Layout: TypeAlias = list[tuple[Field, int, int]]
"""The fields that a vtable has, each with its offset in the table and that of the field before it."""


class _LimitError(DamageError):
    """Ends annotating too, which goes on past other damage."""


def verify(
    data: Buffer, schema: Schema, start: int = 0, end: int | None = None, size_prefixed: bool = False, keys: Keys = ()
) -> int:
    """The position of the root table, or a `DamageError`. Afterwards, no read that the schema allows can go astray."""
    return _Walk(data, start, end, None).root(schema, size_prefixed, keys)


def annotate(
    annotations: Annotations,
    schema: Schema,
    start: int = 0,
    end: int | None = None,
    size_prefixed: bool = False,
    keys: Keys = (),
) -> None:
    """Annotate what is sound, below `keys`, and add what is not to the damage. The first is what `verify` raises."""
    try:
        _Walk(annotations.data, start, end, annotations).root(schema, size_prefixed, keys)
    except DamageError as error:
        annotations.damage.append(error.damage)


class _Walk:
    """Methods that visit something return its height: the number of tables on the longest way down from it."""

    def __init__(self, data: Buffer, start: int, end: int | None, annotations: Annotations | None) -> None:
        self._data, self._annotations = data, annotations
        self._start, self._end = start, len(data) if end is None else min(end, len(data))
        size = max(0, self._end - start)
        self._most_offsets = min(MAX_OFFSETS, SPARE_OFFSETS + size)
        self._most_bytes = MAX_GROWTH * size + SPARE_BYTES
        self._offsets = self._bytes = 0
        self._seen: dict[tuple[int, Type, int], tuple[int, int, int]] = {}
        """The offsets, bytes and height of what was visited, so that sharing costs no time."""
        self._layouts: dict[tuple[int, TableType], _Layout] = {}
        self._vtables: set[int] = set()

    def root(self, schema: Schema, size_prefixed: bool, keys: Keys) -> int:
        at = self._start
        if size_prefixed:
            self._need(at, 4, 4, keys, "the size prefix")
            size = U32.packer.unpack_from(self._data, at)[0]
            if self._annotations:
                self._annotations.add(at, 4, "length", keys, _OFFSET)
            if at + 4 + size > self._end:
                self._survive(damaged(at, 4, keys, self._past_the_end(f"a buffer of {size:,} bytes", at + 4 + size)))
            at, self._end = at + 4, min(self._end, at + 4 + size)
        self._need(at, 4, 4, keys, "the root offset")
        if schema.identifier:
            found = bytes(self._data[at + 4 : min(at + 8, self._end)])
            if found != schema.identifier:
                cause = f"expected the identifier {schema.identifier!r}, but found {found!r}"
                self._survive(damaged(at + 4, 4, keys, cause))
            elif self._annotations:
                self._annotations.add(at + 4, 4, "identifier", keys, decoding.TEXT)
        self._follow(at, schema.root, keys, 0, "root")
        return at + U32.packer.unpack_from(self._data, at)[0]

    def _survive(self, error: DamageError) -> None:
        if self._annotations is None or isinstance(error, _LimitError):
            raise error
        if len(self._annotations.damage) >= MAX_DAMAGE:
            raise _LimitError(error.damage)
        self._annotations.damage.append(error.damage)

    def _past_the_end(self, what: str, reach: int) -> str:
        return f"{what} would reach byte {reach:,}, but the data ends at byte {self._end:,}: it is cut off or damaged"

    def _need(self, at: int, size: int, alignment: int, keys: Keys, what: str) -> None:
        if at + size > self._end:
            raise damaged(min(at, self._end), size, keys, self._past_the_end(what, at + size))
        if (at - self._start) % alignment:
            raise damaged(at, size, keys, f"{what} is not aligned to {alignment} bytes")

    def _follow(
        self, at: int, kind: Type, keys: Keys, depth: int, label: str, wide: bool = False, tags: int = 0
    ) -> int:
        """Visit what the offset at `at` points to. `tags` is where the tags of a vector of unions are."""
        width = 8 if wide else 4
        target = at + (U64 if wide else U32).packer.unpack_from(self._data, at)[0]
        self._offsets += 1
        alignment = kind.alignment if isinstance(kind, Struct) else 4
        if target == at:
            raise damaged(at, width, keys, "the offset is 0, so it points at itself")
        if target >= self._end:
            cause = f"the offset points to byte {target:,}, but the data ends at byte {self._end:,}"
            raise damaged(at, width, keys, f"{cause}: it is cut off or damaged")
        if (target - self._start) % alignment:
            raise damaged(at, width, keys, f"the offset points to byte {target:,}, which is not aligned to {alignment}")
        if self._annotations:
            self._annotations.add(at, width, label, keys, _WIDE_OFFSET if wide else _OFFSET, target)

        key = target, kind, tags
        if key in self._seen:
            offsets, size, height = self._seen[key]
            self._offsets, self._bytes = self._offsets + offsets, self._bytes + size
        elif isinstance(kind, TableType) and depth >= MAX_DEPTH:
            height = 1
        else:
            offsets, size, height = self._offsets, self._bytes, 0
            # If the visit fails, annotating does not try it again.
            self._seen[key] = 0, 0, 0
            if isinstance(kind, String):
                self._string(target, keys)
            elif isinstance(kind, TableType):
                height = self._table(target, kind, keys, depth + 1)
            elif isinstance(kind, Vector):
                height = self._vector(target, kind, keys, depth, tags)
            elif isinstance(kind, Struct):
                self._inline(target, kind, keys)
            self._seen[key] = self._offsets - offsets, self._bytes - size, height
        if depth + height > MAX_DEPTH or self._offsets > self._most_offsets or self._bytes > self._most_bytes:
            raise _LimitError(Damage(at, width, keys, self._passed_limit(depth + height)))
        return height

    def _passed_limit(self, depth: int) -> str:
        if depth > MAX_DEPTH:
            return f"tables are nested deeper than the limit of {MAX_DEPTH}"
        if self._offsets > self._most_offsets:
            return f"reading it would follow more offsets than the limit of {self._most_offsets:,} for data of its size"
        return f"its shared parts unfold to more bytes than the limit of {self._most_bytes:,} for data of its size"

    def _table(self, at: int, kind: TableType, keys: Keys, depth: int) -> int:
        self._need(at, 4, 4, keys, "a table")
        vtable = at - I32.packer.unpack_from(self._data, at)[0]
        layout = self._layouts.get((vtable, kind))
        if layout is None:
            layout = self._layouts[vtable, kind] = self._layout(at, vtable, kind, keys)
        if self._annotations:
            self._annotations.add(at, 4, "table", keys, decoding.of_type(kind.name), vtable)
        height = 0
        for field, offset, before in layout:
            inner, member = (*keys, field.name), field.type
            try:
                if not offset:
                    raise damaged(at, 4, inner, f"a {kind.name} must have this field")
                if isinstance(member, Scalar | Struct):
                    self._inline(at + offset, member, inner)
                    continue
                width, tags = 8 if field.wide else 4, 0
                self._need(at + offset, width, width, inner, "the field")
                if isinstance(member, Union):
                    self._need(at + before, 1, 1, inner, "the union's tag")
                    chosen = member.members.get(self._data[at + before] if before else 0)
                    if chosen is None:
                        # A newer schema may have more members. Readers see no value.
                        self._inline(at + offset, U32, inner)
                        continue
                    member = chosen
                elif isinstance(member, Vector) and isinstance(member.element, Union):
                    tags = self._tags(at, before, inner)
                height = max(height, self._follow(at + offset, member, inner, depth, "field", field.wide, tags))
            except DamageError as error:
                self._survive(error)
        return height + 1

    def _layout(self, table: int, at: int, kind: TableType, keys: Keys) -> _Layout:
        if not self._start <= at <= self._end - FIRST_SLOT or (at - self._start) % 2:
            raise damaged(table, 4, keys, f"the table's vtable would be at byte {at:,}, where none can be")
        size = U16.packer.unpack_from(self._data, at)[0]
        if size < FIRST_SLOT or size % 2:
            raise damaged(at, 2, keys, f"a vtable cannot have {size} bytes")
        if at + size > self._end:
            raise damaged(at, 2, keys, self._past_the_end("the vtable", at + size))
        if self._annotations and at not in self._vtables:
            self._vtables.add(at)
            self._annotations.add(at, size, "vtable", keys, decoding.Slots(kind))

        def offset(slot: int) -> int:
            return U16.packer.unpack_from(self._data, at + slot)[0] if FIRST_SLOT <= slot < size else 0

        wanted = [field for field in kind.fields.values() if field.required or offset(field.slot)]
        return [(field, offset(field.slot), offset(field.slot - 2)) for field in wanted]

    def _inline(self, at: int, kind: Scalar | Struct, keys: Keys) -> None:
        self._need(at, kind.size, kind.alignment, keys, "the field")
        self._bytes += kind.size
        if self._annotations:
            _annotate_members(self._annotations, at, kind, keys)

    def _string(self, at: int, keys: Keys) -> None:
        first, length = self._length(at, 1, U32, keys, "a string")
        if first + length == self._end or self._data[first + length]:
            raise damaged(
                at, 4, keys, f"a string of {length:,} bytes must have a 0 after it, at byte {first + length:,}"
            )
        if self._annotations:
            self._annotations.add(at, 4, "length", keys, _OFFSET)
            self._annotations.add(first, length + 1, "string", keys, decoding.TERMINATED_TEXT)

    def _length(self, at: int, element_size: int, prefix: Scalar, keys: Keys, what: str) -> tuple[int, int]:
        """Where the elements start, and their number."""
        self._need(at, prefix.size, 4, keys, what)
        first, length = at + prefix.size, prefix.packer.unpack_from(self._data, at)[0]
        size = length * element_size
        if first + size > self._end:
            raise damaged(at, prefix.size, keys, self._past_the_end(f"{what} of length {length:,}", first + size))
        self._bytes += size
        return first, length

    def _tags(self, table: int, offset: int, keys: Keys) -> int:
        if not offset:
            raise damaged(table, 4, keys, "a vector of unions must have a vector of tags")
        self._need(table + offset, 4, 4, keys, "the field of tags")
        at = table + offset + U32.packer.unpack_from(self._data, table + offset)[0]
        self._length(at, 1, U32, keys, "a vector of tags")
        return at

    def _vector(self, at: int, kind: Vector, keys: Keys, depth: int, tags: int) -> int:
        element, prefix = kind.element, U64 if kind.wide else U32
        size = element.size if isinstance(element, Scalar | Struct) else 4
        first, length = self._length(at, size, prefix, keys, "a vector")
        if tags and (count := U32.packer.unpack_from(self._data, tags)[0]) != length:
            raise damaged(at, 4, keys, f"a vector of {length:,} unions has {count:,} tags")
        if self._annotations:
            self._annotations.add(at, prefix.size, "length", keys, decoding.of_scalar(prefix))
        if isinstance(element, Scalar | Struct):
            if self._annotations:
                self._annotations.add(first, length * size, "vector", keys, decoding.of_elements(element))
            return 0

        if self._offsets + length > self._most_offsets:
            self._offsets += length
            return 0
        height = 0
        for index in range(length):
            member = element.members.get(self._data[tags + 4 + index]) if isinstance(element, Union) else element
            try:
                if member is not None:
                    height = max(height, self._follow(first + 4 * index, member, (*keys, index), depth, "vector"))
                    continue
                self._offsets += 1
                if self._annotations:
                    self._annotations.add(first + 4 * index, 4, "vector", (*keys, index), _OFFSET)
            except DamageError as error:
                self._survive(error)
        return height


def _annotate_members(annotations: Annotations, at: int, kind: Scalar | Struct | FixedArray, keys: Keys) -> None:
    if isinstance(kind, Scalar):
        annotations.add(at, kind.size, "field", keys, decoding.of_scalar(kind))
    elif isinstance(kind, FixedArray):
        annotations.add(at, kind.size, "field", keys, decoding.of_elements(kind.element))
    else:
        for member in kind.members:
            _annotate_members(annotations, at + member.offset, member.type, (*keys, member.name))
