"""An error as a colour, a height in the plot, and a few words."""

import math
from dataclasses import dataclass

from opscope_engine.analysis.compare.verdict.findings import RANDOM, SUSPECT, UNSURE, Finding

FLOOR_DB, CEILING_DB = 140, -10
"""The SQNR at the foot of the plot and at its top."""

TICKS_DB = (0, 40, 80, 120)
NOISE_DB = 80
"""From here up, an error is float32's rounding. That differs between machines, so no text gives its figure."""

_LARGE_DB = 40


@dataclass(frozen=True)
class Grade:
    label: str
    colour: str


# Warm and dark for much error, cool and pale for none: every kind of colour vision keeps that order.
FAULTY = Grade("Suspect", "#d1300b")
DOUBTFUL = Grade("Unsure", "#8e5bc7")
LARGE = Grade(f"Under {_LARGE_DB} dB", "#e69500")
SMALL = Grade(f"Under {NOISE_DB} dB", "#f2d382")
SOUND = Grade("No own error", "#86b9de")
GRADES = (FAULTY, DOUBTFUL, LARGE, SMALL, SOUND)


def grade_of(finding: Finding) -> Grade:
    return grade_at(finding.verdict, finding.own.sqnr if finding.own else None)


def grade_at(verdict: str, own_sqnr: float | None) -> Grade:
    if verdict == SUSPECT:
        return FAULTY
    if verdict in (UNSURE, RANDOM) or own_sqnr is None:
        return DOUBTFUL
    if own_sqnr < NOISE_DB:
        return LARGE if own_sqnr < _LARGE_DB else SMALL
    return SOUND


def height_at(sqnr: float) -> float:
    """From 0 for no error to 1 for the most."""
    return 1.0 if math.isnan(sqnr) else min(max((FLOOR_DB - sqnr) / (FLOOR_DB - CEILING_DB), 0.0), 1.0)


def is_signal(sqnr: float | None) -> bool:
    return sqnr is not None and sqnr < NOISE_DB


def decibels(sqnr: float | None) -> str:
    if sqnr is None or sqnr == -math.inf:
        return "-"
    return f"{sqnr:z.1f} dB" if is_signal(sqnr) else f">{NOISE_DB} dB"
