"""Class names: a name on each line, numbered lines, JSON, a YOLO data set's YAML, or TensorFlow's label map."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.data.boxes.coco import category_names, is_json, parse_json
from opscope_engine.errors import FormatError, InvalidError

_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;=]\s*|\s+)(\S.*)")
_MAP_ITEM = re.compile(r"^\s*item\s*\{([^{}]*)", re.MULTILINE)


def checked_class_names(given: Any) -> dict[int, str]:
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(label, int | np.integer) for label in given):
        return {int(label): str(name) for label, name in given.items()}
    if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str):
        return {label: str(name) for label, name in enumerate(given)}
    raise InvalidError(f"class_names must be a labels file, a list of names or a dict of them by number, not {given!r}")


def parse_labels(text: str, label: str) -> dict[int, str]:
    if is_json(text):
        names = _names_in(parse_json(text, label))
    elif re.search(r"^names\s*:", text, re.MULTILINE):
        names = _names_in(_parse_yaml(text, label))
    elif items := _MAP_ITEM.findall(text):
        names = dict(filter(None, map(_map_item, items)))
    else:
        names = _names_on_lines(text, label)
    if not names:
        raise FormatError(f"{label} has no class names; expected one on each line, or a list in JSON or YAML")
    return names


def _parse_yaml(text: str, label: str) -> Any:
    import yaml

    try:
        # This loader leaves all as text, so a class may be called "no".
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise FormatError(f"{label} is no sound YAML: {error}") from None


def _names_in(document: Any) -> dict[int, str]:
    if isinstance(document, dict):
        listed = next((document[key] for key in ("names", "id2label", "categories") if key in document), document)
    else:
        listed = document
    if isinstance(listed, dict):
        return {
            int(key): name for key, name in listed.items() if re.fullmatch(r"\d{1,9}", key) and isinstance(name, str)
        }
    if isinstance(listed, list) and all(isinstance(name, str) for name in listed):
        return dict(enumerate(listed))
    return category_names(listed)


def _map_item(item: str) -> tuple[int, str] | None:
    fields = {
        key: quoted or bare for key, _, quoted, bare in re.findall(r"(\w+)\s*:\s*(?:(['\"])(.*?)\2|(\d{1,9}))", item)
    }
    name = fields.get("display_name") or fields.get("name")
    return (int(fields["id"]), name) if name and fields.get("id", "").isdecimal() else None


def _names_on_lines(text: str, label: str) -> dict[int, str]:
    """Empty lines and comments are no classes."""
    lines = [line for each in text.split("\n") if (line := each.strip().rstrip(",;")) and not line.startswith("#")]
    found = [_NUMBERED.fullmatch(line) for line in lines]
    # A title and a header may stand above numbered lines.
    start = next((index for index, match in enumerate(found[:3]) if match), len(found))
    numbered = [match for match in found[start:] if match]
    if len(numbered) <= start or len(numbered) < len(found) - start:
        return dict(enumerate(line.strip('"') for line in lines))
    names = {int(match[1]): match[2].strip("'\"") for match in numbered}
    if len(names) < len(numbered):
        raise FormatError(f"{label} seems to number its classes, but has a number twice. Give each line its own")
    return names
