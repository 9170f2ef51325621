"""COCO's JSON: a list of results, or an annotation file. Other programs' lists differ in their keys."""

import sys
from typing import Any

from opscope_engine.data.boxes.columns import USUAL_NAMES, Assigned, Columns, stated_format
from opscope_engine.data.boxes.found import BoxFile, Entry, NoBoxes, is_class_number
from opscope_engine.data.documents import parse_document, whole_number, without_repeats
from opscope_engine.errors import FormatError

_EXPECTED = 'expected COCO results, [{"image_id", "category_id", "bbox", "score"}, ...], or a file with "annotations"'
_ROLES = ("score", "class", "class_name", "image")


def read_coco(text: str, label: str, box_format: str | None, assigned: Assigned) -> BoxFile:
    document = parse_document(text, label)
    whole = document if isinstance(document, dict) else {"annotations": document}
    records = whole.get("annotations")
    if not isinstance(records, list):
        raise NoBoxes(f"{label} has no boxes; {_EXPECTED}")
    names = list(dict.fromkeys(key for record in _objects(records) for key in record if isinstance(key, str)))
    columns = Columns(names, assigned if records else {}, label)
    box = [names[column] for column in columns.assigned("box") or columns.all_of([USUAL_NAMES["box"]])]
    if records and not box:
        raise NoBoxes(f"{label} has no boxes; {_EXPECTED}")
    keys = {role: names[column] for role in _ROLES if (column := columns.one(role)) is not None}
    listed = [image for image in _objects(whole.get("images")) if "id" in image]
    images: dict[str, list[Entry]] = {_image_id(image["id"]): [] for image in listed}
    class_names = {}
    for index, record in enumerate(records):
        entry = _entry(record, box, keys, f"{label}, box {index:,}")
        images.setdefault(_image_id(record.get(keys.get("image"), "")), []).append(entry)
        name = record.get(keys.get("class_name"))
        if isinstance(entry.label, int) and isinstance(name, str) and whole_number(name) is None:
            class_names[entry.label] = name
    file_names = {_image_id(image["id"]): str(image["file_name"]) for image in listed if "file_name" in image}
    is_coco = not records or (box == ["bbox"] and ("category_id" in names or "images" in whole))
    box_format, doubts = stated_format("xywh" if is_coco else ", ".join(box), box_format)
    class_names |= category_names(whole.get("categories"), label)
    return BoxFile(label, images or {"": []}, box_format, None, class_names, file_names, doubts, columns.ignored())


def category_names(categories: Any, label: str) -> dict[int, str]:
    named = [(whole_number(each.get("id")), str(each["name"])) for each in _objects(categories) if "name" in each]
    return without_repeats(((number, name) for number, name in named if number is not None), label)


def _objects(listed: Any) -> list[dict[Any, Any]]:
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _image_id(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (type(value) is int and abs(value) < sys.float_info.max)


def _entry(record: Any, box_keys: list[str], keys: dict[str, str], place: str) -> Entry:
    values = [record.get(key) for key in box_keys] if isinstance(record, dict) else [record]
    box = values[0] if len(values) == 1 else values
    if not (isinstance(record, dict) and isinstance(box, list | tuple) and len(box) == 4 and all(map(_is_number, box))):
        raise FormatError(f'{place}: expected four numbers as its "{", ".join(box_keys)}", but found {box!r:.60}')
    class_key = keys.get("class", keys.get("class_name"))
    score, category = record.get(keys.get("score")), record.get(class_key)
    if score is not None and not _is_number(score):
        raise FormatError(f'{place}: expected a number as its "{keys["score"]}", but found {score!r:.60}')
    number = whole_number(category)
    if category is None or (isinstance(category, str) and number is None):
        return Entry(box, score, category)
    if number is None or not is_class_number(number):
        raise FormatError(f'{place}: expected a whole number as its "{class_key}", but found {category!r:.60}')
    return Entry(box, score, number)
