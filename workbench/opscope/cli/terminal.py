"""Everything that the command line prints goes through here, since a name in a model can hold anything."""

import sys
from collections.abc import Sequence
from typing import TextIO

from opscope_engine.render import printable, table_lines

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
    for line in ("", title, *table_lines(rows, WIDEST_COLUMN)):
        say(line)


def _write(line: str, stream: TextIO | None) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
