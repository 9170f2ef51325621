"""What `sweep` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from opscope_engine.analysis.compare import tables
from opscope_engine.analysis.sweep import text as wording
from opscope_engine.analysis.sweep.statistics import NodeStatistics, Spread
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array


@dataclass(frozen=True)
class ComparedSample:
    index: int
    name: str
    ok: bool
    severity: float
    """The greatest own error, as a multiple of what is allowed."""
    output_sqnr: float | None
    """The lowest among the outputs, in dB."""
    suspects: tuple[str, ...]
    changes: tuple[str, ...]
    """How the result changed, if it did."""
    problems: tuple[str, ...]
    _feeds: Mapping[str, Array] = field(compare=False, repr=False)

    @property
    def feeds(self) -> dict[str, Array]:
        """To look closer with `compare`: a generator cannot be asked for a sample again."""
        return dict(self._feeds)


@dataclass(frozen=True)
class BadSample:
    index: int
    name: str
    reason: str


@dataclass(frozen=True, repr=False)
class SweepReport:
    title: str
    compared: int
    mismatched: int
    """Of the compared samples, those whose own report is not ok."""
    changed: int
    """Of those, the ones with other top classes or detections."""
    bad: int
    """The samples that could not be compared."""
    cancelled: bool
    suspects: list[str]
    """The nodes that are suspects in any sample, in run order."""
    nodes: tuple[NodeStatistics, ...]
    """One for each tensor that was compared, in run order."""
    worst: tuple[ComparedSample, ...]
    """The worst first."""
    bad_samples: tuple[BadSample, ...]
    """The first thousand."""
    problems: tuple[str, ...]
    """What ended the sweep early."""
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether the sweep ran to its end, and compared every sample, and at least one, without a mismatch."""
        return self.compared > 0 and not (self.mismatched or self.bad or self.cancelled or self.problems)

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
        return wording.text(self)

    def _repr_html_(self) -> str:
        return wording.html(self)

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
