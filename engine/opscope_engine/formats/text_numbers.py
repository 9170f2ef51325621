"""Numbers in a text file, as a program on a device prints a tensor."""

import os
import re

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.files import as_path, read_file
from opscope_engine.tensors import Array

_EXPECTED = "a text file of numbers"
_COMMENT = re.compile(r"#.*")
_SEPARATORS = str.maketrans(",;[](){}", " " * 8)


def read_numbers(path: str | os.PathLike[str]) -> Array:
    """All of a file's numbers in one row: int64 if each is written as a whole number, or else float64."""
    data = read_file(as_path(path, _EXPECTED), _EXPECTED)
    try:
        return parse_numbers(data.decode("utf-8-sig"))
    except (UnicodeDecodeError, FormatError) as error:
        raise FormatError(f"{os.fspath(path)!r} is not {_EXPECTED}: {error}") from None


def parse_numbers(text: str) -> Array:
    """White space, commas, semicolons and brackets separate the numbers, and `#` starts a comment."""
    words = _COMMENT.sub("", text).translate(_SEPARATORS).split()
    try:
        return np.array([int(word) for word in words], np.int64)
    except (ValueError, OverflowError):
        return np.array([_number(word, position) for position, word in enumerate(words)], np.float64)


def _number(word: str, position: int) -> float:
    try:
        return float(word)
    except ValueError:
        raise FormatError(f"value {position + 1:,} is {word[:40]!r}") from None
