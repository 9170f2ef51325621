"""What every byte of a file means: `annotate` for users, and `ByteMap` for the widgets.

A `Region` has `offset size kind path value target`. Its kind is one of `KINDS`; `text_of(region)` is its exact text.

    found = byte_map(source, schema=None, format=None)   # `format` overrules the content, as for a changed copy
    found.data, found.format                # a memoryview; a name in `FORMATS`, or "flatbuffer" for a user's schema
    found.regions, found.regions.damage     # all regions in order; each `Damage` (offset size path cause), worst first
    found.region_at(offset)
    found.regions_in(start, end)            # those that touch the window
    found.element_at(offset)                # in a vector, weights or a vtable: an `Element` (offset size label text)

The tree of fields is addressed by `keys`, such as `("graph", "nodes", 3)`; the root is `()`. Lists are accepted too.

    found.entry(keys)                       # an `Entry`: keys label text kind offset size children owner
    found.children(keys, start, limit)      # a page of its children; those of a vector or of weights are its elements
    found.keys_at(offset)                   # the entry to reveal for a byte; None for padding and unreached bytes

An `Owner` is a node or tensor of the net: `Owner("node", name, inside=())`.

    found.owner_at(offset)
    found.keys_of(owner)                    # its entries in the tree, the largest first
    found.regions_of(owner)                 # in the file's order
    found.sizes                             # by_kind, by_tensor, by_node, by_op; each with the largest first
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from opscope_engine import flat
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.flat import Damage, Keys
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.damage import path_text
from opscope_engine.flat.decoding import Element
from opscope_engine.flat.regions import Region, Regions, gap_kind, index_at, text_of
from opscope_engine.formats.byte_map.owners import Owner, Owners
from opscope_engine.formats.content import Source, content_of
from opscope_engine.formats.descriptor import Format
from opscope_engine.formats.foreign import foreign_kind
from opscope_engine.formats.table import format_named, format_of, model_labels

__all__ = ["KINDS", "ByteMap", "Element", "Entry", "Owner", "Region", "Sizes", "annotate", "byte_map", "text_of"]

KINDS = (
    *("root", "identifier", "vtable", "table", "tag", "field", "length"),
    *("vector", "string", "weights", "padding", "unreached", "damaged"),
)


@dataclass(frozen=True)
class Entry:
    """A line in the tree of fields. `offset` and `size` are where to look; `children` is their number."""

    keys: Keys
    label: str
    text: str
    kind: str
    offset: int
    size: int
    children: int
    owner: Owner | None


@dataclass(frozen=True)
class Sizes:
    """Bytes. Only `by_kind` covers the whole file. A tensor counts towards the op of the first node that reads it."""

    by_kind: dict[str, int]
    by_tensor: dict[Owner, int]
    by_node: dict[Owner, int]
    by_op: dict[str, int]


def annotate(data: Source, schema: Source | None = None) -> Regions:
    """The regions that tile a file, each with its `offset`, `size`, `kind`, `path`, `value` and `target`.

    `data` is the path or the bytes of a `Scope`, or of a model that `load` opens. With `schema`, the path or the bytes
    of a .bfbs file, it is any FlatBuffer. A damaged file gives what is sound, and `.damage` says where it breaks.
    """
    return byte_map(data, schema).regions


def byte_map(
    source: Source, schema: Source | None = None, format: str | None = None, signature: str | None = None
) -> "ByteMap":
    annotations = Annotations(memoryview(content_of(source, "a file to annotate").data))
    if schema is not None:
        _annotate_by_schema(annotations, _read_schema(schema))
        return ByteMap(annotations, None)
    known = format_named(format) or format_of(annotations.data)
    known.annotate(annotations)
    if format is None and known.name == "onnx" and not annotations.by_keys.keys() & {("ir_version",), ("graph",)}:
        cause = (
            f"it is no {model_labels()} model and no Scope, or its start is damaged. "
            "Other FlatBuffers need their schema"
        )
        if kind := foreign_kind(annotations.data):
            cause = f"it is no model, but {kind}"
        annotations = Annotations(annotations.data)
        annotations.damage.append(Damage(0, 1, (), cause if len(annotations.data) else "it is empty"))
    return ByteMap(annotations, known, signature)


def _read_schema(source: Source) -> flat.Schema:
    content = content_of(source, "a compiled schema (.bfbs)")
    try:
        return flat.read_schema(content.data)
    except FormatError as error:
        label = "the schema" if content.path is None else content.label
        raise FormatError(
            f"{label} is no sound .bfbs file, as `flatc --binary --schema FILE.fbs` writes: {error}"
        ) from None


def _annotate_by_schema(annotations: Annotations, schema: flat.Schema) -> None:
    """A buffer may have a size prefix, and may lack the identifier that its schema declares."""
    data = annotations.data
    readings = [(schema, prefixed) for prefixed in (False, True) if _has_identifier(data, schema, prefixed)]
    if not readings and bytes(data[4:8]).isalnum():
        # Without an identifier those bytes are small numbers or padding, so this is another one.
        readings = [(schema, False)]
    elif not readings:
        bare = replace(schema, identifier=b"")
        has_prefix = int.from_bytes(data[:4], "little") == len(data) - 4
        readings = [(bare, True), (bare, False)] if has_prefix else [(bare, False)]
    sound = (reading for reading in readings if len(readings) > 1 and _is_sound(data, *reading))
    chosen, prefixed = next(sound, readings[0])
    flat.annotate(annotations, chosen, size_prefixed=prefixed)


def _has_identifier(data: memoryview, schema: flat.Schema, prefixed: bool) -> bool:
    return bool(schema.identifier) and data[4 + 4 * prefixed :][:4] == schema.identifier


def _is_sound(data: memoryview, schema: flat.Schema, prefixed: bool) -> bool:
    try:
        flat.verify(data, schema, size_prefixed=prefixed)
    except flat.DamageError:
        return False
    return True


class ByteMap:
    def __init__(self, annotations: Annotations, known: Format | None, signature: str | None = None) -> None:
        self._signature = signature
        self._annotations, self._known = annotations, known
        self.data, self.format = annotations.data, known.name if known else "flatbuffer"
        self.regions = Regions(annotations)

    def region_at(self, offset: int) -> Region:
        if not 0 <= offset < len(self.data):
            raise InvalidError(f"there is no byte {offset:,} in {len(self.data):,} bytes")
        return self.regions[index_at(self.regions, offset)]

    def regions_in(self, start: int, end: int) -> list[Region]:
        start, end = max(start, 0), min(end, len(self.data))
        return self.regions[index_at(self.regions, start) : index_at(self.regions, end - 1) + 1] if start < end else []

    def element_at(self, offset: int) -> Element | None:
        annotation = self.region_at(offset)._annotation
        raw = self._annotations.raw(annotation)
        count = annotation.decoding.count(raw)
        if not count or (index := annotation.decoding.index_at(raw, offset - annotation.offset)) >= count:
            return None
        element = annotation.decoding.element(raw, index)
        return replace(element, offset=annotation.offset + element.offset)

    def keys_at(self, offset: int) -> Keys | None:
        found = self.region_at(offset)._annotation
        if found.kind in ("padding", "unreached"):
            return None
        if found.kind != "vtable" and self.element_at(offset) and self._annotations.by_keys.get(found.keys) is found:
            return (*found.keys, found.decoding.index_at(self._annotations.raw(found), offset - found.offset))
        return found.keys

    def entry(self, keys: Sequence[str | int]) -> Entry:
        keys = tuple(keys)
        last = keys[-1] if keys else self.format
        label, owner = f"[{last}]" if isinstance(last, int) else last, self._owners.of(keys)
        annotation, below = self._annotations.by_keys.get(keys), self._tree.get(keys, ())
        if fault := self._faults.get(keys):
            return Entry(keys, label, fault.cause, "damaged", fault.offset, fault.size, len(below), owner)
        if annotation is not None:
            content = self._annotations.content(keys) or annotation
            text = content.decoding.text(self._annotations.raw(content))
            if content.kind == "length":
                text = f"list of {text}"
            elif content.kind == "table" and (name := self._annotations.value((*keys, "name"), str)):
                text = f"{text} {name[:100]!r}"
            count = len(below) or annotation.decoding.count(self._annotations.raw(annotation))
            return Entry(keys, label, text, content.kind, content.offset, content.size, count, owner)
        if below or not keys:
            # A struct, or a repeated field of a message: it has no bytes but those of its children.
            first = self.entry((*keys, below[0])) if below else None
            text = f"list of {len(below)}" if below and isinstance(below[0], int) else ""
            offset, size = (first.offset, first.size) if first else (0, 0)
            return Entry(keys, label, text, "vector" if text else "table", offset, size, len(below), owner)

        holder = self._annotations.by_keys.get(keys[:-1])
        if (
            holder is None
            or not isinstance(last, int)
            or not 0 <= last < holder.decoding.count(self._annotations.raw(holder))
        ):
            raise InvalidError(f"the file has no field {path_text(keys)}")
        element = holder.decoding.element(self._annotations.raw(holder), last)
        offset = holder.offset + element.offset
        return Entry(keys, element.label, element.text, holder.kind, offset, element.size, 0, owner)

    def children(self, keys: Sequence[str | int] = (), start: int = 0, limit: int = 200) -> list[Entry]:
        below: Sequence[str | int] = self._tree.get(tuple(keys)) or range(self.entry(keys).children)
        return [self.entry((*keys, key)) for key in below[start : start + limit]]

    def owner_at(self, offset: int) -> Owner | None:
        """Vtables are shared, so they have none."""
        annotation = self.region_at(offset)._annotation
        return None if annotation.kind == "vtable" else self._owners.of(annotation.keys)

    def op_of(self, owner: Owner) -> str:
        """The op that its bytes count towards; empty if there is none."""
        return self._owners.op(owner)

    def keys_of(self, owner: Owner) -> list[Keys]:
        regions = self.regions_of(owner)
        sizes = {
            keys: sum(region.size for region in regions if region._annotation.keys[: len(keys)] == keys)
            for keys, found in self._owners.by_keys.items()
            if found == owner
        }
        return sorted(sizes, key=lambda keys: -sizes[keys])

    def regions_of(self, owner: Owner) -> list[Region]:
        return [self.regions[index] for index in self._owned.get(owner, ())]

    @cached_property
    def sizes(self) -> Sizes:
        starts = self.regions._starts
        by_kind: Counter[str] = Counter()
        for (start, end), annotation in zip(pairwise(starts), self.regions._tiles, strict=True):
            by_kind[annotation.kind if annotation else gap_kind(self.data[start:end])] += end - start
        by_owner = Counter({owner: sum(starts[i + 1] - starts[i] for i in own) for owner, own in self._owned.items()})
        by_op: Counter[str] = Counter()
        for owner, size in by_owner.items():
            if op := self._owners.op(owner):
                by_op[op] += size
        return Sizes(
            dict(by_kind.most_common()),
            {owner: size for owner, size in by_owner.most_common() if owner.kind == "tensor"},
            {owner: size for owner, size in by_owner.most_common() if owner.kind == "node"},
            dict(by_op.most_common()),
        )

    @cached_property
    def _owners(self) -> Owners:
        if self._known and self._known.signature_owners and self._signature is not None:
            return self._known.signature_owners(self._annotations, self._signature)
        return self._known.owners(self._annotations) if self._known else Owners()

    @cached_property
    def _owned(self) -> dict[Owner, list[int]]:
        owned = defaultdict(list)
        for index, annotation in enumerate(self.regions._tiles):
            if annotation and annotation.kind != "vtable" and (owner := self._owners.of(annotation.keys)):
                owned[owner].append(index)
        return dict(owned)

    @cached_property
    def _faults(self) -> dict[Keys, Damage]:
        return {fault._keys: fault for fault in reversed(self._annotations.damage)}

    @cached_property
    def _tree(self) -> dict[Keys, list[str | int]]:
        below: dict[Keys, list[str | int]] = defaultdict(list)
        placed: set[Keys] = {()}
        for keys in (*self._annotations.by_keys, *self._faults):
            while keys not in placed:
                placed.add(keys)
                below[keys[:-1]].append(keys[-1])
                keys = keys[:-1]
        for parent in {keys[:-1] for keys in self._faults} & below.keys():
            # Damaged elements were placed last.
            if all(isinstance(key, int) for key in below[parent]):
                below[parent].sort()
        return dict(below)
