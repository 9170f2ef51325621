"""A study or a repair, as text and as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass

from opscope_engine.render import Table, html_block, markup, printable, table_html, table_lines


@dataclass(frozen=True)
class Page:
    headline: str
    table: Table
    remarks: Sequence[str]

    def text(self) -> str:
        rows = [[str(cell) for cell in row] for row in self.table.rows]
        lines = table_lines([self.table.headings, *rows]) if rows else []
        more = [f"  and {self.table.hidden:,} more"] if self.table.hidden else []
        return "\n".join(map(printable, [self.headline, *lines, *more, *self.remarks]))

    def html(self) -> str:
        table = table_html(self.table) if self.table.rows else ""
        return html_block(
            f"<p><b>{markup(self.headline)}</b></p>{table}<p>{'<br>'.join(map(markup, self.remarks))}</p>"
        )
