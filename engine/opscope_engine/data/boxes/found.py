"""What a file of boxes holds."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np

from opscope_engine.data.tables import header_key
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.tensors import Array

COLUMNS_ADVICE = " To read one as the score, class or image, name it in read_boxes(columns=)."

_LISTED = 6
_MOST_CLASSES = 2**31


class NoBoxes(FormatError):
    """The file is text, but about something else. It may be a labels file."""


@dataclass(frozen=True, eq=False, repr=False)
class Boxes:
    """The boxes of one picture, with the file's own numbers."""

    boxes: Array
    """float32 `[N, 4]`, in `box_format`."""
    scores: Array
    classes: Array | None
    class_names: dict[int, str]
    box_format: str
    normalized: bool | None
    """Whether coordinates run from 0 to 1. `None` if the file's format does not say."""
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([f"<Boxes: {len(self.scores):,} as {self.box_format}>", *self.assumptions])


class Entry(NamedTuple):
    box: Sequence[float]
    score: float | None
    label: int | str | None


@dataclass(frozen=True, eq=False)
class BoxFile:
    label: str
    images: Mapping[str, Sequence[Entry]]
    """By the image's id as text. A file that names no image has one, under an empty id."""
    box_format: str
    normalized: bool | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    file_names: Mapping[str, str] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """The columns or keys that were not read."""

    def title_of(self, image: str) -> str:
        return self.file_names.get(image, image)

    def matching(self, wanted: object) -> list[str]:
        """The images with this id or file name; or else with its stem, which COCO makes of the id and zeros."""
        exact = [image for image in self.images if str(wanted) in (image, self.title_of(image))]
        return exact or [image for image in self.images if _stem(self.title_of(image)) == _stem(str(wanted))]

    def chosen(self, wanted: object) -> str:
        """With `None`, the only image."""
        if list(self.images) == [""]:
            return ""
        found = list(self.images) if wanted is None else self.matching(wanted)
        if len(found) == 1:
            return found[0]
        among = found or list(self.images)
        listed = ", ".join(repr(self.title_of(image)) for image in among[:_LISTED]) + ", …" * (len(among) > _LISTED)
        if not found:
            raise InvalidError(f"{self.label} has no image {wanted!r}; it has {listed}")
        raise InvalidError(f"{self.label} has boxes of {len(found):,} images. Choose one with image_id=: {listed}")

    def boxes_of(self, image: str, names: Mapping[int, str]) -> Boxes:
        """`names` count before the file's own."""
        entries, assumptions = self.images[image], list(self.assumptions)
        if unscored := sum(entry.score is None for entry in entries):
            none = "No column is known to be the score" if self.ignored else "The file has no scores"
            which = none if unscored == len(entries) else f"{unscored:,} of the boxes have no score"
            assumptions.append(f"{which}, so each counts as 1.")
        assumptions += self._on_ignored()
        names = self._with_own_words({**self.class_names, **names})
        if not entries and list(self.images) == [""]:
            assumptions.append("The file has no boxes.")
        assumptions += _doubts_on_spelling(entry.label for entry in entries)
        numbers = {name: number for number, name in reversed(names.items())}
        labels = [numbers[entry.label] if isinstance(entry.label, str) else entry.label for entry in entries]
        has_classes = any(label is not None for label in labels)
        if has_classes and None in labels:
            raise FormatError(f"{self.label} gives a class for some boxes, but none for {labels.count(None):,} of them")
        with np.errstate(over="ignore"):
            boxes = np.array([entry.box for entry in entries], np.float32).reshape(-1, 4)
            scores = np.array([1 if entry.score is None else entry.score for entry in entries], np.float32)
        classes = np.array(labels, np.int64) if has_classes else None
        return Boxes(boxes, scores, classes, names, self.box_format, self.normalized, tuple(assumptions))

    def _on_ignored(self) -> list[str]:
        if not self.ignored:
            return []
        merged = " All boxes count as one picture's." if list(self.images) == [""] else ""
        return [f"Ignored: {', '.join(map(repr, self.ignored))}.{merged}{COLUMNS_ADVICE}"]

    def _with_own_words(self, names: dict[int, str]) -> dict[int, str]:
        """A class that is given as a word, and has no number yet, gets the same one in all of the file's images."""
        words = {entry.label for entries in self.images.values() for entry in entries if isinstance(entry.label, str)}
        return names | dict(enumerate(sorted(words - {*names.values()}), max(names, default=-1) + 1))


def _doubts_on_spelling(labels: Iterable[int | str | None]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for word in sorted({label for label in labels if isinstance(label, str)}):
        alike.setdefault(header_key(unicodedata.normalize("NFKC", word)), []).append(word)
    listed = [" and ".join(map(ascii, words)) for words in alike.values() if len(words) > 1]
    return [f"{words} are spelt differently, so they count as different classes." for words in listed]


def is_class_number(number: float) -> bool:
    return abs(number) < _MOST_CLASSES and number == int(number)


def _stem(name: str) -> str:
    """A Windows path takes either kind of slash."""
    return PureWindowsPath(name).stem.casefold().lstrip("0")
