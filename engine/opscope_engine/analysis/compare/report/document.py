"""A report's content, and its four forms: plain text, a notebook's HTML, a page of its own, and Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from opscope_engine.render import BAD, GOOD, Cell, Table, html_block, markup, printable, table_html, table_lines

FINE, WRONG, OPEN, PLAIN = "good", "bad", "open", "plain"
"""The tones of an answer. An open one could not be given in full."""

_STYLES = {FINE: GOOD, WRONG: BAD, OPEN: "color: var(--jp-warn-color0, darkorange)", PLAIN: ""}
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Section:
    question: str
    answer: str = ""
    tone: str = PLAIN
    lines: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: str = ""
    """HTML, which only the page shows."""


@dataclass(frozen=True)
class Document:
    title: str
    headline: str
    scope: str
    tone: str
    sections: Sequence[Section]
    figures: str = ""

    @property
    def subject(self) -> str:
        return f"{self.title} ({self.scope})" if self.scope else self.title


def as_text(document: Document) -> str:
    lines = [document.subject, document.headline]
    for section in document.sections:
        lines += ["", f"{section.question} {section.answer}".strip(), *(f"  {line}" for line in section.lines)]
        for at, table in enumerate(section.tables):
            lines += [""] * bool(at or section.lines) + table_lines(_texts(table))
            lines += [f"  and {table.hidden:,} more"] if table.hidden else []
    return "\n".join(map(printable, lines))


def as_notebook_html(document: Document, footer: str = "") -> str:
    headline = f'<b style="{_STYLES[document.tone]}">{markup(document.headline)}</b>'
    parts = [f"<p>{markup(document.subject)}<br>{headline}</p>"]
    for section in document.sections:
        answer = f'<span style="{_STYLES[section.tone]}">{markup(section.answer)}</span>'
        parts += [f"<p><b>{markup(section.question)}</b> {answer}</p>", _items(section.lines)]
        parts += map(table_html, section.tables)
    return html_block("".join([*parts, footer]))


def as_page(document: Document) -> str:
    """It loads nothing, and runs no script."""
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{markup(document.title)}</title>",
        f"<style>\n{(files(__package__) / 'page.css').read_text(encoding='utf-8')}</style>",
        f'<header class="{document.tone}"><p>{markup(document.subject)}</p>',
        f"<h1>{markup(document.headline)}</h1></header>",
        document.figures,
    ]
    for section in document.sections:
        answer = f'<span class="{section.tone}">{markup(section.answer)}</span>'
        parts += [f"<section><h2>{markup(section.question)} {answer}</h2>", _items(section.lines)]
        parts += [f'<div class="table">{table_html(table)}</div>' for table in section.tables]
        parts += [section.figures, "</section>"]
    return "\n".join([*filter(None, parts), "</html>\n"])


def as_markdown(document: Document) -> str:
    blocks = [f"## {_escaped(document.headline)}", _escaped(document.subject)]
    for section in document.sections:
        blocks += [f"### {section.question}", _escaped(section.answer)]
        blocks.append("\n".join(f"- {_escaped(line)}" for line in section.lines))
        for table in section.tables:
            head, *rows = (f"| {' | '.join(map(_escaped, row))} |" for row in _texts(table))
            blocks.append("\n".join([head, "|" + "---|" * len(table.headings), *rows]))
            blocks += [f"and {table.hidden:,} more"] if table.hidden else []
    return "\n\n".join(filter(None, blocks)) + "\n"


def _texts(table: Table) -> list[Sequence[str]]:
    return [table.headings, *([cell.text if isinstance(cell, Cell) else cell for cell in row] for row in table.rows)]


def _items(lines: Sequence[str]) -> str:
    items = "".join(f"<li>{markup(line)}</li>" for line in lines)
    return f'<ul style="overflow-wrap:anywhere">{items}</ul>' if lines else ""


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, so most names can still be searched for."""
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", printable(text))
