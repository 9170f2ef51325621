"""Numbers in a text file: a table from a spreadsheet, or a tensor as a program prints it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from opscope_engine.data.tables import COMMENT, Table, decode_text, parse_table
from opscope_engine.errors import FormatError
from opscope_engine.files import as_path, read_file
from opscope_engine.tensors import Array

_EXPECTED = "a text file of numbers"
_TRAILING_COMMENT = re.compile(r"(?<=\d)[ \t]+" + COMMENT.pattern)
_PRINTED = re.compile(r"\s*(?:(?:array|tensor)\()?[\[({][\s\[({]*(?:[-+.\d]|(?i:nan|inf))")
_PRINTED_WORDS = re.compile(r"\b(?:array|tensor)\(|\b(?:dtype|device|grad_fn)=[^,)]*|\bshape=\([^)]*\)")
_PRINTED_SEPARATORS = str.maketrans(",;[](){}", " " * 8)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?")
_TRUTH = re.compile(r"\b(?:(true)|false)\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W\de]", re.IGNORECASE)

_Words: TypeAlias = list[list[str]]


@dataclass(frozen=True, eq=False)
class Numbers:
    values: Array
    """`[rows, columns]`, or flat if the rows differ in length. Integers if each is written as one."""
    skipped: str = ""
    """What was taken to be no data."""


def read_numbers(path: str | os.PathLike[str]) -> Array:
    """All of a file's numbers in one row."""
    label = repr(os.fspath(path))
    return parse_numbers(decode_text(read_file(as_path(path, _EXPECTED), _EXPECTED), label), label)


def parse_numbers(text: str, label: str = "the text") -> Array:
    return readings_of(text, label)[0].values.ravel()


def readings_of(text: str, label: str) -> list[Numbers]:
    """One reading, or two with the likelier first: lines such as `3,25` are one number or two."""
    if _TRUTH.search(text):
        text = "\n".join(map(_with_truths_as_numbers, text.split("\n")))
    bare = COMMENT.sub("", text)
    if _PRINTED.match(bare):
        return [Numbers(_printed(bare, label))]
    lines = [line for line in map(str.strip, bare.split("\n")) if line]
    if (words := _plain_words(lines)) is not None:
        with suppress(ValueError):
            return _readings(words, "," in bare, "")
    table = parse_table(_TRAILING_COMMENT.sub("", text), label)
    if not table.rows:
        raise FormatError(f"{label} holds no numbers")
    skipped = (
        f"The header {', '.join(table.header)[:60]!r} is skipped, and columns keep their order." if table.header else ""
    )
    has_commas = table.separator == "," and len(table.header or "") < 2
    return _readings(_table_words(table), has_commas, skipped)


def _with_truths_as_numbers(line: str) -> str:
    """In a title or a header they are words."""
    numeric = _TRUTH.sub(lambda found: "1" if found[1] else "0", line)
    return line if _WORD.search(_PRINTED_WORDS.sub("", numeric)) else numeric


def _plain_words(lines: list[str]) -> _Words | None:
    """Most files are a program's, and may hold millions of numbers. `float` then tells whether they are."""
    if not lines or any("_" in line for line in lines):
        return None
    separator = "," if any("," in line for line in lines) else None
    return [line.removesuffix(",").split(separator) for line in lines]


def _table_words(table: Table) -> _Words:
    header = table.header or ()
    first = table.rows[0].cells
    # pandas numbers the rows in a column without a name, and the columns too if they have none.
    is_numbered = len(first) > 1 and first == ("", *map(str, range(len(first) - 1)))
    start = 1 if is_numbered or (len(header) > 1 and not header[0]) else 0
    # A title over a column of numbers has words, not columns.
    width = len(header) if max(len(row.cells) for row in table.rows) > 1 else 1
    return [
        [table.plain(row, column) for column in range(start, max(len(row.cells), width))]
        for row in table.rows[is_numbered:]
    ]


def _readings(words: _Words, has_commas: bool, skipped: str) -> list[Numbers]:
    numbering = list(map(str, range(len(words[0]))))
    if len(words) > 1 and words[0] == numbering and len(numbering) > 1 and all("." in word for word in words[1]):
        words, skipped = words[1:], "The first row is skipped, since it numbers the columns."
    readings = [Numbers(_array(words), skipped)]
    if has_commas and max(map(len, words)) == 2 and all(_DECIMAL_COMMA.fullmatch(",".join(row)) for row in words):
        column = Numbers(_array([[".".join(row)] for row in words]), skipped)
        # No program prints a whole number as 05 or -0.
        if any(re.match(r"0\d", row[-1]) or row[0] == "-0" for row in words):
            return [column]
        readings.insert(0 if min(map(len, words)) == 1 else 1, column)
    return readings


def _array(words: _Words) -> Array:
    flat = [word for row in words for word in row]
    try:
        wholes = [int(word) for word in flat]
        values = np.array(wholes, np.int64 if max(wholes, default=0) < 2**63 else np.uint64)
    except (ValueError, OverflowError):
        values = np.array([float(word) for word in flat], np.float64)
    return values.reshape(len(words), -1) if len(set(map(len, words))) == 1 else values


def _printed(text: str, label: str) -> Array:
    """Nested brackets, as Python, NumPy, PyTorch, JSON and C write them."""
    words = _PRINTED_WORDS.sub(" ", text).translate(_PRINTED_SEPARATORS).split()
    if "..." in words:
        raise FormatError(f"{label} has '...' in place of most of its values. Write them all, with numpy.savetxt")
    for position, word in enumerate(words):
        try:
            float(word)
        except ValueError:
            raise FormatError(f"{label} is not {_EXPECTED}: value {position + 1:,} is {word[:40]!r}") from None
    return _array([words]).ravel()
