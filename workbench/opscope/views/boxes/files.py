"""The files that a lab has open: one of boxes, one of class names, and a picture."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from PIL.Image import Image

from opscope.views.boxes import case as nms_case
from opscope.views.boxes.case import Case
from opscope.views.boxes.doubts import looks_normalised, telling_boxes
from opscope_engine.analysis.nms.functions import own_copy
from opscope_engine.analysis.nms.inputs import checked_candidates
from opscope_engine.data.boxes.found import COLUMNS_ADVICE, Boxes, BoxFile
from opscope_engine.data.boxes.reading import box_file, class_names_of, text_of
from opscope_engine.errors import InvalidError

_MOST_IMAGES_LISTED = 5000
_ROLES = ("score", "class", "image")


@dataclass(frozen=True, eq=False)
class BoxText:
    """A file of boxes, kept so that it can be read again. `columns` are those that the user has assigned, by role."""

    text: str
    label: str
    box_format: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    def read(self) -> BoxFile:
        return box_file(self.text, self.label, self.box_format, self.columns)

    def assigning(self, role: str, column: str) -> "BoxText":
        """A column has one role. An empty name gives the role back to the column that is usual for it."""
        others = {other: name for other, name in self.columns.items() if other != role and name != column}
        return replace(self, columns=others | ({role: column} if column else {}))


@dataclass(frozen=True, eq=False)
class OpenFiles:
    file: BoxFile | None = None
    image: str = ""
    class_names: Mapping[int, str] = field(default_factory=dict)
    titles: Mapping[str, str] = field(default_factory=dict)
    """The names of the files, under "boxes", "labels" and "picture"."""
    folder: Path = Path()
    """Where the last one lay."""
    source: BoxText | None = None

    @cached_property
    def boxes(self) -> Boxes | None:
        return self.file.boxes_of(self.image, self.class_names) if self.file else None

    def with_title(self, kind: str, title: str) -> "OpenFiles":
        return replace(self, titles={**self.titles, kind: title})

    def with_boxes(self, source: BoxText, title: str, image_id: object = None) -> "OpenFiles":
        """Without `image_id`, the image is the one named like the picture, or else the first."""
        file = source.read()
        if image_id is None:
            opened = replace(self, file=file, source=source, image=next(iter(file.images))).at_picture()
        else:
            opened = replace(self, file=file, source=source, image=file.chosen(image_id))
        return opened.with_title("boxes", title)

    def with_column(self, role: str, column: str) -> "OpenFiles":
        if self.source is None:
            return self
        files = self.with_boxes(self.source.assigning(role, column), self.titles["boxes"])
        return replace(files, image=self.image) if files.file and self.image in files.file.images else files

    def at_picture(self) -> "OpenFiles":
        found = self.file.matching(self.titles["picture"]) if self.file and "picture" in self.titles else []
        return replace(self, image=found[0]) if len(found) == 1 else self

    def remarks(self) -> list[str]:
        """What was assumed, and which of several images this is, unless the picture is that one."""
        if self.file is None or self.boxes is None:
            return []
        remarks, picture = list(self.boxes.assumptions), self.titles.get("picture")
        if len(self.file.images) > 1 and not (picture and self.image in self.file.matching(picture)):
            place = f"on {picture!r}" if picture else f"one of {len(self.file.images):,} images"
            remarks.append(f"These are the boxes of {self.file.title_of(self.image)!r}, {place}.")
        return remarks

    def message(self) -> dict[str, Any]:
        images = [*islice(self.file.images, _MOST_IMAGES_LISTED), self.image] if self.file else []
        assigned = self.source.columns if self.source else {}
        return {
            "titles": list(self.titles.values()),
            "images": [(image, self.file.title_of(image)) for image in dict.fromkeys(images)] if self.file else [],
            "image": self.image,
            "assumptions": [remark.removesuffix(COLUMNS_ADVICE) for remark in self.remarks()],
            "columns": sorted({*assigned.values(), *self.file.ignored}) if self.file else [],
            "assigned": {role: assigned.get(role, "") for role in _ROLES},
        }


def given_files(boxes: Any, class_names: Any, image: Any, image_id: object, box_format: Any) -> OpenFiles:
    """Those of a lab's arguments that are paths."""
    files = OpenFiles(class_names=class_names_of(class_names))
    for kind, given in (("labels", class_names), ("picture", image)):
        if isinstance(given, str | os.PathLike):
            files = files.with_title(kind, Path(given).name)
    if isinstance(boxes, str | os.PathLike):
        return files.with_boxes(BoxText(*text_of(boxes), box_format), Path(boxes).name, image_id)
    if image_id is not None:
        raise InvalidError("image_id chooses among the images of a file of boxes, but no such file is given")
    return files


def with_file_boxes(case: Case, boxes: Boxes) -> Case:
    """The thresholds stay as they are."""
    candidates = own_copy(checked_candidates(boxes.boxes, boxes.scores, boxes.classes))
    case = replace(case, candidates=candidates, class_names=boxes.class_names)
    return nms_case.with_settings(case, 0, {"box_format": boxes.box_format})


def on_picture(case: Case, picture: Image | None, normalized: bool | None) -> Case:
    """With `normalized` as `None`, the boxes' range decides."""
    if normalized is None:
        telling = telling_boxes(case.candidates, case.sides[0].score_threshold)
        normalized = bool(picture) and looks_normalised(telling)
    placement = replace(case.placement, picture_size=picture.size if picture else None, normalized=normalized)
    return replace(case, placement=placement)
