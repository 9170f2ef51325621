"""Names and tables as text and as HTML. Whatever a model calls a thing stays text."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle
from typing import NamedTuple

LEFT, RIGHT = "text-align:left", "text-align:right"
GOOD, BAD = "color: var(--jp-success-color1, green)", "color: var(--jp-error-color1, firebrick)"


class Cell(NamedTuple):
    text: str
    style: str = ""
    """In the place of its column's."""
    tooltip: str = ""
    tag: str = "td"


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    hidden: int = 0
    """How many more rows there are."""
    styles: Sequence[str] = (LEFT,)
    """The CSS of each column, or one for all."""


def table_lines(rows: Sequence[Sequence[str]], widest: int = sys.maxsize) -> list[str]:
    """A cell that is wider than `widest` pushes only its own row to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), widest) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def table_html(table: Table) -> str:
    def row_html(row: Sequence[str | Cell]) -> str:
        return f"<tr>{''.join(map(_cell_html, map(_cell, row), cycle(table.styles)))}</tr>"

    head = f"<thead>{row_html([Cell(text, tag='th') for text in table.headings])}</thead>" if table.headings else ""
    more = f"<p>and {table.hidden:,} more</p>" if table.hidden else ""
    return f'<table style="margin-left:0">{head}<tbody>{"".join(map(row_html, table.rows))}</tbody></table>{more}'


def html_block(html: str) -> str:
    """The classes keep MathJax from typesetting a name that has dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _cell(given: str | Cell) -> Cell:
    return Cell(given) if isinstance(given, str) else given


def _cell_html(cell: Cell, column_style: str) -> str:
    title = f' title="{markup(cell.tooltip)}"' if cell.tooltip else ""
    return f'<{cell.tag} style="{cell.style or column_style}"{title}>{markup(cell.text)}</{cell.tag}>'


def printable(line: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)


def markup(line: str) -> str:
    return escape(printable(line))
