"""Everything that the command line prints goes through here, since a name in a model can hold anything."""

import sys
from collections.abc import Sequence
from typing import TextIO

WIDEST_COLUMN = 48


def say(line: str = "") -> None:
    _write(line, sys.stdout)


def complain(message: str) -> None:
    """One line on standard error."""
    _write("opscope: " + " ".join(part.strip() for part in message.split("\n")), sys.stderr)


def say_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """A titled table, or nothing if there are no rows. An overlong cell pushes only its own row to the right."""
    if not rows:
        return
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    say()
    say(title)
    for row in cells:
        say("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def _write(line: str, stream: TextIO | None) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    print(_printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
