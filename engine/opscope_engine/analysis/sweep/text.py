"""A sweep as text and as HTML. Like a comparison's, they show no figure and no order that is only rounding noise."""

import math

from opscope_engine.analysis.compare.report.text import NOISE_DB
from opscope_engine.analysis.sweep.statistics import NodeStatistics
from opscope_engine.analysis.sweep.summary import ComparedSample, SweepSummary
from opscope_engine.render import Page, Table, listed, shortened
from opscope_engine.units import counted

_MOST_ROWS = 20


def page(report: SweepSummary) -> Page:
    return Page(report.title, _headline(report), report.ok, _tables(report), _remarks(report))


def _headline(report: SweepSummary) -> str:
    samples = counted(report.compared, "sample")
    if not report.compared:
        parts = ["NOT OK: nothing was compared"]
    elif report.mismatched:
        parts = [f"MISMATCH in {report.mismatched:,} of {samples}"]
    else:
        parts = [f"{'ok' if report.ok else 'NOT OK'}: no mismatch in {samples}"]
    parts += [f"{counted(len(report.suspects), 'suspect')}, {listed(report.suspects)}"] if report.suspects else []
    parts += [f"the result changed in {report.changed:,}"] if report.changed else []
    parts += [counted(report.bad, "bad sample")] if report.bad else []
    parts += ["stopped before the end"] if report.cancelled or report.problems else []
    return "; ".join(parts)


def _tables(report: SweepSummary) -> list[Table]:
    failing = [each for each in report.nodes if each.suspect or each.unsure]
    passing = [each for each in report.nodes if not (each.suspect or each.unsure) and _is_signal(each.own_sqnr.min)]
    nodes = failing + sorted(passing, key=lambda each: each.own_sqnr.min or 0.0)
    samples = [each for each in report.worst if not each.ok or _is_signal(each.output_sqnr)]
    bad = report.bad_samples[:_MOST_ROWS]
    tables = [
        Table(
            ("node", "op", "suspect in", "own abs", "least SQNR", "mean SQNR", "worst sample"),
            [_node_cells(each) for each in nodes[:_MOST_ROWS]],
            len(nodes[_MOST_ROWS:]),
        ),
        Table(
            ("worst samples", "verdict", "output SQNR", "suspects", "remark"),
            [_sample_cells(each) for each in samples[:_MOST_ROWS]],
            len(samples[_MOST_ROWS:]),
        ),
        Table(("bad samples", "reason"), [(shortened(each.name), each.reason) for each in bad], report.bad - len(bad)),
    ]
    return [table for table in tables if table.rows]


def _node_cells(node: NodeStatistics) -> list[str]:
    count = f"{node.suspect:,} of {node.samples:,}" + (f", unsure in {node.unsure:,}" if node.unsure else "")
    largest = "-" if node.own_abs.max is None else f"{node.own_abs.max:.2g}"
    # A mean that takes in sound samples is partly their noise.
    is_mean_signal = node.own_sqnr.mean is not None and _is_signal(node.own_sqnr.max)
    figures = [largest, _decibels(node.own_sqnr.min), _decibels(node.own_sqnr.mean) if is_mean_signal else "-"]
    return [shortened(node.node or node.tensor), node.op or "input", count, *figures, shortened(node.worst_sample)]


def _sample_cells(sample: ComparedSample) -> list[str]:
    verdict, remark = "ok" if sample.ok else "mismatch", next(iter((*sample.changes, *sample.problems)), "")
    return [shortened(sample.name), verdict, _decibels(sample.output_sqnr), listed(sample.suspects), remark]


def _remarks(report: SweepSummary) -> list[str]:
    hints = [f"{each.node or each.tensor!r}: {hint}" for each in report.nodes for hint in each.hints]
    problems = [f"Problem: {problem}" for problem in report.problems]
    return [*hints[:_MOST_ROWS], *problems, *(f"Note: {note}" for note in report.notes)]


def _is_signal(sqnr: float | None) -> bool:
    return sqnr is not None and sqnr < NOISE_DB


def _decibels(sqnr: float | None) -> str:
    if sqnr is None or sqnr == -math.inf:
        return "-"
    return f"{sqnr:z.1f} dB" if _is_signal(sqnr) else f">{NOISE_DB} dB"
