"""A comparison as a document: its conclusion, with the tables behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opscope_engine.analysis.compare.report.conclusion import Answer, Line, conclude
from opscope_engine.analysis.compare.report.document import Document, Section
from opscope_engine.analysis.compare.report.figures import Bar, error_plot
from opscope_engine.analysis.compare.report.grades import NOISE_DB, decibels, grade_of
from opscope_engine.analysis.compare.report.layers import Group
from opscope_engine.analysis.compare.report.names import Naming, listed, short_names
from opscope_engine.analysis.compare.report.summary import Summary
from opscope_engine.analysis.compare.verdict.findings import SUSPECT, Finding, failing
from opscope_engine.analysis.compare.verdict.metrics import Difference
from opscope_engine.render import BAD, LEFT, RIGHT, Cell, Table

MOST_ON_SCREEN, MOST_IN_FILES = 20, 200
_MOST_LOSSES_ON_SCREEN = 10
_FAULT_HEADINGS = (
    "node",
    "op",
    "verdict",
    "own abs",
    "rel",
    "SQNR",
    "steps",
    "clipped",
    "NaN",
    "inherited abs",
    "SQNR",
)
_LOSS_HEADINGS = ("layer", "op", "other side", "outputs' SQNR", "own SQNR", "steps", "clipped", "inherited SQNR")


def screen_naming(report: Summary, width: int = 40) -> Naming:
    """One for all of a report's names, so that a node reads the same wherever it comes up."""
    names = {*report.suspects, *report.outputs, *report.unpaired, *report.unpaired_other}
    for finding in report.findings:
        names.update(finding.stretch, (finding.node or finding.tensor, finding.partner_layer or finding.partner))
    return short_names(names.union(layer.name for layer in report.layers), width)


def screen_document(report: Summary) -> Document:
    return _document(report, screen_naming(report), MOST_ON_SCREEN, _MOST_LOSSES_ON_SCREEN)


def file_document(report: Summary, pictures: str = "") -> Document:
    def bar(finding: Finding) -> Bar:
        own, inherited = (error.sqnr if error else None for error in (finding.own, finding.inherited))
        return Bar(finding.node or finding.tensor, grade_of(finding), own, inherited)

    bars = list(map(bar, report.findings))
    return _document(report, str, MOST_IN_FILES, MOST_IN_FILES, error_plot(bars, "Error along the run"), pictures)


def line_texts(lines: Sequence[Line], most: int) -> list[str]:
    texts = [f"{line.subject if line.row is None else repr(line.subject)}: {line.text}" for line in lines[:most]]
    return texts + [f"and {len(lines) - most:,} more"] * (len(lines) > most)


def table_of(headings: Sequence[str], rows: Sequence[Sequence[str | Cell]], words: int, hidden: int) -> list[Table]:
    """No table without rows, and no column without a cell. The first `words` columns are words, the rest figures."""
    kept = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    styles = [
        LEFT if at < words and headings[at] != "op" else f"{LEFT if at < words else RIGHT};white-space:nowrap"
        for at in kept
    ]
    cells = [[row[at] for at in kept] for row in rows]
    return [Table([headings[at] for at in kept], cells, hidden, styles)] if rows else []


def _document(
    report: Summary, naming: Naming, most: int, most_losses: int, plot: str = "", pictures: str = ""
) -> Document:
    found = conclude(report, naming)
    failed = [each for _, each in failing(report.findings)]
    ops = {layer.name: layer.op for layer in report.layers}
    faults = [_fault_cells(finding, ops, naming) for finding in failed[:most]]
    losses = [_loss_cells(group, report.findings[group.worst], naming) for group in found.losses[:most_losses]]

    def section(answer: Answer, tables: Sequence[Table] = (), figures: str = "") -> Section:
        return Section(answer.question, answer.text, answer.tone, line_texts(answer.lines, most), tables, figures)

    if naming is str and len(report.suspects) > len(failed):
        everyone = Line("All suspects", ", ".join(map(repr, report.suspects)))
        found = replace(found, faults=replace(found.faults, lines=[*found.faults.lines, everyone]))
    sections = [
        section(found.result),
        section(found.faults, table_of(_FAULT_HEADINGS, faults, 3, len(failed[most:])), pictures),
        section(found.rounding, table_of(_LOSS_HEADINGS, losses, 3, len(found.losses[most_losses:]))),
    ]
    remarks = line_texts(found.remarks, most)
    for owner, names in (("ours", report.unpaired), ("the other side's", report.unpaired_other)):
        remarks += [f"No partner for {len(names):,} of {owner}: {listed(names, naming)}"] if names else []
    sections += [Section("Remarks", lines=remarks)] if remarks else []
    return Document(report.title, f"{found.status}: {found.headline}", found.scope, found.tone, sections, plot)


def _fault_cells(finding: Finding, ops: Mapping[str, str], naming: Naming) -> list[str | Cell]:
    """A stretch goes by its layer. `ops` lacks those inside a body."""
    name = finding.layer or finding.node or finding.tensor
    op = ops.get(name, "") if finding.node and name != finding.node else finding.op or "input"
    own, inherited = _figures(finding.own), _figures(finding.inherited)
    first = Cell(naming(name), f"{LEFT};{BAD}" if finding.verdict == SUSPECT else "", name)
    verdict = finding.verdict if finding.node else "differs"
    return [first, op, verdict, *own, inherited[0], inherited[2]]


def _loss_cells(group: Group, worst: Finding, naming: Naming) -> list[str | Cell]:
    name = Cell(naming(group.name), tooltip=group.name)
    theirs = group.theirs and Cell(naming(group.theirs), tooltip=group.theirs)
    effect = "" if group.effect is None else decibels(group.effect)
    return [name, group.op, theirs, effect, *_figures(worst.own)[2:5], _figures(worst.inherited)[2]]


def _figures(difference: Difference | None) -> list[str]:
    if difference is None:
        return ["-"] * 6
    nans = "/".join(map(str, difference.nans)) if any(difference.nans) else ""
    if difference.sqnr >= NOISE_DB and difference.max_rel < 0.1:
        return ["~0", "~0", f">{NOISE_DB} dB", "", "", nans]
    steps = "" if difference.steps is None else f"{difference.steps:.3g}"
    errors = [f"{difference.max_abs:.3g}", f"{difference.max_rel:.2g}", f"{difference.sqnr:z.1f} dB"]
    return [*errors, steps, str(difference.clipped or ""), nans]
