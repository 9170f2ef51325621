"""What a walk has found in a file, in the order of the walk. Marks may leave gaps, and may overlap."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Any

from opscope_engine.flat.damage import Damage, Keys
from opscope_engine.flat.decoding import Decoding, Stated


@dataclass(slots=True, eq=False)
class Mark:
    """Not frozen: there may be millions, and a format may know more of one than its schema does."""

    offset: int
    size: int
    kind: str
    keys: Keys
    decoding: Decoding
    target: int | None = None


class Marks:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.found: list[Mark] = []
        self.damage: list[Damage] = []
        self.by_keys: dict[Keys, Mark] = {}
        """The last mark of each value, which is its content: a string comes after its offset and its length."""
        self._by_target: dict[int, Keys] = {}

    def add(self, offset: int, size: int, kind: str, keys: Keys, decoding: Decoding, target: int | None = None) -> None:
        mark = self.by_keys[keys] = Mark(offset, size, kind, keys, decoding, target)
        self.found.append(mark)
        if target is not None and kind != "table":
            self._by_target.setdefault(target, keys)

    def raw(self, mark: Mark) -> memoryview:
        return self.data[mark.offset : mark.offset + mark.size]

    def content(self, keys: Keys) -> Mark | None:
        """The mark of a value, also if it is shared, and so was marked under other keys. `None` if it is not sound."""
        mark = self.by_keys.get(keys)
        if mark is not None and mark.kind != "table" and mark.target in self._by_target:
            mark = self.by_keys[self._by_target[mark.target]]
            return mark if mark.target is None or mark.kind == "table" else None
        return mark

    def value(self, keys: Keys, expected: type | UnionType, default: Any = None) -> Any:
        """The decoded value, if it is there and of the type expected."""
        mark = self.content(keys)
        value = None if mark is None else mark.decoding.value(self.raw(mark))
        return value if isinstance(value, expected) else default

    def listed(self, keys: Keys) -> Iterator[Keys]:
        """The elements of a list, where they have marks of their own."""
        index = 0
        while (*keys, index) in self.by_keys:
            yield (*keys, index)
            index += 1

    def values(self, keys: Keys, expected: type, default: Any = None) -> Iterator[Any]:
        return (self.value(element, expected, default) for element in self.listed(keys))

    def tables(self, *names: str) -> list[tuple[str, Keys]]:
        """The tables or messages of these types. An outer one comes before those in it."""
        return [
            (mark.decoding.known, mark.keys)
            for mark in self.found
            if mark.kind == "table" and isinstance(mark.decoding, Stated) and mark.decoding.known in names
        ]
