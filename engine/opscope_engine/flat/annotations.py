"""What a walk has found in a file, in the order of the walk. Annotations may leave gaps, and may overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any

import numpy as np

from opscope_engine.flat.damage import Damage, Keys
from opscope_engine.flat.decoding import Decoding, Stated
from opscope_engine.tensors import MAX_RANK


@dataclass(slots=True, eq=False)
class Annotation:
    """Not frozen: there may be millions, and a format may know more of one than its schema does."""

    offset: int
    size: int
    kind: str
    keys: Keys
    decoding: Decoding
    target: int | None = None


class Annotations:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.found: list[Annotation] = []
        self.damage: list[Damage] = []
        self.by_keys: dict[Keys, Annotation] = {}
        """The last annotation of each value, which is its content: a string comes after its offset and its length."""
        self._by_target: dict[int, Keys] = {}

    def add(self, offset: int, size: int, kind: str, keys: Keys, decoding: Decoding, target: int | None = None) -> None:
        annotation = self.by_keys[keys] = Annotation(offset, size, kind, keys, decoding, target)
        self.found.append(annotation)
        if target is not None and kind != "table":
            self._by_target.setdefault(target, keys)

    def raw(self, annotation: Annotation) -> memoryview:
        return self.data[annotation.offset : annotation.offset + annotation.size]

    def content(self, keys: Keys) -> Annotation | None:
        """That of a value, also if it is shared, and so was annotated under other keys. `None` if it is not sound."""
        annotation = self.by_keys.get(keys)
        if annotation is not None and annotation.kind != "table" and annotation.target in self._by_target:
            annotation = self.by_keys[self._by_target[annotation.target]]
            return annotation if annotation.target is None or annotation.kind == "table" else None
        return annotation

    def value(self, keys: Keys, expected: type | UnionType, default: Any = None) -> Any:
        """The decoded value, if it is there and of the type expected."""
        annotation = self.content(keys)
        value = None if annotation is None else annotation.decoding.value(self.raw(annotation))
        return value if isinstance(value, expected) else default

    def text(self, keys: Keys, default: str = "") -> str:
        return str(self.value(keys, str, default))

    def shape(self, keys: Keys) -> tuple[int, ...]:
        """A vector of sizes. A damaged one may be huge, so it is cut just past the highest rank."""
        return tuple(self.value(keys, np.ndarray, np.empty(0))[: MAX_RANK + 1].tolist())

    def picked(self, keys: Keys, names: Sequence[str]) -> tuple[str, ...]:
        """The names that a vector of indices stands for, without those that are out of range."""
        indices = self.value(keys, np.ndarray, np.empty(0)).tolist()
        return tuple(names[index] for index in indices if 0 <= index < len(names))

    def set_weights(self, keys: Keys, decoding: Decoding) -> None:
        """Show a vector as a tensor's values, if it is sound."""
        if (vector := self.content(keys)) and vector.kind == "vector":
            vector.kind, vector.decoding = "weights", decoding

    def listed(self, keys: Keys) -> Iterator[Keys]:
        """The elements of a list, where they have annotations of their own."""
        index = 0
        while (*keys, index) in self.by_keys:
            yield (*keys, index)
            index += 1

    def values(self, keys: Keys, expected: type, default: Any = None) -> Iterator[Any]:
        return (self.value(element, expected, default) for element in self.listed(keys))

    def tables(self, *names: str) -> list[tuple[str, Keys]]:
        """The tables or messages of these types. An outer one comes before those in it."""
        return [
            (annotation.decoding.known, annotation.keys)
            for annotation in self.found
            if annotation.kind == "table"
            and isinstance(annotation.decoding, Stated)
            and annotation.decoding.known in names
        ]
