"""Files of boxes and of class names. The content decides how one is read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opscope_engine.data.boxes.coco import read_coco
from opscope_engine.data.boxes.columns import checked_columns
from opscope_engine.data.boxes.found import Boxes, BoxFile
from opscope_engine.data.boxes.tables import read_table
from opscope_engine.data.documents import is_document
from opscope_engine.data.labels import checked_class_names, parse_labels
from opscope_engine.data.tables import decode_text
from opscope_engine.formats.content import Source, content_of
from opscope_engine.memory import check_room

_BOX_FILES = "boxes as CSV, COCO JSON or YOLO text"


def read_boxes(
    source: Source,
    *,
    image_id: int | str | None = None,
    class_names: Any = None,
    box_format: str | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
) -> Boxes:
    """The boxes in a CSV, COCO JSON or YOLO text file, given by its path or its bytes.

    `image_id` is an id or a file name, for a file with several images. `class_names` is a labels file, a list or a
    dict. `box_format` says what four coordinates mean where the file does not. `columns` names the column or key of
    the "box" (one, or four), "score", "class", "class_name" or "image"; `None` there reads none.
    """
    file = box_file(*text_of(source, _BOX_FILES), box_format, columns)
    return file.boxes_of(file.chosen(image_id), class_names_of(class_names))


def box_file(text: str, label: str, box_format: str | None = None, columns: Any = None) -> BoxFile:
    file = (read_coco if is_document(text) else read_table)(text, label, box_format, checked_columns(columns))
    if box_format not in (None, file.box_format):
        remark = f"The file's boxes are {file.box_format}, so box_format={box_format!r} is not used."
        return replace(file, assumptions=(*file.assumptions, remark))
    return file


def text_of(source: Source, expected: str = _BOX_FILES) -> tuple[str, str]:
    """A file's text, and what messages call the file."""
    content = content_of(source, expected)
    check_room(len(content.data))
    return decode_text(bytes(content.data), content.label), content.label


def class_names_of(given: Any) -> dict[int, str]:
    if isinstance(given, str | os.PathLike):
        return parse_labels(*text_of(given, "a labels file or a list of names as class_names"))
    return checked_class_names(given)
