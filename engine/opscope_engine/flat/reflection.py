"""From a compiled schema (.bfbs), which is itself a FlatBuffer, to a `Schema`."""

from functools import cache
from importlib.resources import files

from opscope_engine.flat.schema import (
    FIRST_SLOT,
    I32,
    STRING,
    U8,
    U16,
    Enum,
    Field,
    FixedArray,
    Member,
    Scalar,
    Schema,
    String,
    Struct,
    TableType,
    Type,
    Union,
    Vector,
)
from opscope_engine.flat.view import Table, view
from opscope_engine.flat.walk import Buffer

MAX_STRUCT_DEPTH = 16
MAX_STRUCT_MEMBERS = 10_000
"""Counting the members of the structs within it, each time that they occur."""

# The numbers of the base types. From 1 to 12 they are scalars, the first being a union's tag.
_SCALAR_CODES = dict(enumerate("B?bBhHiIqQfd", start=1))
_STRING, _VECTOR, _OBJECT, _UNION, _ARRAY, _WIDE_VECTOR = range(13, 19)
_MOST_STRUCT_BYTES = 1 << 16
_ALIGNMENTS = [1 << power for power in range(9)]


def _table(title: str, required: str, /, **fields: tuple[int, Type]) -> TableType:
    table = TableType(title)
    for name, (number, kind) in fields.items():
        default = (-1 if name == "index" else 0) if isinstance(kind, Scalar) else None
        table.fields[name] = Field(name, kind, FIRST_SLOT + 2 * number, default, name in required.split())
    return table


def _schema_of_schemas() -> Schema:
    """The part of FlatBuffers' reflection schema that we read: for each field, its number and its type."""
    flag, long, name = Scalar("?"), Scalar("q"), (0, STRING)
    kind = _table("Type", "", base=(0, U8), element=(1, U8), index=(2, I32), length=(3, U16))
    attributes = Vector(_table("KeyValue", "key", key=name, value=(1, STRING)))
    value = _table("EnumVal", "name", name=name, value=(1, long), type=(3, kind))
    enum = _table("Enum", "name values", name=name, values=(1, Vector(value)), attributes=(4, attributes))
    field = _table(
        "Field",
        "name type",
        name=name,
        type=(1, kind),
        offset=(3, U16),
        integer=(4, long),
        real=(5, Scalar("d")),
        deprecated=(6, flag),
        required=(7, flag),
        attributes=(9, attributes),
        optional=(11, flag),
        wide=(13, flag),
    )
    thing = _table(
        "Object", "name fields", name=name, fields=(1, Vector(field)), struct=(2, flag), align=(3, I32), size=(4, I32)
    )
    root = _table(
        "Schema", "objects enums", objects=(0, Vector(thing)), enums=(1, Vector(enum)), id=(2, STRING), root=(4, thing)
    )
    return Schema(root, b"BFBS")


_SCHEMA_OF_SCHEMAS = _schema_of_schemas()


@cache
def bundled_schema(name: str) -> Schema:
    """One of our own, by its file's name in `schemas/`."""
    return read_schema((files("opscope_engine.flat") / "compiled" / f"{name}.bfbs").read_bytes())


def read_schema(data: Buffer) -> Schema:
    """Nothing is taken on trust: the bytes are verified, and then what they say."""
    root = view(data, _SCHEMA_OF_SCHEMAS, size_prefixed=bytes(data[8:12]) == _SCHEMA_OF_SCHEMAS.identifier)
    tables = _Resolver(root).tables()
    if root["root"] is None or root["root"]["name"] not in tables:
        raise root.refusal("root", "the schema names no table as its root_type")
    identifier = (root["id"] or "").encode()
    if len(identifier) not in (0, 4):
        raise root.refusal("id", f"a file identifier has 4 bytes, not {len(identifier)}")
    return Schema(tables[root["root"]["name"]], identifier, tables)


def _attributes(owner: Table) -> dict[str, str]:
    return {entry["key"]: entry["value"] or "" for entry in owner.listed("attributes")}


def _short(name: str) -> str:
    return name.rpartition(".")[2]


class _Resolver:
    """Turns the indices by which a schema's types refer to each other into the types."""

    def __init__(self, root: Table) -> None:
        self._objects, self._enums = root.listed("objects"), root.listed("enums")
        self._tables = {
            index: TableType(_short(thing["name"])) for index, thing in enumerate(self._objects) if not thing["struct"]
        }
        self._structs: dict[int, Struct] = {}
        self._bulk: dict[Struct, tuple[int, int]] = {}
        """A struct's depth and its number of members."""
        self._named: dict[int, Enum] = {}
        self._unions: dict[int, Union] = {}

    def tables(self) -> dict[str, TableType]:
        for index, table in self._tables.items():
            for field in sorted(map(self._field, self._objects[index].listed("fields")), key=lambda field: field.slot):
                table.fields[field.name] = field
        return {self._objects[index]["name"]: table for index, table in self._tables.items()}

    def _field(self, field: Table) -> Field:
        stated, slot = field["type"], field["offset"]
        is_vector = stated["base"] in (_VECTOR, _WIDE_VECTOR)
        kind = self._type(stated, stated["element" if is_vector else "base"])
        if slot % 2 or slot < FIRST_SLOT + 2 * isinstance(kind, Union):
            raise field.refusal("offset", f"field {field['name']!r} cannot be at byte {slot} of a vtable")
        default = None
        if is_vector:
            forced = {str(size): size for size in _ALIGNMENTS}.get(_attributes(field).get("force_align", ""), 1)
            kind = Vector(kind, stated["base"] == _WIDE_VECTOR, forced)
        elif isinstance(kind, Scalar) and not field["optional"]:
            default = field["real"] if kind.dtype.kind == "f" else _as_stored(field["integer"], kind)
        required = field["required"] and not field["deprecated"]
        return Field(field["name"], kind, slot, default, required, field["wide"] and not isinstance(kind, Union))

    def _type(self, stated: Table, base: int, depth: int = 0) -> Type:
        if base in _SCALAR_CODES:
            scalar = Scalar(_SCALAR_CODES[base])
            is_enum = stated["index"] >= 0 and scalar.dtype.kind in "iu"
            return Scalar(scalar.code, self._enum(stated, scalar)) if is_enum else scalar
        if base == _STRING:
            return STRING
        if base == _OBJECT:
            index = self._index(stated, self._objects)
            return self._tables.get(index) or self._struct(index, depth)
        if base == _UNION:
            return self._union(stated)
        raise stated.refusal("base", f"base type {base} is unknown, or cannot stand here")

    def _index(self, stated: Table, among: list[Table]) -> int:
        if not 0 <= stated["index"] < len(among):
            raise stated.refusal("index", f"it refers to type {stated['index']}, but there are {len(among)}")
        return stated["index"]

    def _enum(self, stated: Table, scalar: Scalar) -> Enum:
        index = self._index(stated, self._enums)
        if index not in self._named:
            enum = self._enums[index]
            names = {_as_stored(value["value"], scalar): value["name"] for value in enum.listed("values")}
            self._named[index] = Enum(_short(enum["name"]), names, "bit_flags" in _attributes(enum))
        return self._named[index]

    def _union(self, stated: Table) -> Union:
        index = self._index(stated, self._enums)
        if index not in self._unions:
            members = {}
            for value in self._enums[index].listed("values"):
                if not value["value"]:
                    continue
                base = value["type"]["base"] if value["type"] else None
                member = self._type(value["type"], base) if base in (_OBJECT, _STRING) else None
                if not isinstance(member, TableType | Struct | String):
                    raise value.refusal("type", f"union member {value['name']!r} is no table, struct or string")
                members[value["value"]] = member
            self._unions[index] = Union(members)
        return self._unions[index]

    def _struct(self, index: int, depth: int) -> Struct:
        if index in self._structs:
            return self._structs[index]
        thing = self._objects[index]
        name, size = _short(thing["name"]), thing["size"]
        too_deep = f"struct {name!r} holds itself, or structs are nested more than {MAX_STRUCT_DEPTH} deep"
        if depth >= MAX_STRUCT_DEPTH:
            raise thing.refusal("fields", too_deep)
        if not 0 < size <= _MOST_STRUCT_BYTES or thing["align"] not in _ALIGNMENTS or size % thing["align"]:
            raise thing.refusal("size", f"struct {name!r} cannot have {size} bytes, aligned to {thing['align']}")

        members: dict[str, Member] = {}
        end, height, count = 0, 1, 0
        for field in sorted(thing.listed("fields"), key=lambda field: field["offset"]):
            member = self._member(field, depth)
            if member.offset < end or member.offset + member.type.size > size or member.name in members:
                raise field.refusal("offset", f"member {member.name!r} has no place of its own in struct {name!r}")
            members[member.name], end = member, member.offset + member.type.size
            inner = member.type.element if isinstance(member.type, FixedArray) else member.type
            inner_height, inner_count = self._bulk[inner] if isinstance(inner, Struct) else (0, 0)
            height, count = max(height, inner_height + 1), count + inner_count + 1
        if height > MAX_STRUCT_DEPTH:
            raise thing.refusal("fields", too_deep)
        if not 0 < count <= MAX_STRUCT_MEMBERS:
            raise thing.refusal("fields", f"struct {name!r} must have from 1 to {MAX_STRUCT_MEMBERS:,} members")
        struct = self._structs[index] = Struct(name, tuple(members.values()), size, thing["align"])
        self._bulk[struct] = height, count
        return struct

    def _member(self, field: Table, depth: int) -> Member:
        stated = field["type"]
        is_array = stated["base"] == _ARRAY
        base = stated["element" if is_array else "base"]
        kind = None if base == _UNION else self._type(stated, base, depth + 1)
        if not isinstance(kind, Scalar | Struct) or (is_array and not stated["length"]) or not field["name"]:
            raise field.refusal("type", f"struct member {field['name']!r} is no named scalar, struct or array of them")
        return Member(field["name"], FixedArray(kind, stated["length"]) if is_array else kind, field["offset"])


def _as_stored(number: int, scalar: Scalar) -> int:
    """A schema keeps every integer as a signed one of 64 bits."""
    if scalar.dtype.kind == "b":
        return bool(number)
    return number % (1 << 8 * scalar.size) if scalar.dtype.kind == "u" else number
