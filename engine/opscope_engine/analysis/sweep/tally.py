"""A sweep's outcomes, added up. Each gives a new tally, so an interrupt never leaves a sample half counted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from opscope_engine.analysis.compare import Expect, Report
from opscope_engine.analysis.compare.report.figures import MOST_PICTURED
from opscope_engine.analysis.compare.report.layers import groups_of
from opscope_engine.analysis.compare.verdict.findings import RANDOM
from opscope_engine.analysis.sweep.examining import Examined, Outcome
from opscope_engine.analysis.sweep.outputs import OutputStatistics, with_result
from opscope_engine.analysis.sweep.report import BadSample, ComparedSample, SweepReport
from opscope_engine.analysis.sweep.samples import Sample
from opscope_engine.analysis.sweep.statistics import NodeStatistics, badness, with_finding
from opscope_engine.graph import Net
from opscope_engine.render import markup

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
    expect: Mapping[str, Expect]
    compared: int = 0
    mismatched: int = 0
    changed: int = 0
    bad: int = 0
    suspects: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    """Each with the outermost node that answers for it, and its place there: it may be inside a subgraph."""
    by_tensor: Mapping[str, NodeStatistics] = field(default_factory=dict)
    worst: tuple[ComparedSample, ...] = ()
    bad_samples: tuple[BadSample, ...] = ()
    notes: tuple[str, ...] = ()
    only_changed: int = 0
    unjudged: int = 0
    by_output: Mapping[str, OutputStatistics] = field(default_factory=dict)
    badness: Mapping[str, tuple[bool, bool, float, float]] = field(default_factory=dict)
    pictures: Mapping[str, str] = field(default_factory=dict)
    """Like `badness`, those of each tensor's worst sample."""


def with_outcome(tally: Tally, sample: Sample, outcome: Outcome) -> Tally:
    if isinstance(outcome, str):
        return _with_bad(tally, sample, outcome)
    report = outcome.report
    if not any(finding.node for finding in report.findings):
        return _with_bad(tally, sample, next(iter(report.problems), "nothing was compared"))
    compared = _compared(sample, report)
    judged = {name for result in report.results if not result.random for name in result.outputs}
    outputs = {
        name: with_result(tally.by_output.get(name), name, result, tally.expect)
        for result in report.results
        for name in result.outputs
    }
    return replace(
        _with_findings(tally, sample, outcome),
        compared=tally.compared + 1,
        mismatched=tally.mismatched + (not compared.ok),
        changed=tally.changed + bool(compared.changes),
        only_changed=tally.only_changed + (not compared.ok and replace(report, results=()).ok),
        unjudged=tally.unjudged + (not judged.issuperset(report.outputs)),
        by_output={**tally.by_output, **outputs},
        suspects=_named(report) | dict(tally.suspects),
        worst=tuple(sorted((*tally.worst, compared), key=_rank)[: tally.most_worst]),
        notes=tuple(dict.fromkeys((*tally.notes, *report.notes, *sample.notes)))[:_MOST_NOTES],
    )


def _with_findings(tally: Tally, sample: Sample, outcome: Examined) -> Tally:
    findings = outcome.report.findings
    by_tensor, worst, pictures = dict(tally.by_tensor), dict(tally.badness), dict(tally.pictures)
    for group in groups_of(findings, outcome.report.layers):
        for finding in (findings[row] for row in group.rows):
            name = finding.tensor
            is_worst = name not in worst or badness(finding) > worst[name]
            by_tensor[name] = with_finding(by_tensor.get(name), finding, group, sample.name, is_worst)
            if is_worst:
                worst[name], picture = badness(finding), outcome.pictures.get(name)
                pictures[name] = f"{picture}<small>On the sample {markup(sample.name)}.</small>" if picture else ""
    return replace(tally, by_tensor=by_tensor, badness=worst, pictures=pictures)


def progress_of(tally: Tally, total: int | None) -> Progress:
    return Progress(tally.compared + tally.bad, total, tally.mismatched, tally.bad)


def report_of(tally: Tally, net: Net, title: str, cancelled: bool, problems: tuple[str, ...]) -> SweepReport:
    tensors = [*net.inputs, *(name for node in net.nodes for name in node.outputs)]
    places = {node.name: at for at, node in enumerate(net.nodes)}
    pictured = [name for name in tensors if tally.pictures.get(name)][:MOST_PICTURED]
    return SweepReport(
        title=title,
        compared=tally.compared,
        mismatched=tally.mismatched,
        changed=tally.changed,
        bad=tally.bad,
        cancelled=cancelled,
        suspects=sorted(
            tally.suspects, key=lambda name: (places.get(tally.suspects[name][0], len(places)), tally.suspects[name][1])
        ),
        nodes=tuple(tally.by_tensor[name] for name in tensors if name in tally.by_tensor),
        worst=tally.worst,
        bad_samples=tally.bad_samples,
        problems=problems,
        notes=tally.notes,
        outputs=tuple(tally.by_output[name] for name in net.outputs if name in tally.by_output),
        only_changed=tally.only_changed,
        unjudged=tally.unjudged,
        _pictures="".join(tally.pictures[name] for name in pictured),
    )


def _named(report: Report) -> dict[str, tuple[str, int]]:
    outer = {name: top.node for top in report.findings for each in top.inner for name in each.stretch}
    return {name: (outer.get(name, name), at) for at, name in enumerate(report.suspects)}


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
