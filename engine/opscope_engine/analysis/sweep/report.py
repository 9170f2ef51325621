"""What `sweep` returns."""

import base64
import os
from dataclasses import dataclass, field, fields
from typing import Any

from opscope_engine.analysis.compare.report import tables
from opscope_engine.analysis.compare.report.content import MOST_ON_SCREEN
from opscope_engine.analysis.compare.report.document import as_markdown, as_notebook_html, as_page, as_text
from opscope_engine.analysis.sweep import content
from opscope_engine.analysis.sweep.statistics import NodeStatistics, Spread
from opscope_engine.analysis.sweep.summary import BadSample, ComparedSample, SweepSummary
from opscope_engine.errors import InvalidError

# Pickles of release 0.1 look for the samples' classes here.
__all__ = ["BadSample", "ComparedSample", "SweepReport"]


@dataclass(frozen=True, repr=False)
class SweepReport(SweepSummary):
    _pictures: str = field(default="", compare=False)

    def node(self, name: str) -> NodeStatistics:
        """By a node's name, or a tensor's. For a node with several outputs, the worst."""
        found = [each for each in self.nodes if each.node and each.node == name]
        found = found or [each for each in self.nodes if each.tensor == name]
        if not found:
            raise InvalidError(f"no node or tensor named {name!r} was compared")
        return max(found, key=lambda each: each.severity.max or 0.0)

    def to_csv(self) -> str:
        """A row for each of `nodes`, and at least one. No cell is a formula to a spreadsheet.

        The last columns are the whole sweep's, so that a table of a few samples is not taken for one of them all.
        """
        whole = {f"sweep_{name}": getattr(self, name) for name in ("ok", "compared", "bad", "cancelled")}
        bad = [f"bad sample {each.name!r}: {each.reason}" for each in self.bad_samples[:MOST_ON_SCREEN]]
        rows = [_row(node) | whole for node in self.nodes] or [whole]
        rows[0] = rows[0] | {"sweep_remarks": " | ".join([content.headline(self), *self.problems, *bad])}
        return tables.csv_text(rows, [*_row(NodeStatistics("", "", "")), *whole, "sweep_remarks"])

    def to_json(self) -> str:
        """All but the feeds. An infinite figure is the string "inf" or "-inf"."""
        return tables.json_text({"ok": self.ok, **_public(self), "worst": list(map(_public, self.worst))})

    def to_html(self) -> str:
        """One page that needs no other file, with each suspect's pictures from its worst sample."""
        return as_page(content.file_document(self, self._pictures))

    def to_markdown(self) -> str:
        """The verdict and its tables, for a ticket."""
        return as_markdown(content.file_document(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .html, .md, .csv or .json file."""
        tables.save(path, self)

    def __repr__(self) -> str:
        return as_text(content.screen_document(self))

    def _repr_html_(self) -> str:
        links = [
            _link("Save as a page", "sweep.html", self.to_html()),
            _link("as Markdown", "sweep.md", self.to_markdown()),
        ]
        return as_notebook_html(content.screen_document(self), f"<p>{' or '.join(links)}</p>")

    def __bool__(self) -> bool:
        """So that `assert sweep(...)` can fail."""
        return self.ok


def _link(label: str, name: str, text: str) -> str:
    """The file is inside the link, so it needs no kernel."""
    data = base64.b64encode(text.encode()).decode()
    return f'<a download="{name}" href="data:application/octet-stream;base64,{data}">{label}</a>'


def _public(holder: ComparedSample | SweepReport) -> dict[str, Any]:
    return {name: value for name, value in vars(holder).items() if not name.startswith("_")}


def _row(statistics: NodeStatistics) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in vars(statistics).items():
        if isinstance(value, Spread):
            row |= {f"{name}_{part.name}": getattr(value, part.name) for part in fields(value)}
        else:
            row[name] = " | ".join(value) if isinstance(value, tuple) else value
    return row
