"""What a comparison found, without its tensors: all that its text needs."""

from dataclasses import dataclass

from opscope_engine.analysis.compare.report.layers import Layer
from opscope_engine.analysis.compare.verdict.findings import SUSPECT, UNSURE, Finding
from opscope_engine.analysis.compare.verdict.results import Result


@dataclass(frozen=True, repr=False)
class Summary:
    title: str
    findings: tuple[Finding, ...]
    """One for each pair of tensors, in run order."""
    suspects: list[str]
    """The nodes whose own error is too large, in run order. Of a stretch, all are named."""
    results: tuple[Result, ...]
    unpaired: tuple[str, ...]
    """Our tensors that found no partner."""
    unpaired_other: tuple[str, ...]
    """The other side's."""
    problems: tuple[str, ...]
    """What kept the comparison from being made in full."""
    notes: tuple[str, ...]
    grows_most: str = ""
    """If a result changed and no node is at fault: the node at which the error grows most. A note has the figures."""
    outputs: tuple[str, ...] = ()
    """The net's, whether or not they could be compared."""
    layers: tuple[Layer, ...] = ()
    """Which nodes are plumbing, and whose."""

    @property
    def ok(self) -> bool:
        """Whether something was compared, all of it agrees, and the result is the same."""
        agrees = not any(finding.verdict in (SUSPECT, UNSURE) for finding in self.findings)
        return agrees and not self.problems and not any(result.changed for result in self.results)

    @property
    def stretches(self) -> list[tuple[str, ...]]:
        """The suspects in groups, each of which holds at least one fault."""
        blamed = [
            each for finding in self.findings if finding.verdict == SUSPECT for each in finding.inner or [finding]
        ]
        return list(dict.fromkeys(finding.stretch for finding in blamed if finding.stretch))

    @property
    def losses(self) -> list[Finding]:
        """The layers that only round, by what that costs the outputs: the costliest first."""
        measured = [(finding.effect, finding) for finding in self.findings if finding.effect is not None]
        return [finding for _, finding in sorted(measured, key=lambda entry: entry[0])]

    @property
    def ranking(self) -> list[Finding]:
        """The findings of the nodes, by their own error: the lowest SQNR first."""
        measured = [(finding.own.sqnr, finding) for finding in self.findings if finding.own and finding.node]
        return [finding for _, finding in sorted(measured, key=lambda entry: entry[0])]
