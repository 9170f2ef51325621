"""A sweep's outcomes, added up. Each gives a new tally, so an interrupt never leaves a sample half counted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from opscope_engine.analysis.compare import Report
from opscope_engine.analysis.compare.verdict.findings import RANDOM
from opscope_engine.analysis.sweep.examining import Outcome
from opscope_engine.analysis.sweep.report import BadSample, ComparedSample, SweepReport
from opscope_engine.analysis.sweep.samples import Sample
from opscope_engine.analysis.sweep.statistics import NodeStatistics, with_finding
from opscope_engine.graph import Net

_MOST_BAD_SAMPLES = 1000
_MOST_NOTES = 10


class Progress(NamedTuple):
    done: int
    total: int | None
    mismatched: int
    bad: int


@dataclass(frozen=True)
class Tally:
    most_worst: int
    compared: int = 0
    mismatched: int = 0
    changed: int = 0
    bad: int = 0
    suspects: frozenset[str] = frozenset()
    by_tensor: Mapping[str, NodeStatistics] = field(default_factory=dict)
    worst: tuple[ComparedSample, ...] = ()
    bad_samples: tuple[BadSample, ...] = ()
    notes: tuple[str, ...] = ()


def with_outcome(tally: Tally, sample: Sample, outcome: Outcome) -> Tally:
    if isinstance(outcome, str):
        return _with_bad(tally, sample, outcome)
    if not any(finding.node for finding in outcome.findings):
        return _with_bad(tally, sample, next(iter(outcome.problems), "nothing was compared"))
    compared, old = _compared(sample, outcome), tally.by_tensor
    updated = {each.tensor: with_finding(old.get(each.tensor), each, sample.name) for each in outcome.findings}
    return replace(
        tally,
        compared=tally.compared + 1,
        mismatched=tally.mismatched + (not compared.ok),
        changed=tally.changed + bool(compared.changes),
        suspects=tally.suspects.union(outcome.suspects),
        by_tensor={**old, **updated},
        worst=tuple(sorted((*tally.worst, compared), key=_rank)[: tally.most_worst]),
        notes=tuple(dict.fromkeys((*tally.notes, *outcome.notes, *sample.notes)))[:_MOST_NOTES],
    )


def progress_of(tally: Tally, total: int | None) -> Progress:
    return Progress(tally.compared + tally.bad, total, tally.mismatched, tally.bad)


def report_of(tally: Tally, net: Net, title: str, cancelled: bool, problems: tuple[str, ...]) -> SweepReport:
    tensors = [*net.inputs, *(name for node in net.nodes for name in node.outputs)]
    return SweepReport(
        title=title,
        compared=tally.compared,
        mismatched=tally.mismatched,
        changed=tally.changed,
        bad=tally.bad,
        cancelled=cancelled,
        suspects=[node.name for node in net.nodes if node.name in tally.suspects],
        nodes=tuple(tally.by_tensor[name] for name in tensors if name in tally.by_tensor),
        worst=tally.worst,
        bad_samples=tally.bad_samples,
        problems=problems,
        notes=tally.notes,
    )


def _with_bad(tally: Tally, sample: Sample, reason: str) -> Tally:
    listed = (*tally.bad_samples, BadSample(sample.index, sample.name, reason))
    return replace(tally, bad=tally.bad + 1, bad_samples=listed[:_MOST_BAD_SAMPLES])


def _compared(sample: Sample, report: Report) -> ComparedSample:
    outputs = {name for result in report.results for name in result.outputs}
    ends = [each.inherited.sqnr for each in report.findings if each.tensor in outputs and each.inherited]
    return ComparedSample(
        index=sample.index,
        name=sample.name,
        ok=report.ok,
        severity=max((float(each.severity) for each in report.findings if each.verdict != RANDOM), default=0.0),
        output_sqnr=min((sqnr for sqnr in ends if not math.isnan(sqnr)), default=None),
        suspects=tuple(report.suspects),
        changes=tuple(result.text for result in report.results if result.changed),
        problems=report.problems,
        _feeds=sample.feeds,
    )


def _rank(sample: ComparedSample) -> tuple[bool, bool, float, float, int]:
    """Within the limits, severity says little: there the error that reaches the outputs decides."""
    sqnr = math.inf if sample.output_sqnr is None else sample.output_sqnr
    return sample.ok, not sample.changes, -max(sample.severity, 1.0), sqnr, sample.index
