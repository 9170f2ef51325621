"""Class names: a name on each line, numbered lines, JSON, a YOLO data set's YAML, or TensorFlow's label map."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.data.boxes.coco import category_names
from opscope_engine.data.documents import is_document, parse_document, whole_number
from opscope_engine.data.label_lines import names_on_lines
from opscope_engine.errors import FormatError, InvalidError

_ASSIGNMENT = re.compile(r"\A\s*[A-Za-z_]\w*\s*=\s*(?=[\[{])")
_BARE_LIST = re.compile(r"\s*(?:\[[^\[\]'\"{]*,[^\[\]]*\]|\{\s*\d+\s*:\s*[^\s'\"\[(][^{}]*\})\s*")
"""YAML's `[cat, dog]` and `{0: cat}`."""

_KEYS = ("names", "id2label", "categories", "classes", "labels")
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
    text = _ASSIGNMENT.sub("", text)
    if is_document(text) and not _BARE_LIST.fullmatch(text):
        names = _names_in(parse_document(text, label))
    elif _BARE_LIST.fullmatch(text) or re.search(r"^names\s*:", text, re.MULTILINE):
        names = _names_in(_parse_yaml(text, label))
    elif items := _MAP_ITEM.findall(text):
        names = dict(filter(None, map(_map_item, items)))
    else:
        names = names_on_lines(text, label)
    if not names:
        raise FormatError(f"{label} has no class names; expected one on each line, or a list in JSON or YAML")
    # Pasted from a web page, a name would not match the same one in a file of boxes.
    return {number: re.sub(r"(?<=\S)\xa0(?=\S)", " ", name) for number, name in names.items()}


def _parse_yaml(text: str, label: str) -> Any:
    import yaml

    try:
        # This loader leaves all as text, so a class may be called "no".
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise FormatError(f"{label} is no sound YAML: {error}") from None


def _names_in(document: Any) -> dict[int, str]:
    if isinstance(document, dict):
        lists = (document[key] for key in _KEYS if isinstance(document.get(key), dict | list))
        listed = next(lists, document)
    else:
        listed = document
    if isinstance(listed, dict):
        if all(isinstance(name, str) and type(number) is int for name, number in listed.items()):
            listed = {number: name for name, number in listed.items()}
        # Keras lists a WordNet id before each name.
        names = {whole_number(key): name[-1] if name and type(name) is list else name for key, name in listed.items()}
        return {number: name for number, name in names.items() if number is not None and isinstance(name, str)}
    if isinstance(listed, list | tuple) and all(isinstance(name, str) for name in listed):
        return dict(enumerate(listed))
    return category_names(listed)


def _map_item(item: str) -> tuple[int, str] | None:
    fields = {
        key: quoted or bare for key, _, quoted, bare in re.findall(r"(\w+)\s*:\s*(?:(['\"])(.*?)\2|(\d{1,9}))", item)
    }
    name = fields.get("display_name") or fields.get("name")
    return (int(fields["id"]), name) if name and fields.get("id", "").isdecimal() else None
