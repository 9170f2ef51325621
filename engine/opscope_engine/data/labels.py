"""Class names: a name on each line, numbered lines, JSON, a YOLO data set's YAML, or TensorFlow's label map."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.data.boxes.coco import category_names
from opscope_engine.data.documents import is_document, parse_document, whole_number, without_repeats
from opscope_engine.data.label_lines import BE_PLAIN, names_on_lines
from opscope_engine.errors import FormatError, InvalidError

_PREAMBLE = re.compile(r"(?:\s*+(?:#[ #!]|//|```).*\n)*+\s*+(?:[A-Za-z_][\w :*<>,\[\]]{0,200}=\s*)?(?=[\[{(])")
"""Comments, Markdown's fence and a variable's declaration, before a list."""

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_LIST_START = re.compile(rf"[\[{{(]\s*+(?:{_QUOTED}\s*+[,:]|\d+:\s*{_QUOTED})")
_NUMPY_STRING = re.compile(rf"\bnp\.str_\(({_QUOTED})\)")
_CALL = re.compile(rf"\s*[\w.]+\([\[{{(\s\d,:]*+{_QUOTED}")
_YAML_LIST = re.compile(r"(?:\s*+- \S.*){2,}+\s*")
_CLOSING = ("]", "}", ")")
_BARE_LIST = re.compile(r"\s*(?:\[[^\[\]'\"{]*,[^\[\]]*\]|\{\s*\d+\s*:\s*[^\s'\"\[(][^{}]*\})\s*")
"""YAML's `[cat, dog]` and `{0: cat}`."""

_KEYS = ("names", "id2label", "categories", "classes", "labels", "label2id")
_YAML_KEY = re.compile(r"^(?:names\s*:|(?:classes|labels)\s*:\s*(?:\[|- ))", re.MULTILINE)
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
    code = _bare_code(_NUMPY_STRING.sub(r"\1", text))
    if _BARE_LIST.fullmatch(code) or _YAML_LIST.fullmatch(code):
        names = _names_in(_parse_yaml(code, label), label)
    elif is_document(code) or _LIST_START.match(code.lstrip()):
        # NumPy prints no commas, and Python joins such strings into one.
        if re.search(r"\0\s*\0", re.sub(_QUOTED, "\0", code)):
            raise FormatError(f"{label} has names with no comma between them. {BE_PLAIN}")
        names = _names_in(parse_document(code, label), label)
    elif _YAML_KEY.search(text):
        names = _names_in(_parse_yaml(text, label), label)
    elif items := _MAP_ITEM.findall(text):
        names = without_repeats(filter(None, map(_map_item, items)), label)
    elif _CALL.match(text) or (
        _LIST_START.search(text) and any(line.rstrip("; ").endswith(_CLOSING) for line in text.split("\n"))
    ):
        raise FormatError(f"{label} seems to be source code with more than a list of names. {BE_PLAIN}")
    else:
        names = names_on_lines(text, label)
    if not names:
        raise FormatError(f"{label} has no class names; expected one on each line, or a list in JSON or YAML")
    # Pasted from a web page, a name would not match the same one in a file of boxes.
    return {number: re.sub(r"(?<=\S)\xa0(?=\S)", " ", name) for number, name in names.items()}


def _bare_code(text: str) -> str:
    """The list or dict in a snippet of code. Any other text stays as it is."""
    preamble = _PREAMBLE.match(text)
    if preamble is None:
        return text
    code = text[preamble.end() :].rstrip("`; \t\n")
    # Empty lines keep the line numbers in messages right.
    return "\n" * preamble[0].count("\n") + code if code.endswith(_CLOSING) else text


def _parse_yaml(text: str, label: str) -> Any:
    import yaml

    # This loader leaves all as text, so a class may be called "no".
    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            super().construct_mapping(node, deep)  # It refuses a list as a key.
            return without_repeats(self.construct_pairs(node, deep), label)

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise FormatError(f"{label} is no sound YAML: {error}") from None


def _names_in(document: Any, label: str) -> dict[int, str]:
    if isinstance(document, dict):
        lists = (document[key] for key in _KEYS if isinstance(document.get(key), dict | list))
        listed = next(lists, document)
    else:
        listed = document
    if isinstance(listed, dict):
        if all(isinstance(name, str) and type(number) is int for name, number in listed.items()):
            return without_repeats(((number, name) for name, number in listed.items()), label)
        # Keras lists a WordNet id before each name.
        pairs = [(whole_number(key), name[-1] if name and type(name) is list else name) for key, name in listed.items()]
        return without_repeats((pair for pair in pairs if pair[0] is not None and isinstance(pair[1], str)), label)
    if isinstance(listed, list | tuple) and all(isinstance(name, str) for name in listed):
        return dict(enumerate(listed))
    return category_names(listed, label)


def _map_item(item: str) -> tuple[int, str] | None:
    fields = {
        key: quoted or bare for key, _, quoted, bare in re.findall(r"(\w+)\s*:\s*(?:(['\"])(.*?)\2|(\d{1,9}))", item)
    }
    name = fields.get("display_name") or fields.get("name")
    return (int(fields["id"]), name) if name and fields.get("id", "").isdecimal() else None
