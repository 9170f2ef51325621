"""A comparison's verdict in words. The text, the saved files and the Compare tab all say what is derived here."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opscope_engine.analysis.compare.report.document import FINE, OPEN, PLAIN, WRONG
from opscope_engine.analysis.compare.report.grades import decibels, is_signal
from opscope_engine.analysis.compare.report.layers import Group, groups_of
from opscope_engine.analysis.compare.report.names import Naming, listed
from opscope_engine.analysis.compare.report.summary import Summary
from opscope_engine.analysis.compare.verdict.findings import OK, RANDOM, SUSPECT, UNSURE, Finding, failing
from opscope_engine.analysis.compare.verdict.results import Result
from opscope_engine.units import counted

SAME_RESULT = "Is the result the same?"
OTHER_OP = "Does an op compute something else?"
ROUNDING = "What does rounding cost?"
_MOST_IN_HEADLINE = 60
_MOST_ALIKE = 3
"""More results of one kind than this, all the same, share a line: a decoder has dozens of caches."""


class Line(NamedTuple):
    subject: str
    text: str
    row: int | None = None
    """The finding that `subject` names, if it is a node or an input."""


@dataclass(frozen=True)
class Answer:
    question: str
    text: str
    tone: str
    lines: Sequence[Line] = ()


@dataclass(frozen=True)
class Conclusion:
    status: str
    """Either "ok", or "MISMATCH" if there is a suspect, or "NOT OK" for another reason."""
    headline: str
    scope: str
    tone: str
    result: Answer
    faults: Answer
    rounding: Answer
    remarks: Sequence[Line]
    groups: Sequence[Group]
    losses: Sequence[Group]
    """The sound layers that have more than float32's error, the costliest first."""


def conclude(report: Summary, naming: Naming) -> Conclusion:
    groups = groups_of(report.findings, report.layers)
    nodes = {name for finding in report.findings for name in finding.stretch}
    result, outcome = _result(report, naming)
    faults = _faults(report, groups, bool(nodes), naming)
    losses = _losses(report, groups)
    if not nodes:
        headline = "nothing was compared"
    elif report.suspects:
        headline = f"{suspects_text(report.suspects, _suspect_layers(report))}; {outcome}"
    else:
        doubts = _doubts(report)
        is_plain = result.tone == FINE and not doubts
        headline = f"no suspects, {'and' if is_plain else 'but'} {'; '.join([*doubts, outcome])}"
    return Conclusion(
        status="MISMATCH" if report.suspects else "ok" if report.ok else "NOT OK",
        headline=headline,
        scope=f"{counted(len(report.findings), 'tensor')} compared, covering {counted(len(nodes), 'node')}",
        tone=WRONG if not report.ok else FINE if result.tone == FINE else OPEN,
        result=result,
        faults=faults,
        rounding=_rounding(report, losses, bool(nodes), naming),
        remarks=[*(Line("Problem", text) for text in report.problems), *(Line("Note", text) for text in report.notes)],
        groups=groups,
        losses=losses,
    )


def result_lines(results: Sequence[Result], naming: Naming) -> list[Line]:
    """The changed ones first."""
    lines, same = [], defaultdict[str, list[Result]](list)
    for each in results:
        if not (each.changed or each.random):
            same[each.kind].append(each)
    for each in sorted(results, key=lambda each: (not each.changed, not each.random)):
        alike = [] if each.changed or each.random else same[each.kind]
        if len(alike) <= _MOST_ALIKE:
            lines.append(_result_line([each], naming))
        elif each is alike[0]:
            lines.append(_result_line(alike, naming))
    return lines


def _result_line(results: Sequence[Result], naming: Naming) -> Line:
    worst = min(results, key=lambda each: math.inf if each.sqnr is None else each.sqnr)
    outputs = listed([name for each in results for name in each.outputs], naming)
    text = f"{outputs} ({worst.kind}, {'as stated' if worst.stated else 'inferred'}). "
    text += f"At worst, {worst.text}." if len(results) > 1 else f"{sentence(worst.text)}."
    if is_signal(worst.sqnr) and worst.sqnr != -math.inf and not worst.random:
        text += f" SQNR {decibels(worst.sqnr)}, largest error {worst.max_error:.3g}."
    return Line("Changed" if worst.changed else "Not judged" if worst.random else "Same", text)


def suspects_text(suspects: Sequence[str], layers: Sequence[str] = ()) -> str:
    """For a headline, which long names would bury. The `layers` of their stretches may then stand for them."""
    lists = {lead: ", ".join(map(repr, names)) for lead, names in ((", ", suspects), (", around ", layers))}
    fitting = (lead + names for lead, names in lists.items() if 0 < len(names) <= _MOST_IN_HEADLINE)
    return counted(len(suspects), "suspect") + next(fitting, "")


def _suspect_layers(report: Summary) -> list[str]:
    blamed = [each for _, each in failing(report.findings) if each.verdict == SUSPECT]
    return list(dict.fromkeys(each.layer for each in blamed if each.layer))


def rounding_text(layers: int) -> str:
    if not layers:
        return "No more than float32's noise, in the layers that pass."
    return f"{counted(layers, 'layer loses', 'layers lose')} precision, within the limits."


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _result(report: Summary, naming: Naming) -> tuple[Answer, str]:
    """The first question's answer, and the same as a clause of the headline."""
    compared = {name for result in report.results for name in result.outputs}
    missing = [name for name in report.outputs if name not in compared]
    lines = result_lines(report.results, naming)
    lines += [Line("Not compared", f"{listed(missing, naming)}.")] if missing else []
    drawn = [name for result in report.results if result.random for name in result.outputs]
    if any(result.changed for result in report.results):
        return Answer(SAME_RESULT, "No.", WRONG, lines), "the result changed"
    if not (missing or drawn) and compared:
        return Answer(SAME_RESULT, "Yes.", FINE, lines), "the result is the same"
    if not compared:
        outcome = "no output could be compared"
    elif not missing and len(drawn) == len(compared):
        outcome = "the result depends on random draws"
    else:
        outcome = f"{len(missing) + len(drawn):,} of {len(missing) + len(compared):,} outputs could not be judged"
    return Answer(SAME_RESULT, f"Not known: {outcome}.", OPEN, lines), outcome


def _doubts(report: Summary) -> list[str]:
    """What, besides the result, keeps a report without suspects from being ok."""
    nodes = [finding.node for _, finding in failing(report.findings)]
    doubts = [] if all(nodes) else ["the inputs differ"]
    is_incomplete = report.problems or any(nodes)
    return doubts + ["the comparison is incomplete"] * bool(is_incomplete)


def _faults(report: Summary, groups: Sequence[Group], compared_any: bool, naming: Naming) -> Answer:
    layers = {row: group for group in groups for row in group.rows}
    lines = [
        Line(*_charge(each, None if each.path else layers[row], naming), row) for row, each in failing(report.findings)
    ]
    if report.suspects:
        return Answer(OTHER_OP, f"Yes: {counted(len(report.suspects), 'suspect')}.", WRONG, lines)
    if not compared_any:
        return Answer(OTHER_OP, "Not known: no node was compared.", OPEN, lines)
    if unsure := sum(bool(finding.node) and finding.verdict == UNSURE for finding in report.findings):
        return Answer(OTHER_OP, f"Not known for {counted(unsure, 'tensor')}.", OPEN, lines)
    covered = {name for finding in report.findings for name in (finding.tensor, *finding.stretch)}
    is_drawn = any(finding.verdict == RANDOM for finding in report.findings)
    is_whole = not (report.problems or is_drawn) and covered.issuperset(report.outputs)
    return Answer(
        OTHER_OP, "No." if is_whole else "None of those that were compared.", FINE if is_whole else OPEN, lines
    )


def _charge(finding: Finding, group: Group | None, naming: Naming) -> tuple[str, str]:
    """The node or its layer, and what is held against it."""
    name = finding.node or finding.tensor
    subject, count = finding.layer or name, len(finding.stretch)
    parts = ["not judged"] if finding.verdict == UNSURE else [] if finding.node else ["this input differs"]
    if count > 1 and group and set(finding.stretch) <= set(group.nodes):
        parts.append(f"with its plumbing, {count:,} nodes")
    elif count > 1 and finding.verdict == SUSPECT:
        parts.append(f"the fault is in the {count:,} nodes from {naming(finding.stretch[0])!r} to {naming(name)!r}")
    parts += finding.hints
    if not finding.hints and finding.node and finding.own:
        parts.append(
            f"its own SQNR is {decibels(finding.own.sqnr)}" if math.isfinite(finding.own.sqnr) else "it differs"
        )
    for (outer, body), iteration in zip(finding.path, (*finding.iterations, *[0] * len(finding.path)), strict=False):
        parts.append(f"in {body} of {naming(outer)!r}" + (f", from iteration {iteration}" if iteration else ""))
    if group and finding.node and group.name != subject:
        parts.append(f"part of the layer {naming(group.name)!r}")
    if group and group.theirs:
        parts.append(f"the other side calls it {naming(group.theirs)!r}")
    return naming(subject), "; ".join(parts)


def inner_text(finding: Finding) -> str:
    """For a suspect in a body, where only its outer node has a row."""
    subject, charge = _charge(finding, None, str)
    return f"the suspect inside is {subject!r}; {charge}"


def _losses(report: Summary, groups: Sequence[Group]) -> list[Group]:
    """By their effect on the outputs. Those whose effect was not measured follow, by their own error."""

    def cost(group: Group) -> tuple[bool, float]:
        own = report.findings[group.worst].own
        return group.effect is None, group.effect if group.effect is not None else own.sqnr if own else math.inf

    def is_loss(finding: Finding) -> bool:
        return finding.verdict == OK and bool(finding.node) and finding.own is not None and is_signal(finding.own.sqnr)

    return sorted((group for group in groups if is_loss(report.findings[group.worst])), key=cost)


def _drawn_text(nodes: int) -> str:
    if nodes > 1:
        return f"one of the {nodes:,} nodes up to here draws random numbers, so none of them is judged"
    return "it draws random numbers, so it is not judged"


def _rounding(report: Summary, losses: Sequence[Group], compared_any: bool, naming: Naming) -> Answer:
    lines = [
        Line(naming(finding.node), _drawn_text(len(finding.stretch)), row)
        for row, finding in enumerate(report.findings)
        if finding.verdict == RANDOM
    ]
    if not compared_any:
        return Answer(ROUNDING, "Not known: no node was compared.", OPEN, lines)
    if not losses:
        return Answer(ROUNDING, rounding_text(0), PLAIN, lines)
    first, own = losses[0], report.findings[losses[0].worst].own
    if first.effect is not None:
        weighed = sum(group.effect is not None for group in losses)
        among = f" of the {weighed:,} whose cost was measured" if weighed < len(losses) else ""
        text = f"the costliest{among}; alone, it leaves the outputs at {decibels(first.effect)}"
    else:
        text = f"the largest own error, at {decibels(own.sqnr if own else None)}"
    lines.insert(0, Line(naming(first.name), "; ".join([text, *report.findings[first.worst].hints]), first.worst))
    return Answer(ROUNDING, rounding_text(len(losses)), PLAIN, lines)
