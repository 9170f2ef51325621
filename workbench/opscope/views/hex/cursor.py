"""Where the user is in a file, where they have been, and what the byte there means."""

from dataclasses import dataclass, replace

from opscope.views.graph.scene import Json
from opscope_engine.errors import InvalidError
from opscope_engine.flat import Keys
from opscope_engine.formats.byte_map.byte_map import ByteMap, Entry, Owner, text_of

MOST_SPANS = 400


@dataclass(frozen=True)
class Place:
    """A byte, and the line of the field tree that stands for it. `field` is set if that line was chosen as a whole."""

    offset: int
    keys: Keys | None
    owner: Owner | None
    field: Entry | None = None
    unfold: bool = False
    """Whether the tree should show that line's children too."""


def place_at(found: ByteMap, offset: int) -> Place:
    if isinstance(offset, bool) or not hasattr(offset, "__index__"):
        raise InvalidError(f"an offset is a whole number, not {offset!r}")
    offset = int(offset)
    return Place(offset, found.keys_at(offset), found.owner_at(offset))


def place_of_field(found: ByteMap, keys: Keys) -> Place:
    entry = found.entry(keys)
    # An empty list, or a field that is cut off, may lie just past the end.
    return Place(min(entry.offset, len(found.data) - 1), keys, entry.owner, entry)


def place_of_owner(found: ByteMap, owner: Owner) -> Place:
    """A weight's values, and otherwise the table that says most of the owner."""
    weights = [region for region in found.regions_of(owner) if region.kind == "weights"]
    if weights and owner.kind == "tensor":
        keys = found.keys_at(weights[0].offset)
        assert keys is not None
        return place_of_field(found, keys[:-1] if isinstance(keys[-1], int) else keys)
    return replace(place_of_field(found, found.keys_of(owner)[0]), unfold=True)


class Trail:
    """The place, with those before and after it as in a web browser."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.behind: list[Place] = []
        self.ahead: list[Place] = []

    def jump(self, place: Place) -> None:
        if place != self.place:
            self.behind.append(self.place)
            self.ahead.clear()
            self.place = place

    def retrace(self, forward: bool) -> None:
        source, sink = (self.ahead, self.behind) if forward else (self.behind, self.ahead)
        if source:
            sink.append(self.place)
            self.place = source.pop()


def printable(name: str) -> str:
    """A name from a damaged file may hold bytes that are no UTF-8, which JSON cannot carry."""
    return name.encode("utf-8", "backslashreplace").decode()


def meaning_at(found: ByteMap, offset: int) -> Json:
    region, element, owner = found.region_at(offset), found.element_at(offset), found.owner_at(offset)
    text = text_of(region)
    if region.target is not None:
        # The target is shown apart, as a link.
        text = text.removesuffix(f" → {region.target}")
    return {
        "offset": offset,
        "byte": found.data[offset],
        "kind": region.kind,
        "path": region.path,
        "text": printable(text),
        "span": [region.offset, region.offset + region.size],
        "target": region.target,
        "element": element
        and {"label": element.label, "text": element.text, "span": [element.offset, element.offset + element.size]},
        "owner": owner and {"kind": owner.kind, "name": printable(owner.name)},
    }


def meaning_text(meaning: Json) -> list[str]:
    """A meaning as lines of a repr."""
    owner, element, target = meaning["owner"], meaning["element"], meaning["target"]
    place = " ".join(filter(None, (meaning["kind"], meaning["path"])))
    place += f", of {owner['kind']} {owner['name']!r}" if owner else ""
    lines = [f"Byte {meaning['offset']:,} is 0x{meaning['byte']:02x}: {place}"]
    lines.append(f"  {meaning['text']}" + ("" if target is None else f", points to byte {target:,}"))
    return lines + ([f"  {element['label']} = {element['text']}"] if element else [])


def spans_of(found: ByteMap, owner: Owner | None, near: int) -> list[tuple[int, int]]:
    """The owner's runs of bytes; of very many, those nearest to an offset."""
    spans: list[tuple[int, int]] = []
    for region in found.regions_of(owner) if owner else ():
        start = spans.pop()[0] if spans and spans[-1][1] == region.offset else region.offset
        spans.append((start, region.offset + region.size))
    return sorted(sorted(spans, key=lambda span: abs(span[0] - near))[:MOST_SPANS])
