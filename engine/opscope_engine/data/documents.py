"""Lists and dicts as text: JSON, or what Python prints."""

import ast
import json
import re
from collections.abc import Iterable
from typing import Any

from opscope_engine.errors import FormatError

_START = re.compile(r"""\s*(?:\[\s*(?:["'{\[(\]\d-]|\Z)|\{\s*(?:["'}\d]|\Z))""")
"""A word in brackets, such as `[blank]`, starts no document."""

_LONGEST_PYTHON = 1 << 22
"""Its syntax tree takes a hundred times the text."""


def is_document(text: str) -> bool:
    return _START.match(text) is not None or '"bbox":' in text


def parse_document(text: str, label: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: without_repeats(pairs, label))
    except json.JSONDecodeError as error:
        if len(text) <= _LONGEST_PYTHON and (document := _python_literal(text, label)) is not None:
            return document
        raise FormatError(f"{label}, line {error.lineno:,}, column {error.colno:,}: no JSON: {error.msg}") from None
    except FormatError:
        raise
    except (RecursionError, ValueError):
        raise FormatError(f"{label} is JSON that is nested too deeply, or has too long a number") from None


def whole_number(value: Any) -> int | None:
    """An id, which programs write as `1`, `1.0` or `"1"`."""
    found = re.fullmatch(r"(-?\d{1,18})(?:\.0*)?", str(value)) if isinstance(value, int | float | str) else None
    return int(found[1]) if found else None


def without_repeats(given: Iterable[tuple[Any, Any]], label: str) -> dict[Any, Any]:
    """`dict` would keep a key's last value, and say nothing."""
    pairs = list(given)
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] is not value and found[key] != value:
                raise FormatError(
                    f"{label} has the key {key!r:.60} twice, for {value!r:.60} and {found[key]!r:.60}. Keep one of them"
                )
    return found


def _python_literal(text: str, label: str) -> Any:
    """`None` if it is none."""
    try:
        tree = ast.parse(text.strip(), mode="eval")
        document = ast.literal_eval(tree)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            keys = [ast.literal_eval(key) for key in node.keys if key]
            if len(set(keys)) < len(keys):
                without_repeats(zip(keys, map(ast.literal_eval, node.values), strict=True), label)
    return document
