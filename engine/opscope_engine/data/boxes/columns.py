"""Which of a table's columns, or of a record's keys, hold the box, the score, the class and the image."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

from opscope_engine.data.tables import header_key
from opscope_engine.errors import FormatError, InvalidError

Assigned: TypeAlias = Mapping[str, tuple[str, ...]]
"""The user's columns by role: none, one, or four for a box."""


def _joined(*parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, map("".join, product(*parts))))


_PREDICTED = ("", "det", "detection", "pred", "predicted")
_CLASSES = ("class", "category", "label", "cls")
_PICTURES = ("image", "img", "picture", "photo", "file", "frame")
USUAL_NAMES = {
    "box": ("bbox", "box", "bounding_box", "bboxes", "boxes", "xyxy", "xywh"),
    "score": (
        *_joined(_PREDICTED, ("score", "scores", "confidence", "conf", "probability", "prob")),
        *_joined(("confidence", "conf", "box", "bbox"), ("score",)),
    ),
    "class": (
        *_joined(_CLASSES, ("id", "idx", "index", "no", "number")),
        *_joined(_PREDICTED, (*_CLASSES, "classes", "labels")),
    ),
    "class_name": (*_joined(_CLASSES, ("name",)), "name", "label", "class", "category"),
    "image": (*_joined(_PICTURES, ("id", "", "name", "path", "file", "idx", "index", "no", "num", "number")), "path"),
}
"""In order of preference."""


def checked_columns(given: Any) -> Assigned:
    example = 'such as {"score": "p", "image": "shot"}'
    if not isinstance(given, Mapping | None):
        raise InvalidError(f"columns must be a dict {example}, not {given!r}")
    assigned = {}
    for role, value in (given or {}).items():
        if role not in USUAL_NAMES:
            raise InvalidError(f"columns has the keys {', '.join(USUAL_NAMES)}, {example}; not {role!r}")
        names = () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
        if len(names) not in ((1, 4) if role == "box" else (0, 1)) or not all(isinstance(name, str) for name in names):
            expected = "a column's name, or four" if role == "box" else "a column's name, or None"
            raise InvalidError(f"columns[{role!r}] must be {expected}, not {value!r}")
        assigned[role] = names
    return assigned


class Columns:
    """Finds columns, apart from letter case and punctuation, and remembers which were never asked for."""

    def __init__(self, names: Sequence[str], assigned: Assigned, label: str) -> None:
        self._names, self._keys, self._label = names, list(map(header_key, names)), label
        self._assigned = {role: list(map(self._stated, given)) for role, given in assigned.items()}
        self._reserved = {column for columns in self._assigned.values() for column in columns}
        self._used = set(self._reserved)

    def assigned(self, role: str) -> list[int]:
        return self._assigned.get(role, [])

    def one(self, role: str) -> int | None:
        if role in self._assigned:
            return next(iter(self._assigned[role]), None)
        return next(iter(self.all_of([USUAL_NAMES[role]])), None)

    def all_of(self, choices: Sequence[Sequence[str]]) -> list[int]:
        """For each choice, the column of its first name that there is. Nothing, unless each has one."""
        found = []
        for names in choices:
            free = [self._keys.index(key) for key in map(header_key, names) if key in self._keys]
            found += [column for column in free if column not in self._reserved][:1]
        if len(found) < len(choices):
            return []
        for key in (self._keys[column] for column in found):
            if (count := self._keys.count(key)) > 1:
                raise FormatError(f"{self._label} has {count} columns named {key!r}. Keep one of them")
        self._used.update(found)
        return found

    def ignored(self) -> tuple[str, ...]:
        return tuple(name for column, name in enumerate(self._names) if name and column not in self._used)

    def _stated(self, name: str) -> int:
        if name in self._names:
            return self._names.index(name)
        if header_key(name) not in self._keys:
            raise InvalidError(f"{self._label} has no column {name!r}; it has {', '.join(self._names)[:200]}")
        return self._keys.index(header_key(name))


def stated_format(name: str, box_format: str | None) -> tuple[str, tuple[str, ...]]:
    """What the four numbers in the column `name` mean, and the doubt about that."""
    if header_key(name) in ("xyxy", "xywh"):
        return header_key(name), ()
    doubt = (
        f"The file does not say what the numbers of {name!r} mean. They are taken for left, top, width and height, "
        "as in COCO. If they are corners, choose the format xyxy."
    )
    return box_format or "xywh", () if box_format else (doubt,)
