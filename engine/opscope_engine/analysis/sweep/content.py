"""A sweep as a document. Like a comparison's, it shows no figure and no order that is only rounding noise."""

import math
from collections.abc import Sequence

from opscope_engine.analysis.compare.report.conclusion import (
    OTHER_OP,
    ROUNDING,
    SAME_RESULT,
    rounding_text,
    suspects_text,
)
from opscope_engine.analysis.compare.report.content import MOST_IN_FILES, MOST_ON_SCREEN, table_of
from opscope_engine.analysis.compare.report.document import FINE, OPEN, PLAIN, WRONG, Document, Section
from opscope_engine.analysis.compare.report.figures import Bar, error_plot
from opscope_engine.analysis.compare.report.grades import decibels, grade_at, is_signal
from opscope_engine.analysis.compare.report.names import Naming, listed, short_names
from opscope_engine.analysis.compare.verdict.findings import OK, SUSPECT, UNSURE
from opscope_engine.analysis.sweep.outputs import OutputStatistics
from opscope_engine.analysis.sweep.statistics import NodeStatistics
from opscope_engine.analysis.sweep.summary import ComparedSample, Parting, SweepSummary
from opscope_engine.render import Table
from opscope_engine.units import counted

_OUTPUT_HEADINGS = ("output", "kind", "same in", "agreement", "required", "least SQNR", "largest error")
_NODE_HEADINGS = ("op", "other side", "worst sample", "suspect in", "own abs", "least SQNR", "mean SQNR")
_SAMPLE_HEADINGS = ("sample", "verdict", "suspects", "remark", "output SQNR")


def screen_document(report: SweepSummary) -> Document:
    names = {*report.suspects, *(each.name for each in report.worst), *(each.name for each in report.bad_samples)}
    names.update(each.name for each in report.outputs)
    for each in report.nodes:
        names.update((each.node or each.tensor, each.layer, each.partner_layer, each.worst_sample))
    return _document(report, short_names(names), MOST_ON_SCREEN)


def file_document(report: SweepSummary, pictures: str = "") -> Document:
    def bar(node: NodeStatistics) -> Bar:
        grade = grade_at(SUSPECT if node.suspect else UNSURE if node.unsure else OK, node.own_sqnr.min)
        return Bar(node.node or node.tensor, grade, node.own_sqnr.min, node.inherited_sqnr.min)

    plot = error_plot(list(map(bar, report.nodes)), "Error along the run, at its worst")
    return _document(report, str, MOST_IN_FILES, plot, pictures)


def headline(report: SweepSummary) -> str:
    samples = counted(report.compared, "sample")
    if not report.compared:
        parts = ["NOT OK: nothing was compared"]
    elif not report.agrees:
        parts = [f"MISMATCH in {report.mismatched:,} of {samples}"]
    else:
        found = "no suspects" if report.mismatched else "no mismatch"
        parts = [f"{'ok' if report.ok else 'NOT OK'}: {found} in {samples}"]
    if report.parting:
        parts.append(_parting_text(report.parting))
    if report.suspects:
        parts.append(suspects_text(report.suspects))
    if report.changed:
        parts.append(f"the result changed in {report.changed:,}" + (", which is allowed" * _is_allowed(report)))
    elif gap := _gap(report):
        parts.append(gap)
    parts += [counted(report.bad, "bad sample")] if report.bad else []
    parts += ["stopped before the end"] if report.cancelled or report.problems else []
    return "; ".join(parts)


def _parting_text(parting: Parting) -> str:
    text = f"the sides first part at {parting.unit} {parting.index}"
    if parting.suspects:
        return f"{text}, in {listed(parting.suspects, str)}"
    if parting.outputs:
        text += f", where {listed(parting.outputs, str)} changed with no suspect"
    return text + (f", and the error grows most at {parting.grows_most!r}" if parting.grows_most else "")


def _is_allowed(report: SweepSummary) -> bool:
    return bool(report.outputs) and all(each.ok for each in report.outputs)


def _gap(report: SweepSummary) -> str:
    """Why the result is not known on some samples, if that is so."""
    if not report.unjudged:
        return ""
    if not report.outputs:
        return "no output could be compared"
    return f"not every output could be judged in {counted(report.unjudged, 'sample')}"


def _document(report: SweepSummary, naming: Naming, most: int, plot: str = "", pictures: str = "") -> Document:
    def table(headings: Sequence[str], rows: Sequence[Sequence[str]], words: int) -> list[Table]:
        return table_of(headings, rows[:most], words, len(rows[most:]))

    failing = [each for each in report.nodes if each.suspect or each.unsure]
    hints = [f"{naming(each.node or each.tensor)!r}: {hint}" for each in failing for hint in each.hints]
    # A node has a row for each of its outputs, and one suspect in its body may spoil them all.
    hints = list(dict.fromkeys(hints))[:most]
    if not {each.node for each in failing}.issuperset(report.suspects):
        every = ", ".join(map(repr, report.suspects)) if naming is str else listed(report.suspects, naming)
        hints.append(f"All suspects: {every}")
    outputs = [_output_cells(each, naming) for each in sorted(report.outputs, key=lambda each: not each.changed)]
    faults = [[naming(each.node or each.tensor), *_node_cells(each, naming)] for each in failing]
    losses = [[naming(each.layer or each.node), *_node_cells(each, naming)] for each in _losses(report)]
    sections = [
        Section(SAME_RESULT, *_result(report), (), table(_OUTPUT_HEADINGS, outputs, 2)),
        Section(OTHER_OP, *_faults(report), hints, table(("node", *_NODE_HEADINGS), faults, 4), pictures),
        Section(ROUNDING, rounding_text(len(losses)), PLAIN, (), table(("layer", *_NODE_HEADINGS), losses, 4)),
    ] * bool(report.compared)
    if samples := [_sample_cells(each, naming) for each in report.worst if not each.ok or is_signal(each.output_sqnr)]:
        sections.append(Section("The worst samples", tables=table(_SAMPLE_HEADINGS, samples, 4)))
    if bad := [(naming(each.name), each.reason) for each in report.bad_samples[:most]]:
        sections.append(Section("Bad samples", tables=table_of(("sample", "reason"), bad, 2, report.bad - len(bad))))
    if remarks := [*(f"Problem: {each}" for each in report.problems), *(f"Note: {each}" for each in report.notes)]:
        sections.append(Section("Remarks", lines=remarks))
    tone = WRONG if not report.ok else OPEN if report.unjudged else FINE
    return Document(report.title, headline(report), "", tone, sections, plot)


def _result(report: SweepSummary) -> tuple[str, str]:
    where = f"{report.changed:,} of {counted(report.compared, 'sample')}"
    if report.changed:
        return (f"Often enough: it changed in {where}.", FINE) if _is_allowed(report) else (f"Not in {where}.", WRONG)
    return (f"Not known: {_gap(report)}.", OPEN) if report.unjudged else ("Yes, in every compared sample.", FINE)


def _faults(report: SweepSummary) -> tuple[str, str]:
    if report.suspects:
        return f"Yes: {counted(len(report.suspects), 'suspect')}.", WRONG
    if unsure := sum(bool(each.node and each.unsure) for each in report.nodes):
        return f"Not known for {counted(unsure, 'tensor')}.", OPEN
    is_partial = report.unjudged or any(each.random for each in report.nodes)
    return ("None of those that were compared.", OPEN) if is_partial else ("No.", FINE)


def _losses(report: SweepSummary) -> list[NodeStatistics]:
    """The worst tensor of each layer that never failed: by the effect on the outputs, and then by the own error."""
    failed = {each.layer or each.node for each in report.nodes if each.suspect or each.unsure or each.random}
    layers: dict[str, NodeStatistics] = {}
    for each in sorted(
        report.nodes, key=lambda each: (each.effect.min is None, each.effect.min, each.own_sqnr.min or 0)
    ):
        if each.node and (each.layer or each.node) not in failed and is_signal(each.own_sqnr.min):
            layers.setdefault(each.layer or each.node, each)
    return list(layers.values())


def _output_cells(output: OutputStatistics, naming: Naming) -> list[str]:
    same = f"{output.samples - output.changed - output.random:,} of {output.samples:,}"
    same += f", random in {output.random:,}" if output.random else ""
    # Rounded down, so that a share that falls short never reads as the required one.
    agreement = "" if output.random else f"{math.floor(1000 * output.agreement + 1e-9) / 10:g}%"
    required = "" if output.min_agreement is None else f"{100 * output.min_agreement:g}%"
    largest = f"{output.max_error.max:.2g}" if is_signal(output.sqnr.min) else ""
    kind = f"{output.kind}, {'as stated' if output.stated else 'inferred'}"
    return [naming(output.name), kind, same, agreement, required, decibels(output.sqnr.min), largest]


def _node_cells(node: NodeStatistics, naming: Naming) -> list[str]:
    count = f"{node.suspect:,} of {node.samples:,}" + (f", unsure in {node.unsure:,}" if node.unsure else "")
    count = count if node.suspect or node.unsure else ""
    largest = "-" if node.own_abs.max is None else f"{node.own_abs.max:.2g}"
    # A mean that takes in sound samples is partly their noise.
    is_mean_signal = node.own_sqnr.mean is not None and is_signal(node.own_sqnr.max)
    figures = [largest, decibels(node.own_sqnr.min), decibels(node.own_sqnr.mean) if is_mean_signal else "-"]
    op = node.op if count else node.layer_op or node.op
    return [op or "input", naming(node.partner_layer), naming(node.worst_sample), count, *figures]


def _sample_cells(sample: ComparedSample, naming: Naming) -> list[str]:
    verdict = "ok" if sample.ok else "changed" if sample.changes else "mismatch"
    remark = next(iter((*sample.changes, *sample.problems)), "")
    return [naming(sample.name), verdict, listed(sample.suspects, naming), remark, decibels(sample.output_sqnr)]
