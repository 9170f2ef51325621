"""A finding as a colour, a height in the plot, and a few words."""

import math
from dataclasses import dataclass

from opscope.state.document import Highlight, Selection
from opscope_engine.analysis.compare import Finding, Report
from opscope_engine.analysis.compare.verdict.findings import RANDOM, SUSPECT, UNSURE
from opscope_engine.analysis.compare.verdict.metrics import Difference

FLOOR_DB, CEILING_DB = 140, -10
"""The SQNR at the foot of the plot and at its top."""

TICKS_DB = (0, 40, 80, 120)
_LARGE_DB, _NOISE_DB = 40, 80


@dataclass(frozen=True)
class Grade:
    label: str
    colour: str


# Warm and dark for much error, cool and pale for none: every kind of colour vision keeps that order.
FAULTY = Grade("Suspect", "#d1300b")
DOUBTFUL = Grade("Unsure", "#8e5bc7")
LARGE = Grade(f"Under {_LARGE_DB} dB", "#e69500")
SMALL = Grade(f"Under {_NOISE_DB} dB", "#f2d382")
SOUND = Grade("No own error", "#86b9de")
GRADES = (FAULTY, DOUBTFUL, LARGE, SMALL, SOUND)


def grade_of(finding: Finding) -> Grade:
    if finding.verdict == SUSPECT:
        return FAULTY
    if finding.verdict in (UNSURE, RANDOM) or finding.own is None:
        return DOUBTFUL
    if finding.own.sqnr < _NOISE_DB:
        return LARGE if finding.own.sqnr < _LARGE_DB else SMALL
    return SOUND


def height_at(sqnr: float) -> float:
    """From 0 for no error to 1 for the most."""
    return 1.0 if math.isnan(sqnr) else min(max((FLOOR_DB - sqnr) / (FLOOR_DB - CEILING_DB), 0.0), 1.0)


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
        return "inherits" if finding.inherited and finding.inherited.sqnr < _NOISE_DB else "ok"
    return finding.verdict if grade in (FAULTY, DOUBTFUL) else sqnr_text(finding.own)
