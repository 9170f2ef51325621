"""COCO's JSON: a list of results, or an annotation file."""

import json
import sys
from typing import Any

from opscope_engine.data.boxes.found import BoxFile, Entry, NoBoxes, is_class_number
from opscope_engine.errors import FormatError

_EXPECTED = 'expected COCO results, [{"image_id", "category_id", "bbox", "score"}, ...], or a file with "annotations"'


def is_json(text: str) -> bool:
    return text.lstrip().startswith(("[", "{")) or '"bbox":' in text


def parse_json(text: str, label: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise FormatError(f"{label}, line {error.lineno:,}, column {error.colno:,}: no JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise FormatError(f"{label} is JSON that is nested too deeply, or has too long a number") from None


def read_coco(text: str, label: str) -> BoxFile:
    document = parse_json(text, label)
    whole = document if isinstance(document, dict) else {"annotations": document}
    records = whole.get("annotations")
    if not isinstance(records, list) or (records and not any("bbox" in record for record in _objects(records))):
        raise NoBoxes(f"{label} has no boxes; {_EXPECTED}")
    listed = [image for image in _objects(whole.get("images")) if "id" in image]
    images: dict[str, list[Entry]] = {str(image["id"]): [] for image in listed}
    for index, record in enumerate(records):
        entry = _entry(record, f"{label}, box {index:,}")
        images.setdefault(str(record.get("image_id", "")), []).append(entry)
    file_names = {str(image["id"]): str(image["file_name"]) for image in listed if "file_name" in image}
    return BoxFile(label, images or {"": []}, "xywh", None, category_names(whole.get("categories")), file_names)


def category_names(categories: Any) -> dict[int, str]:
    named = [each for each in _objects(categories) if isinstance(each.get("id"), int) and "name" in each]
    return {each["id"]: str(each["name"]) for each in named}


def _objects(listed: Any) -> list[dict[str, Any]]:
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (type(value) is int and abs(value) < sys.float_info.max)


def _entry(record: Any, place: str) -> Entry:
    box = record.get("bbox") if isinstance(record, dict) else record
    if not (isinstance(record, dict) and isinstance(box, list) and len(box) == 4 and all(map(_is_number, box))):
        raise FormatError(f'{place}: expected a "bbox" of x, y, width and height, but found {box!r:.60}')
    score, category = record.get("score"), record.get("category_id")
    if score is not None and not _is_number(score):
        raise FormatError(f'{place}: expected a number as its "score", but found {score!r:.60}')
    if category is None or isinstance(category, str):
        return Entry(box, score, category)
    if not (_is_number(category) and is_class_number(category)):
        raise FormatError(f'{place}: expected a whole number as its "category_id", but found {category!r:.60}')
    return Entry(box, score, int(category))
