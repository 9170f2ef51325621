"""Names, tables and reports as text and as HTML. Whatever a model calls a thing stays text."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle
from typing import NamedTuple

LEFT, RIGHT = "text-align:left", "text-align:right"
GOOD, BAD = "color: var(--jp-success-color1, green)", "color: var(--jp-error-color1, firebrick)"
_MOST_NAMES = 6
_WIDEST_NAME = 40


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


@dataclass(frozen=True)
class Page:
    """A report: a verdict, the tables behind it, and a line for each remark."""

    title: str
    verdict: str
    ok: bool
    tables: Sequence[Table]
    remarks: Sequence[str]


def page_text(page: Page) -> str:
    lines = [page.title, page.verdict]
    for table in page.tables:
        lines += ["", *table_lines([table.headings, *([_cell(each).text for each in row] for row in table.rows)])]
        lines += [f"  and {table.hidden:,} more"] if table.hidden else []
    return "\n".join(map(printable, [*lines, *([""] if page.remarks else []), *page.remarks]))


def page_html(page: Page) -> str:
    head = f'<p>{markup(page.title)}<br><b style="{GOOD if page.ok else BAD}">{markup(page.verdict)}</b></p>'
    items = "".join(f"<li>{markup(line)}</li>" for line in page.remarks)
    return html_block(f"{head}{''.join(map(table_html, page.tables))}<ul>{items}</ul>")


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


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(repr(shortened(name)) for name in names[:_MOST_NAMES]) + more


def shortened(name: str) -> str:
    half = _WIDEST_NAME // 2
    return name if len(name) <= _WIDEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def printable(line: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)


def markup(line: str) -> str:
    return escape(printable(line))
