"""From annotations to regions that tile a file, with no gap and no overlap."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, overload

from opscope_engine.flat.annotations import Annotation, Annotations
from opscope_engine.flat.damage import Damage, path_text
from opscope_engine.flat.decoding import BYTES, Stated

_MOST_PADDING = 63


@dataclass(frozen=True, repr=False)
class Region:
    """Bytes of a file that mean one thing. `target` is the offset that they point to, if they do."""

    offset: int
    size: int
    kind: str
    path: str
    target: int | None
    _annotation: Annotation = field(compare=False)
    _raw: memoryview = field(compare=False)
    """All of the annotation's bytes, of which the region is only a part if something else lies inside it."""

    @property
    def value(self) -> Any:
        """A number, text, an enum's name, an array over the file's bytes, a table's type, or the cause of damage."""
        return self._annotation.decoding.value(self._raw)

    def __repr__(self) -> str:
        place = f"{self.offset}+{self.size} {self.kind} {self.path}".rstrip()
        return f"<Region {place}: {text_of(self)}>"


def text_of(region: Region) -> str:
    """The region's value as exact text, cut short if it is long."""
    text = region._annotation.decoding.text(region._raw)
    return text if region.target is None else f"{text} → {region.target}"


class Regions(Sequence[Region]):
    """Every byte of a file in exactly one region, in the file's order."""

    def __init__(self, annotations: Annotations) -> None:
        self._annotations = annotations
        self._starts, self._tiles = _tile(annotations)

    @property
    def damage(self) -> tuple[Damage, ...]:
        """Where the file breaks, each with `.offset`, `.path` and `.cause`. It is empty for a sound file."""
        return tuple(self._annotations.damage)

    def __len__(self) -> int:
        return len(self._tiles)

    @overload
    def __getitem__(self, index: int) -> Region: ...
    @overload
    def __getitem__(self, index: slice) -> list[Region]: ...
    def __getitem__(self, index: int | slice) -> Region | list[Region]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        index = range(len(self))[index]
        offset, size = self._starts[index], self._starts[index + 1] - self._starts[index]
        tile = self._tiles[index]
        tile = tile or Annotation(offset, size, gap_kind(self._annotations.data[offset : offset + size]), (), BYTES)
        return Region(offset, size, tile.kind, path_text(tile.keys), tile.target, tile, self._annotations.raw(tile))

    def __repr__(self) -> str:
        verdict = f"damaged {self.damage[0]}" if self.damage else "sound"
        return f"<{len(self):,} regions of {len(self._annotations.data):,} bytes, {verdict}>"


def gap_kind(raw: memoryview) -> str:
    return "padding" if len(raw) <= _MOST_PADDING and not any(raw) else "unreached"


def index_at(regions: Regions, offset: int) -> int:
    return bisect_right(regions._starts, offset) - 1


def _tile(annotations: Annotations) -> tuple[list[int], list[Annotation | None]]:
    """Where each tile starts, and then the end; and each tile's annotation, or `None` for a gap.

    Of two that overlap, the one that starts later lies on top. At one offset damage wins, and then the first found.
    """
    size, damage = len(annotations.data), annotations.damage
    broken = [Annotation(fault.offset, fault.size, "damaged", fault._keys, Stated(fault.cause)) for fault in damage]
    ordered = [each for each in reversed(broken + annotations.found) if each.size and each.offset < size]
    ordered.sort(key=attrgetter("offset"))
    ordered.append(Annotation(size, 0, "", (), BYTES))

    starts: list[int] = []
    tiles: list[Annotation | None] = []
    begun: list[Annotation] = []
    at = 0
    for annotation in ordered:
        while at < annotation.offset:
            while begun and begun[-1].offset + begun[-1].size <= at:
                begun.pop()
            top = begun[-1] if begun else None
            starts.append(at)
            tiles.append(top)
            at = min(top.offset + top.size, annotation.offset) if top else annotation.offset
        begun.append(annotation)
    return [*starts, size], tiles
