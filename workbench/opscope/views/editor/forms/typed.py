"""Values as a form shows them, and as the user types them. Nothing typed is ever evaluated."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.graph.diff import float_text
from opscope_engine.tensors import Array, Dim, DType, Shape, as_array

T = TypeVar("T")

MOST_LISTED = 64
DTYPES = (
    "float32",
    "float16",
    "float64",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "bool",
)
_JSON_WORDS = {"nan": "NaN", "inf": "Infinity", "true": "true", "false": "false"}


def whole(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidError(f"expected a whole number, not {text!r}") from None


def positive(text: str) -> int:
    if whole(text) < 1:
        raise InvalidError(f"expected a whole number from 1 up, not {text!r}")
    return whole(text)


def real(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidError(f"expected a number, not {text!r}") from None


def listed(text: str, item: Callable[[str], T]) -> tuple[T, ...]:
    """`1, 2`, `[1 2]` and `1×2` are the same list."""
    inner = text.strip().removeprefix("[").removeprefix("(").removesuffix("]").removesuffix(")")
    parts = inner.split(",") if "," in inner else re.split(r"[\s×]+|(?<=\d)x(?=\d)", inner)
    return tuple(item(part.strip()) for part in parts if part.strip())


def list_text(values: Any) -> str:
    if not isinstance(values, tuple):
        return float_text(values) if isinstance(values, float) else "" if values is None else str(values)
    return ", ".join(map(list_text, values)) or "[]"


def shape_from(text: str) -> Shape | None:
    """A size is a number, a name, or `?`. `[]` is a scalar, and nothing at all leaves even the rank open."""

    def dim(word: str) -> Dim:
        return None if word in ("?", "-1", "None") else whole(word) if re.fullmatch(r"[-+\d.]+", word) else word

    return listed(text, dim) if text.strip() else None


def shape_as_typed(shape: Shape | None) -> str:
    return "" if shape is None else list_text(tuple("?" if dim is None else dim for dim in shape))


def array_from(text: str, dtype: DType | None) -> Array:
    """Numbers, with brackets for more than one axis. Without a `dtype` they are float32, or int64 if all are whole."""

    def as_json(word: re.Match[str]) -> str:
        return _JSON_WORDS.get(word[0].lower()) or json.dumps(_number(word[0]))

    source = re.sub(r"[^\s,\[\]+-](?:[eE][+-]|[^\s,\[\]])*", as_json, text.replace("+", "").strip())
    source = re.sub(r"(?<=[\w\]])\s+(?=[\w\[-])", ",", source)
    try:
        values = json.loads(f"[{source}]")
    except (ValueError, RecursionError):
        raise InvalidError("expected numbers such as 0.5, or 1, 2, 3, or [[1, 2], [3, 4]]") from None
    return as_array(values[0] if len(values) == 1 else values, dtype)


def array_as_typed(array: Array) -> str:
    """Empty for an array that is too long for a field, or not of numbers."""
    if array.size > MOST_LISTED or array.dtype.kind not in "biuf":
        return ""
    if array.ndim:
        return "[" + ", ".join(array_as_typed(np.asarray(row)) for row in array) + "]"
    return str(array[()])


def _number(word: str) -> int | float:
    return int(word) if word.isascii() and word.isdigit() and len(word) < 30 else real(word)
