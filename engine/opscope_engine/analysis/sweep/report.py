"""What `sweep` returns."""

import os
from dataclasses import dataclass, fields
from typing import Any

from opscope_engine.analysis.compare.report import tables
from opscope_engine.analysis.sweep import text
from opscope_engine.analysis.sweep.statistics import NodeStatistics, Spread
from opscope_engine.analysis.sweep.summary import BadSample, ComparedSample, SweepSummary
from opscope_engine.errors import InvalidError
from opscope_engine.render import page_html, page_text

# Pickles of release 0.1 look for the samples' classes here.
__all__ = ["BadSample", "ComparedSample", "SweepReport"]


@dataclass(frozen=True, repr=False)
class SweepReport(SweepSummary):
    def node(self, name: str) -> NodeStatistics:
        """By a node's name, or a tensor's. For a node with several outputs, the worst."""
        found = [each for each in self.nodes if each.node and each.node == name]
        found = found or [each for each in self.nodes if each.tensor == name]
        if not found:
            raise InvalidError(f"no node or tensor named {name!r} was compared")
        return max(found, key=lambda each: each.severity.max or 0.0)

    def to_csv(self) -> str:
        """A row for each of `nodes`. No cell is a formula to a spreadsheet."""
        return tables.csv_text(list(map(_row, self.nodes)), list(_row(NodeStatistics("", "", ""))))

    def to_json(self) -> str:
        """All but the feeds. An infinite figure is the string "inf" or "-inf"."""
        return tables.json_text({"ok": self.ok, **vars(self), "worst": list(map(_public, self.worst))})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv or .json file."""
        tables.save(path, {".csv": self.to_csv, ".json": self.to_json})

    def __repr__(self) -> str:
        return page_text(text.page(self))

    def _repr_html_(self) -> str:
        return page_html(text.page(self))

    def __bool__(self) -> bool:
        """So that `assert sweep(...)` can fail."""
        return self.ok


def _public(sample: ComparedSample) -> dict[str, Any]:
    return {name: value for name, value in vars(sample).items() if not name.startswith("_")}


def _row(statistics: NodeStatistics) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in vars(statistics).items():
        if isinstance(value, Spread):
            row |= {f"{name}_{part.name}": getattr(value, part.name) for part in fields(value)}
        else:
            row[name] = " | ".join(value) if isinstance(value, tuple) else value
    return row
