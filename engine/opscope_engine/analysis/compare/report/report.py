"""What `compare` returns."""

import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from opscope_engine.analysis.compare.report import content, reproduction, tables
from opscope_engine.analysis.compare.report.document import as_markdown, as_notebook_html, as_page, as_text
from opscope_engine.analysis.compare.report.figures import MOST_PICTURED, tensor_pictures
from opscope_engine.analysis.compare.report.summary import Summary
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.verdict import mending
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import SUSPECT, Finding
from opscope_engine.analysis.compare.verdict.mending import Mending
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array


@dataclass(frozen=True, repr=False)
class Report(Summary):
    """A comparison's outcome. Methods that take a name accept a node's, or a paired tensor's."""

    _evidence: Evidence | None = field(default=None, compare=False)

    def finding(self, name: str) -> Finding:
        """For a node with several outputs the worst, and for a node inside a stretch that of the stretch."""
        return max(self._findings_of(name), key=lambda finding: finding.severity)

    def tensors(self, name: str) -> dict[str, Array]:
        """Real values in our layout: "ours" from the whole run, "own" from the other side's inputs, and "theirs"."""
        evidence, tensor = self._evidence_of(name)
        arrays = {"ours": evidence.ours.computed(tensor), "own": evidence.second.computed(tensor)}
        sides = {side: evidence.wiring.values(tensor, array) for side, array in arrays.items() if array is not None}
        sides["theirs"] = evidence.theirs[tensor].values
        return {
            side: np.array(values.stored) if values.quantization is None else values.real().astype(np.float32)
            for side, values in sides.items()
        }

    def mend(self, *names: str, cancel: threading.Event | None = None) -> Mending:
        """Put the other side's tensors in at these nodes, or at all that differ, run on, and judge the outputs."""
        suspects = [finding for finding in self.findings if finding.verdict == SUSPECT]
        chosen = [finding for name in names for finding in self._findings_of(name)] or suspects
        if not chosen:
            raise InvalidError("there is no suspect, so name the node whose tensor is to be put in")
        # For a node inside a body, it is the outer node's result that can be put in.
        chosen += [outer for outer in suspects if any(finding in outer.inner for finding in chosen)]
        tensors = list(dict.fromkeys(finding.tensor for finding in chosen if not finding.path))
        evidence = self._kept_evidence()
        # A fault of the deployed run alone is not in the plain run's tensors.
        if tensors and all(((), name) in evidence.inner for name in tensors):
            evidence = evidence.inner[(), tensors[0]]
        return mending.mend(evidence, tensors, {finding.tensor for finding in suspects}, Watch(cancel))

    def export(self, name: str, folder: str | os.PathLike[str]) -> Path:
        """Write a node or its stretch as a model, with its inputs and a pytest file. Returns that file's path."""
        return reproduction.export(*self._evidence_of(name), folder)

    def to_csv(self) -> str:
        """A row for each finding. No cell is a formula to a spreadsheet."""
        return tables.csv_text(list(map(tables.row_of, self.findings)), tables.COLUMNS)

    def to_json(self) -> str:
        """All but the tensors. An infinite figure is the string "inf" or "-inf"."""
        fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return tables.json_text({"ok": self.ok, "stretches": self.stretches, **fields})

    def to_html(self) -> str:
        """One page that needs no other file: the verdict, the error along the run, and the suspects' pictures."""
        return as_page(content.file_document(self, "".join(suspect_pictures(self).values())))

    def to_markdown(self) -> str:
        """The verdict and its tables, for a ticket."""
        return as_markdown(content.file_document(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .html, .md, .csv or .json file."""
        tables.save(path, self)

    def __repr__(self) -> str:
        return as_text(content.screen_document(self))

    def _repr_html_(self) -> str:
        return as_notebook_html(content.screen_document(self))

    def __bool__(self) -> bool:
        """So that `assert compare(...)` can fail."""
        return self.ok

    def __getstate__(self) -> dict[str, Any]:
        """A pickled report leaves the tensors and kernels behind."""
        return vars(replace(self, _evidence=None))

    def _findings_of(self, name: str) -> list[Finding]:
        inner = [each for finding in self.findings for each in finding.inner]
        found = (
            [finding for finding in self.findings if finding.node and finding.node == name]
            or [finding for finding in self.findings if finding.tensor == name]
            or [finding for finding in self.findings if name in finding.stretch]
            or [finding for finding in inner if name in (*finding.stretch, finding.tensor)]
        )
        if not found:
            raise InvalidError(f"no node or tensor named {name!r} was compared")
        return found

    def _evidence_of(self, name: str) -> tuple[Evidence, str]:
        finding, evidence = self.finding(name), self._kept_evidence()
        return evidence.inner.get((finding.path, finding.tensor), evidence), finding.tensor

    def _kept_evidence(self) -> Evidence:
        if self._evidence is None:
            raise InvalidError("this report was pickled without its tensors; compare again")
        return self._evidence


def suspect_pictures(report: Report) -> dict[str, str]:
    """HTML for the first few suspects, by their tensors' names. A pickled report has none."""
    suspects = [finding for finding in report.findings if finding.verdict == SUSPECT] if report._evidence else []
    pictures = {}
    for finding in suspects[:MOST_PICTURED]:
        # Alone, since a node may have the name of another's tensor.
        tensors = replace(report, findings=(finding,)).tensors(finding.tensor)
        pictures[finding.tensor] = tensor_pictures(
            finding.layer or finding.node or finding.tensor, tensors.get("own"), tensors["theirs"]
        )
    return pictures
