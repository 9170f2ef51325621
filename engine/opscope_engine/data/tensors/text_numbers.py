"""Numbers in a text file: a table from a spreadsheet, or a tensor as a program prints it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from opscope_engine.data.tables import COMMENT, Table, decode_text, parse_table
from opscope_engine.data.tensors.printed import array_of, is_printed, printed_array
from opscope_engine.errors import FormatError
from opscope_engine.files import as_path, read_file
from opscope_engine.tensors import Array

_EXPECTED = "a text file of numbers"
_TRAILING_COMMENT = re.compile(r"(?<=\d)[ \t]+" + COMMENT.pattern)
_PRINTED_WORDS = re.compile(r"[\w.]+\(|\b(?:dtype|device|grad_fn)=[^,)]*|\bshape=\([^)]*\)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?")
_TRUTH = re.compile(r"\b(?:np\.)?(?:(true)|false)_?\b", re.IGNORECASE)
_COMMAS = (
    "its commas are ambiguous: a line such as 3,25 may be one number or two. "
    "Give its shape, or save it with decimal points"
)
_NUMBERING = "its first row is ambiguous: 0, 1, … may be values, or the header that pandas writes. Give its shape"
_PRINTED_FRAME = "The first row and the first column are skipped, since they number the columns and the rows."
_WORD = re.compile(r"[^\W\de]", re.IGNORECASE)

_Words: TypeAlias = list[list[str]]


@dataclass(frozen=True, eq=False)
class Numbers:
    values: Array
    """`[rows, columns]`, or flat if the rows differ in length. Integers if each is written as one."""
    notes: tuple[str, ...] = ()
    """What was taken to be no data, and what else was assumed."""
    doubt: str = ""
    """Why this reading cannot be told from another, if the input takes both."""
    is_nested: bool = False
    """Whether brackets state its shape, which may then have any rank."""
    has_decimal_commas: bool = False


def read_numbers(path: str | os.PathLike[str]) -> Array:
    """All of a file's numbers in one row."""
    label = repr(os.fspath(path))
    return parse_numbers(decode_text(read_file(as_path(path, _EXPECTED), _EXPECTED), label), label)


def parse_numbers(text: str, label: str = "the text") -> Array:
    return readings_of(text, label)[0].values.ravel()


def readings_of(text: str, label: str) -> list[Numbers]:
    """The likeliest first. A line such as `3,25` is one number or two, and a first row `0,1,2` may be a header."""
    if _TRUTH.search(text):
        text = "\n".join(map(_with_truths_as_numbers, text.split("\n")))
    bare = COMMENT.sub("", text)
    if is_printed(bare):
        notes = ("Each hexadecimal number is one value, not a byte of one.",) if "0x" in bare.lower() else ()
        return [Numbers(printed_array(bare, label), notes, is_nested=True)]
    lines = [line for line in map(str.strip, bare.split("\n")) if line]
    if (words := _plain_words(lines)) is not None:
        with suppress(ValueError):
            return _readings(words, "," in bare, "," in bare or "\t" in bare or len(words[0]) == 1, ())
    table = parse_table(_TRAILING_COMMENT.sub("", text), label)
    if not table.rows:
        raise FormatError(f"{label} holds no numbers")
    header = ", ".join(table.header or ())
    notes = (f"The header {header[:60]!r} is skipped, and columns keep their order.",) if header else ()
    has_commas = table.separator == "," and len(table.header or "") < 2
    return _readings(_table_words(table), has_commas, not header and bool(table.rows[0].cells[0]), notes)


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
    start = 1 if is_numbered or (len(header) > 1 and header[0] in ("", "Unnamed: 0")) else 0
    # A title over a column of numbers has words, not columns.
    width = len(header) if max(len(row.cells) for row in table.rows) > 1 else 1
    return [
        [table.plain(row, column) for column in range(start, max(len(row.cells), width))]
        for row in table.rows[is_numbered:]
    ]


def _readings(words: _Words, has_commas: bool, may_be_numbered: bool, notes: tuple[str, ...]) -> list[Numbers]:
    """pandas heads columns that have no names with their numbers."""
    width = len(words[0])
    if width > 1 and words[0] == list(map(str, range(width))) and _has_row_numbers(words[1:], width):
        return [Numbers(_array([row[1:] for row in words[1:]]), (*notes, _PRINTED_FRAME))]
    if len(words) < 2 or words[0] != list(map(str, range(width))) or any(len(row) != width for row in words):
        return _by_first_column(words, notes) or _by_commas(words, has_commas, notes)
    skipped = (*notes, "The first row is skipped, since it numbers the columns.")
    # A program that writes 3.0 would have written 0.0 too.
    if width > 1 and all("." in word for word in words[1]):
        return [Numbers(_array(words[1:]), skipped)]
    if not may_be_numbered:
        return _by_commas(words, has_commas, notes)
    # Many a column of values starts with 0, so there it takes decimal points in all other rows to raise a doubt.
    is_doubtful = width > 1 or all("." in word for [word] in words[1:])
    kept = _by_commas(words, has_commas, (*notes, "The first row is taken for values, not for pandas' header."))
    return [*kept, Numbers(_array(words[1:]), skipped, _NUMBERING if is_doubtful else "")]


def _has_row_numbers(rows: _Words, width: int) -> bool:
    return len(rows) > 1 and all(len(row) == width + 1 and row[0] == str(at) for at, row in enumerate(rows))


def _by_first_column(words: _Words, notes: tuple[str, ...]) -> list[Numbers]:
    """pandas and R may number the rows and give that column no heading. Nothing, if it does not look so."""
    if len(words) < 2 or len(set(map(len, words))) > 1 or not any("." in word for word in words[0][1:]):
        return []
    if not any(all(row[0] == str(at) for at, row in enumerate(words, start)) for start in (0, 1)):
        return []
    return [
        Numbers(_array(words), (*notes, "The first column is taken for values, though it counts the rows.")),
        Numbers(_array([row[1:] for row in words]), (*notes, "The first column is skipped, since it counts the rows.")),
    ]


def _by_commas(words: _Words, has_commas: bool, notes: tuple[str, ...]) -> list[Numbers]:
    values = _array(words)
    if not (has_commas and max(map(len, words)) == 2 and all(_DECIMAL_COMMA.fullmatch(",".join(row)) for row in words)):
        return [Numbers(values, notes)]
    column = _array([[".".join(row)] for row in words])
    # No program prints a whole number as 05 or -0.
    if any(re.match(r"0\d", row[-1]) or row[0] == "-0" for row in words):
        return [Numbers(column, notes)]
    readings = [
        Numbers(values, (*notes, "Its commas separate numbers.")),
        Numbers(column, (*notes, "Its commas are decimal marks."), _COMMAS, has_decimal_commas=True),
    ]
    return readings[::-1] if min(map(len, words)) == 1 else readings


def _array(words: _Words) -> Array:
    values = array_of([word for row in words for word in row])
    return values.reshape(len(words), -1) if len(set(map(len, words))) == 1 else values
