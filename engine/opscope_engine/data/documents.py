"""Lists and dicts as text: JSON, or what Python prints."""

import ast
import json
import re
from contextlib import suppress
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
        return json.loads(text, object_pairs_hook=lambda pairs: _without_repeats(pairs, label))
    except json.JSONDecodeError as error:
        if len(text) <= _LONGEST_PYTHON:
            with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
                return ast.literal_eval(text.strip())
        raise FormatError(f"{label}, line {error.lineno:,}, column {error.colno:,}: no JSON: {error.msg}") from None
    except FormatError:
        raise
    except (RecursionError, ValueError):
        raise FormatError(f"{label} is JSON that is nested too deeply, or has too long a number") from None


def whole_number(value: Any) -> int | None:
    """An id, which programs write as `1`, `1.0` or `"1"`."""
    found = re.fullmatch(r"(-?\d{1,18})(?:\.0*)?", str(value)) if isinstance(value, int | float | str) else None
    return int(found[1]) if found else None


def _without_repeats(pairs: list[tuple[str, Any]], label: str) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] is not value and found[key] != value:
                raise FormatError(f"{label} has the key {key!r:.60} twice in one object. Keep one of them")
    return found
