"""A report as text and as HTML. Rounding noise differs between machines, so the text shows no figure that is noise."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from opscope_engine.analysis.compare.findings import SUSPECT, UNSURE, Finding
from opscope_engine.analysis.compare.metrics import Difference
from opscope_engine.units import counted

if TYPE_CHECKING:
    from opscope_engine.analysis.compare.report import Report

HEADINGS = ("node", "op", "verdict", "own abs", "rel", "SQNR", "steps", "clipped", "NaN", "inherited abs", "SQNR")

NOISE_DB = 80
_MOST_ROWS = 20
_MOST_NAMES = 6
_WIDEST_NAME = 40
_GOOD, _BAD = "var(--jp-success-color1, green)", "var(--jp-error-color1, firebrick)"


def headline(report: "Report") -> str:
    nodes = {name for finding in report.findings for name in finding.stretch}
    if not nodes:
        return "NOT OK: nothing was compared"
    scope = f"{counted(len(report.findings), 'tensor')} compared, covering {counted(len(nodes), 'node')}"
    if report.suspects:
        return f"MISMATCH: {counted(len(report.suspects), 'suspect')}, {listed(report.suspects)} ({scope})"
    return f"ok: no suspects ({scope})" if report.ok else f"NOT OK, though no node is a suspect ({scope})"


def remarks(report: "Report") -> list[str]:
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


def cells(finding: Finding) -> list[str]:
    """Under `HEADINGS`."""
    own, inherited = _figures(finding.own), _figures(finding.inherited)
    return [finding.node or finding.tensor, finding.op or "input", finding.verdict, *own, inherited[0], inherited[2]]


def text(report: "Report") -> str:
    lines = [report.title, headline(report)]
    shown, hidden = _shown(report)
    if shown:
        rows = [list(HEADINGS), *([shortened(cell) for cell in cells(finding)] for finding in shown)]
        lines += table_lines(rows, hidden)
    return text_page(lines, remarks(report))


def html(report: "Report") -> str:
    shown, hidden = _shown(report)
    parts = []
    if shown:
        rows = ["".join(f"<th>{heading}</th>" for heading in HEADINGS)]
        for finding in shown:
            name, *rest = cells(finding)
            style = f' style="color: {_BAD}"' if finding.verdict == SUSPECT else ""
            first = f'<td title="{markup(name)}"{style}>{markup(shortened(name))}</td>'
            rows.append(first + "".join(f"<td>{markup(cell)}</td>" for cell in rest))
        parts.append("<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>")
        parts += [f"<p>and {hidden:,} more</p>"] if hidden else []
    return html_page(report.title, headline(report), report.ok, parts, remarks(report))


def table_lines(rows: Sequence[Sequence[str]], hidden: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["", *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return [*lines, f"  and {hidden:,} more"] if hidden else lines


def text_page(lines: Sequence[str], further: Sequence[str]) -> str:
    return "\n".join(map(printable, [*lines, *([""] if further else []), *further]))


def html_page(title: str, verdict: str, ok: bool, tables: Sequence[str], further: Sequence[str]) -> str:
    """`tables` are HTML already. All else is text."""
    head = f'<p>{markup(title)}<br><b style="color: {_GOOD if ok else _BAD}">{markup(verdict)}</b></p>'
    items = "".join(f"<li>{markup(line)}</li>" for line in further)
    # The classes keep MathJax from typesetting a name that has dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{head}{"".join(tables)}<ul>{items}</ul></div>'


def _failing(report: "Report") -> list[Finding]:
    return [finding for finding in report.findings if finding.verdict in (SUSPECT, UNSURE)]


def _shown(report: "Report") -> tuple[list[Finding], int]:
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


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(repr(shortened(name)) for name in names[:_MOST_NAMES]) + more


def shortened(name: str) -> str:
    half = _WIDEST_NAME // 2
    return name if len(name) <= _WIDEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def printable(line: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)


def markup(line: str) -> str:
    return escape(printable(line))
