"""A report as text and as HTML. Rounding noise differs between machines, so the text shows no figure that is noise."""

from opscope_engine.analysis.compare.report.summary import Summary
from opscope_engine.analysis.compare.verdict.findings import SUSPECT, UNSURE, Finding
from opscope_engine.analysis.compare.verdict.metrics import Difference
from opscope_engine.render import BAD, RIGHT, Cell, Page, Table, listed, shortened
from opscope_engine.units import counted

HEADINGS = ("node", "op", "verdict", "own abs", "rel", "SQNR", "steps", "clipped", "NaN", "inherited abs", "SQNR")

NOISE_DB = 80
_MOST_ROWS = 20


def headline(report: Summary) -> str:
    nodes = {name for finding in report.findings for name in finding.stretch}
    if not nodes:
        return "NOT OK: nothing was compared"
    scope = f"{counted(len(report.findings), 'tensor')} compared, covering {counted(len(nodes), 'node')}"
    if report.suspects:
        return f"MISMATCH: {counted(len(report.suspects), 'suspect')}, {listed(report.suspects)} ({scope})"
    return f"ok: no suspects ({scope})" if report.ok else f"NOT OK, though no node is a suspect ({scope})"


def remarks(report: Summary) -> list[str]:
    """A line for each hint, result, problem and note, and for what found no partner."""
    lines = []
    for finding in _failing(report)[:_MOST_ROWS]:
        subject = repr(finding.node) if finding.node else f"The input {finding.tensor!r} differs"
        if len(finding.stretch) > 1 and finding.verdict == SUSPECT:
            first, last = finding.stretch[0], finding.stretch[-1]
            lines.append(f"{subject}: the fault is in the stretch of {len(finding.stretch)} from {first!r} to {last!r}")
        lines += [f"{subject}: {hint}" for hint in finding.hints] or ([] if finding.node else [subject])
    for result in report.results:
        if result.kind != "values" or result.changed:
            lines.append(f"{'CHANGED' if result.changed else 'Same'} result, {listed(result.outputs)}: {result.text}")
    lines += [f"Problem: {problem}" for problem in report.problems[:_MOST_ROWS]]
    lines += [f"Note: {note}" for note in report.notes]
    for owner, names in (("ours", report.unpaired), ("the other side's", report.unpaired_other)):
        if names:
            lines.append(f"No partner for {len(names):,} of {owner}: {listed(names)}")
    return lines


def page(report: Summary) -> Page:
    shown, hidden = _shown(report)
    tables = [Table(HEADINGS, list(map(_cells, shown)), hidden, [RIGHT])] if shown else []
    return Page(report.title, headline(report), report.ok, tables, remarks(report))


def _cells(finding: Finding) -> list[str | Cell]:
    """Under `HEADINGS`."""
    name, own, inherited = finding.node or finding.tensor, _figures(finding.own), _figures(finding.inherited)
    first = Cell(shortened(name), BAD if finding.verdict == SUSPECT else "", name)
    return [first, shortened(finding.op or "input"), finding.verdict, *own, inherited[0], inherited[2]]


def _failing(report: Summary) -> list[Finding]:
    return [finding for finding in report.findings if finding.verdict in (SUSPECT, UNSURE)]


def _shown(report: Summary) -> tuple[list[Finding], int]:
    """Those that fail, in run order, and then the others whose own error is more than noise, the largest first."""
    passing = [finding for finding in report.ranking if finding.verdict not in (SUSPECT, UNSURE)]
    rows = _failing(report) + [finding for finding in passing if finding.own and finding.own.sqnr < NOISE_DB]
    return rows[:_MOST_ROWS], max(len(rows) - _MOST_ROWS, 0)


def _figures(difference: Difference | None) -> list[str]:
    if difference is None:
        return ["-"] * 6
    nans = "/".join(map(str, difference.nans)) if any(difference.nans) else ""
    if difference.sqnr >= NOISE_DB and difference.max_rel < 0.1:
        return ["~0", "~0", f">{NOISE_DB} dB", "", "", nans]
    steps = "" if difference.steps is None else f"{difference.steps:.3g}"
    errors = [f"{difference.max_abs:.3g}", f"{difference.max_rel:.2g}", f"{difference.sqnr:z.1f} dB"]
    return [*errors, steps, str(difference.clipped or ""), nans]
