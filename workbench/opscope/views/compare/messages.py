"""A report and a pair of tensors, as `frontend/src/compare/messages.ts` reads them."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from opscope.state.statistics import exact_text, is_real, is_whole, short_text
from opscope.views.compare.grades import sqnr_text
from opscope.views.compare.pair import Index, TensorPair, heat_maps, listed_indices
from opscope.views.graph.scene import Json
from opscope.views.inspector.messages import cell_codes
from opscope.views.inspector.planes import Cursor
from opscope_engine.analysis.compare import Finding, Report
from opscope_engine.analysis.compare.report.conclusion import Line, conclude, result_lines, sentence
from opscope_engine.analysis.compare.report.content import screen_naming
from opscope_engine.analysis.compare.report.grades import GRADES, TICKS_DB, decibels, grade_of, height_at
from opscope_engine.analysis.compare.report.layers import Group
from opscope_engine.analysis.compare.report.names import Naming
from opscope_engine.analysis.compare.verdict.findings import OK
from opscope_engine.analysis.compare.verdict.mending import Mending, outcome_text
from opscope_engine.analysis.compare.verdict.metrics import Difference
from opscope_engine.tensors import Array, shape_text

MAP_SIDE = 160
MOST_NAMED = 40
NAME_WIDTH = 34
LONGEST_VALUE = 80


def report_message(report: Report) -> Json:
    naming = screen_naming(report, NAME_WIDTH)
    found = conclude(report, naming)
    unpaired = {"of our tensors": report.unpaired, "of the other side's tensors": report.unpaired_other}
    return {
        "against": f"against {report.title.partition(', against ')[2]}",
        "tone": found.tone,
        "headline": sentence(found.headline),
        "scope": found.scope,
        "answers": [
            {"question": each.question, "text": each.text, "tone": each.tone, "lines": _lines(each.lines)}
            for each in (found.result, found.faults, found.rounding)
        ],
        "remarks": _lines(found.remarks),
        "unpaired": [
            {"text": f"No partner for {len(names):,} {whose}", "names": _named(names)}
            for whose, names in unpaired.items()
            if names
        ],
        "stretches": len(report.stretches),
        "grades": [vars(grade) for grade in GRADES],
        "ticks": [{"text": f"{sqnr} dB", "height": height_at(sqnr)} for sqnr in TICKS_DB],
        "rows": [_row(finding, naming) for finding in report.findings],
        "layers": [_layer(group, naming) for group in found.groups],
    }


def mending_message(mending: Mending) -> Json:
    where = "here" if len(mending.replaced) == 1 else "at all suspects"
    effect = "the outputs agree" if mending.mended else outcome_text(mending)
    return {
        "good": mending.mended,
        "title": "Mended."
        if mending.mended
        else "Not mended."
        if mending.results or mending.still_wrong
        else "Not known.",
        "text": f"With theirs {where}, {effect}.",
        "results": _lines(result_lines(mending.results, str)),
    }


def export_message(test: Path) -> Json:
    code = f"pytest {shlex.quote(str(test))}"
    return {"good": True, "title": "Exported,", "text": "with its model and inputs:", "code": code, "results": []}


def _lines(lines: Sequence[Line]) -> list[Json]:
    more = [Line("", f"and {len(lines) - MOST_NAMED:,} more")] if len(lines) > MOST_NAMED else []
    return [line._asdict() for line in (*lines[:MOST_NAMED], *more)]


def detail_message(finding: Finding, pair: TensorPair, cursor: Cursor, inherited: bool) -> Json:
    return {
        "pairing": _pairing(finding),
        "hints": finding.hints,
        "stretch": len(finding.stretch),
        "inherited": inherited,
        "figures": _figures(finding.inherited if inherited else finding.own),
        "shapes": [None if side is None else shape_text(side.shape) for side in (pair.ours, pair.theirs)],
        "maps": _maps(pair, cursor) if pair.is_drawn else None,
        "values": None if pair.is_drawn else [element_message(pair, index) for index in listed_indices(pair)],
        "channel": cursor.at("channels"),
        "channels": cursor.size("channels", pair.theirs.shape),
        "worst": None if pair.worst is None else element_message(pair, pair.worst),
    }


def element_message(pair: TensorPair, index: Index) -> Json:
    ours, theirs, difference = (_value(side, index) for side in (pair.ours, pair.theirs, pair.difference))
    differs = ours != theirs if pair.difference is None else bool(pair.difference[index])
    return {"index": str(list(index)), "values": [ours, theirs, difference], "differs": differs}


def _layer(group: Group, naming: Naming) -> Json:
    effect = None if group.effect is None else (decibels(group.effect), round(height_at(group.effect), 4))
    told = {name: getattr(group, name) for name in ("name", "theirs", "rows", "worst")}
    return told | {
        "short": naming(group.name),
        "theirsShort": naming(group.theirs),
        "op": group.op or "input",
        "effect": effect,
    }


def _row(finding: Finding, naming: Naming) -> Json:
    return {
        "name": finding.node or finding.tensor,
        "short": naming(finding.node or finding.tensor),
        "op": finding.op or "input",
        "verdict": "" if finding.verdict == OK else finding.verdict if finding.node else "differs",
        "grade": GRADES.index(grade_of(finding)),
        "own": _error(finding.own),
        "inherited": _error(finding.inherited),
    }


def _error(difference: Difference | None) -> tuple[str, float | None]:
    return sqnr_text(difference), None if difference is None else round(height_at(difference.sqnr), 4)


def _named(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _pairing(finding: Finding) -> str:
    how = "as you said" if finding.paired_by == "user" else f"by {finding.paired_by}"
    layout = f", which is laid out as {finding.layout}" if finding.layout else ""
    return f"{finding.tensor!r} is paired {how} with the other side's {finding.partner!r}{layout}"


def _figures(difference: Difference | None) -> list[Json]:
    if difference is None:
        return []
    figures = [
        ("max abs", _number(difference.max_abs), "The largest error of an element"),
        ("max rel", _number(difference.max_rel), "The largest error as a share of the larger of its two values"),
        ("SQNR", sqnr_text(difference), "The other side's power over that of the error: the lower, the worse"),
        ("cosine", f"{difference.cosine:z.6f}", "It can be near 1 although small values are lost"),
    ]
    if difference.steps is not None:
        figures.append(("steps", _number(difference.steps), "The largest error, in quantisation steps"))
        figures.append(("clipped", f"{difference.clipped:,}", "Values outside the range that the quantisation holds"))
    if any(difference.nans):
        figures.append(("NaN", " / ".join(f"{count:,}" for count in difference.nans), "Ours, and the other side's"))
    return [{"label": label, "text": text, "help": meaning} for label, text, meaning in figures]


def _number(value: float) -> str:
    return "∞" if math.isinf(value) else short_text(value, 3)


def _maps(pair: TensorPair, cursor: Cursor) -> list[Json | None]:
    return [
        drawn and {"map": cell_codes(drawn[0]), "span": drawn[1], "labels": [short_text(end, 3) for end in drawn[1]]}
        for drawn in heat_maps(pair, cursor, MAP_SIDE)
    ]


def _value(array: Array | None, index: Index) -> str:
    if array is None or len(index) != array.ndim or any(at >= n for at, n in zip(index, array.shape, strict=True)):
        return "–"
    if is_real(array.dtype) and not is_whole(array.dtype):
        return short_text(array[index], 6)
    return exact_text(array[index])[:LONGEST_VALUE]
