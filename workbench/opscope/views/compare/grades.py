"""A finding as a colour and a few words on the graph."""

import math

from opscope.state.document import Highlight, Selection
from opscope_engine.analysis.compare import Finding, Report
from opscope_engine.analysis.compare.report.grades import DOUBTFUL, FAULTY, GRADES, NOISE_DB, SOUND, grade_of
from opscope_engine.analysis.compare.verdict.metrics import Difference


def sqnr_text(difference: Difference | None) -> str:
    if difference is None:
        return "–"
    if math.isfinite(difference.sqnr):
        return f"{difference.sqnr:z.1f} dB"
    return "equal" if difference.sqnr > 0 else "−∞ dB"


def highlights_of(report: Report) -> dict[Selection, Highlight]:
    """The worst first. All the nodes of a stretch share its colour."""
    highlights: dict[Selection, Highlight] = {}
    for finding in sorted(report.findings, key=lambda each: (GRADES.index(grade_of(each)), -each.severity)):
        grade, own = grade_of(finding), sqnr_text(finding.own)
        note = "; ".join([f"SQNR: own {own}, inherited {sqnr_text(finding.inherited)}", *finding.hints])
        for target in [Selection("node", name) for name in finding.stretch] or [Selection("tensor", finding.tensor)]:
            highlights.setdefault(target, Highlight(grade.colour, _tag(finding), note, grade.label))
    return highlights


def _tag(finding: Finding) -> str:
    grade = grade_of(finding)
    if grade is SOUND:
        return "inherits" if finding.inherited and finding.inherited.sqnr < NOISE_DB else "ok"
    if grade is FAULTY and not finding.node:
        return "differs"
    return finding.verdict if grade in (FAULTY, DOUBTFUL) else sqnr_text(finding.own)
