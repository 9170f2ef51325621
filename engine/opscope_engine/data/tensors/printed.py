"""A tensor as a program prints it, or as source code holds it: Python, NumPy, PyTorch, JSON, MATLAB and C."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.tensors import Array

_CALL = r"(?:<?[A-Za-z_][\w.]*\.)?(?:[aA]rray|asarray|[tT]ensor|constant|(?:u?int|float|bool)\d*_?)\("
_START = re.compile(rf"\s*(?:[A-Za-z_]\w*\s*=\s*)?(?=(?:(?:{_CALL}|[\[({{])\s*)+(?:[-+.\d]|(?i:nan|inf|np\.)))")
_HEX_START = re.compile(r"\s*[-+]?0[xX][0-9a-fA-F]")
_C_ARRAY = re.compile(r"\w[ \t]*((?:\[[^\[\]\n]{0,200}\]){1,64})[^=;{}\[\]]{0,200}=\s*(\{[^;]*)")
_C_COMMENT = re.compile(r"//.*|/\*[\s\S]*?(?:\*/|\Z)")
_KEYWORDS = re.compile(r"\b(?:dtype|device|grad_fn|requires_grad)=[^,)]*|\bshape=\([^)]*\)")
_BRACKETS = re.compile(rf"((?<![\w.]){_CALL}|[\[\](){{}};])")
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_LITERAL = re.compile(r"([-+]?0x[0-9a-f]+)[ul]*|([-+]?[\d.]+(?:e[-+]?\d+)?)(?:f|[ul]+)|np\.(nan|inf)", re.IGNORECASE)
_MOST_AXES = 64


def is_printed(text: str) -> bool:
    return any([_START.match(text), _HEX_START.match(text), "{" in text and _C_ARRAY.search(text)])


def printed_array(text: str, label: str) -> Array:
    """The brackets give its shape."""
    if "{" in text and (arrays := _C_ARRAY.findall(_C_COMMENT.sub(" ", text))):
        return _c_array(arrays, label)
    start = _START.match(text)
    return _nested_array(_KEYWORDS.sub(" ", text[start.end() if start else 0 :]), label)


def array_of(words: Sequence[str]) -> Array:
    """Integers if each is written as one."""
    try:
        wholes = [int(word) for word in words]
        return np.array(wholes, np.int64 if max(wholes, default=0) < 2**63 else np.uint64)
    except (ValueError, OverflowError):
        return np.array([float(word) for word in words], np.float64)


def _c_array(arrays: list[tuple[str, str]], label: str) -> Array:
    if len(arrays) > 1:
        raise FormatError(f"{label} defines {len(arrays):,} arrays. Keep one of them")
    [(sizes, body)] = arrays
    if octal := re.search(r"(?<![\w.+-])[-+]?0+[1-9]\d*(?![\w.])", body):
        raise FormatError(f"{label}: {octal[0]!r} is ambiguous, since C reads it as octal. Drop its leading zeros")
    array = _nested_array(body, label)
    if not re.fullmatch(r"(?:\[\d{1,12}\])+", sizes):
        return array
    shape = tuple(map(int, re.findall(r"\d+", sizes)))
    if math.prod(shape) != array.size:
        raise FormatError(f"{label} declares an array of {sizes}, but lists {array.size:,} values. Write them all")
    return array.reshape(shape)


def _nested_array(text: str, label: str) -> Array:
    words: list[str] = []
    # Each open bracket, with the shapes of what it holds so far. A run of numbers counts as many scalars.
    opened: list[tuple[str, list[Any]]] = [("", [])]
    for piece in _BRACKETS.split(text):
        if piece[-1:] in _CLOSING:
            opened.append((piece, []))
        elif piece in _CLOSING.values():
            bracket, items = opened.pop()
            if _CLOSING.get(bracket[-1:]) != piece:
                raise FormatError(f"{label}: the {piece!r} after value {len(words):,} closes no bracket")
            # A call, such as `array(...)`, adds no axis.
            opened[-1][1].extend(items if len(bracket) > 1 else [_shape(items, len(words), label)])
        elif piece == ";":
            opened[-1][1].append(piece)
        else:
            found = piece.replace(",", " ").split()
            opened[-1][1].extend([()] * len(found))
            words += found
    if "..." in words:
        raise FormatError(f"{label} has '...' in place of most of its values. Write them all, with numpy.savetxt")
    if len(opened) > 1:
        raise FormatError(f"{label} is cut off: a {opened[-1][0]!r} is not closed")
    values = array_of([_plain(word, position, label) for position, word in enumerate(words)])
    items = [item for item in opened[0][1] if item != ";"]
    if len(set(items)) > 1:
        return values  # Pieces that were printed one after another.
    return values.reshape(items[0] if len(items) == 1 and items[0] else _shape(items, len(words), label))


def _shape(items: list[Any], position: int, label: str) -> tuple[int, ...]:
    if ";" in items:
        # MATLAB ends a row with it. One between all the values only parts them.
        rows = [row for row in "".join(";" if item == ";" else "v" for item in items).split(";") if row]
        items = [item for item in items if item != ";"]
        if set(items) == {()} and len(rows) > 1 and len(rows) < len(items):
            items = [(len(row),) for row in rows]
    if len(set(items)) > 1:
        raise FormatError(f"{label} is no tensor: the rows that end at value {position:,} differ in length")
    if items and len(items[0]) >= _MOST_AXES:
        raise FormatError(f"{label} has brackets nested more than {_MOST_AXES} deep")
    return (len(items), *items[0]) if items else (0,)


def _plain(word: str, position: int, label: str) -> str:
    try:
        if literal := _LITERAL.fullmatch(word):
            word = str(int(literal[1], 16)) if literal[1] else literal[2] or literal[3]
        float(word)
    except ValueError:
        raise FormatError(f"{label} is not a text file of numbers: value {position + 1:,} is {word[:40]!r}") from None
    return word
