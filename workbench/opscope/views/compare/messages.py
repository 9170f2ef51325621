"""A report and a pair of tensors, as `frontend/src/compare/messages.ts` reads them."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from opscope.state.statistics import exact_text, is_real, is_whole, short_text
from opscope.views.compare.grades import GRADES, TICKS_DB, grade_of, height_at, sqnr_text
from opscope.views.compare.pair import Index, TensorPair, heat_maps, listed_indices
from opscope.views.graph.scene import Json
from opscope.views.inspector.messages import cell_codes
from opscope.views.inspector.planes import Cursor
from opscope_engine.analysis.compare import Finding, Report
from opscope_engine.analysis.compare.verdict.findings import OK, SUSPECT, UNSURE
from opscope_engine.analysis.compare.verdict.mending import Mending
from opscope_engine.analysis.compare.verdict.metrics import Difference
from opscope_engine.analysis.compare.verdict.results import Result
from opscope_engine.tensors import Array, shape_text
from opscope_engine.units import counted

MAP_SIDE = 160
MOST_NAMED = 40
LONGEST_VALUE = 80


def report_message(report: Report) -> Json:
    failing = [at for at, finding in enumerate(report.findings) if finding.verdict in (SUSPECT, UNSURE)]
    compared = {name for finding in report.findings for name in finding.stretch}
    unpaired = {"of our tensors": report.unpaired, "of the other side's tensors": report.unpaired_other}
    return {
        "against": f"against {report.title.partition(', against ')[2]}",
        "ok": report.ok,
        "headline": _headline(report, bool(compared)),
        "scope": f"{counted(len(report.findings), 'tensor')} compared",
        "failing": [{"row": at, "text": _charge(report.findings[at])} for at in failing[:MOST_NAMED]],
        "moreFailing": len(failing[MOST_NAMED:]),
        "results": _results(report.results),
        "problems": report.problems[:MOST_NAMED],
        "notes": report.notes,
        "unpaired": [
            {"text": f"No partner for {len(names):,} {whose}", "names": _named(names)}
            for whose, names in unpaired.items()
            if names
        ],
        "stretches": len(report.stretches),
        "grades": [vars(grade) for grade in GRADES],
        "ticks": [{"text": f"{sqnr} dB", "height": height_at(sqnr)} for sqnr in TICKS_DB],
        "rows": [_row(finding) for finding in report.findings],
    }


def mending_message(mending: Mending) -> Json:
    where = "here" if len(mending.replaced) == 1 else "at all suspects"
    effect = "the outputs agree" if mending.mended else f"these differ: {_named(mending.still_wrong)}"
    return {
        "good": mending.mended,
        "title": "Mended." if mending.mended else "Not mended.",
        "text": f"With theirs {where}, {effect}.",
        "results": _results(mending.results),
    }


def export_message(test: Path) -> Json:
    code = f"pytest {shlex.quote(str(test))}"
    return {"good": True, "title": "Exported,", "text": "with its model and inputs:", "code": code, "results": []}


def _results(results: Sequence[Result]) -> list[Json]:
    """Plain values always differ a little, so they count only if they changed in kind."""
    telling = [result for result in results if result.kind != "values" or result.changed]
    return [
        {"changed": result.changed, "text": result.text, "outputs": _named(result.outputs)}
        for result in telling[:MOST_NAMED]
    ]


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


def _headline(report: Report, compared_any: bool) -> str:
    if report.suspects:
        return counted(len(report.suspects), "suspect")
    if report.ok:
        return "No suspects"
    if any(result.changed for result in report.results):
        return "No suspects, but another result"
    return "Inconclusive" if compared_any else "Nothing was compared"


def _charge(finding: Finding) -> str:
    if len(finding.stretch) > 1 and finding.verdict == SUSPECT:
        where = f"somewhere in the {len(finding.stretch):,} nodes from {finding.stretch[0]} to here"
        return "; ".join([where, *finding.hints])
    return "; ".join(finding.hints) or f"{finding.op or 'an input'}, at {sqnr_text(finding.own)}"


def _row(finding: Finding) -> Json:
    return {
        "name": finding.node or finding.tensor,
        "op": finding.op or "input",
        "verdict": "" if finding.verdict == OK else finding.verdict,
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
