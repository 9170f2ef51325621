"""What the stepper shows: as `frontend/src/stepper/messages.ts` reads it, and as text."""

import math
from dataclasses import asdict
from typing import Any

from opscope.state.statistics import Glance, describe, glance_at, short_text
from opscope.state.stepping.debugger import Debugger
from opscope.state.stepping.standing import Half
from opscope.views.stepper.timeline import timeline, timeline_text
from opscope_engine.tensors import dtype_text, shape_text


def progress(debugger: Debugger) -> tuple[int, int]:
    """The number of the top-level node at which the run stands, from 1, and how many there are."""
    names, half = list(debugger.run.analysis.families), debugger.standing.current
    if half is None:
        return 0, len(names)
    place = half.moment.place
    return names.index(place.path[0][0] if place.path else place.node) + 1, len(names)


def panel(debugger: Debugger) -> dict[str, Any]:
    standing, selection = debugger.standing, debugger.document.selection
    number, total = progress(debugger)
    return {
        "timeline": debugger.playback and timeline(debugger.playback),
        "status": standing.status,
        "reason": standing.reason,
        "busy": debugger.busy,
        "atStart": standing.at_start,
        "number": number,
        "total": total,
        "node": standing.current and _node(debugger, standing.current),
        "before": standing.before and _half(debugger, standing.before),
        "after": standing.after and _half(debugger, standing.after),
        "selection": selection and asdict(selection),
        "breakpoints": [asdict(point) for point in sorted(debugger.run.breakpoints)],
        "interventions": [asdict(each) for each in standing.interventions],
        "flaws": standing.flaws,
        "awaited": debugger.busy and debugger.runner.is_awaited,
        "fallbacks": debugger.run.fallbacks,
        "backend": debugger.backend,
        "compiling": debugger.compiling,
    }


def text(debugger: Debugger, note: str) -> str:
    """Runs on the runner's thread, since a tensor may have to be computed again."""
    standing = debugger.standing
    title = f"Stepper on {debugger.document.net.name!r}: {standing.status}"
    if standing.current is None:
        return title
    moment = standing.current.moment
    number, total = progress(debugger)
    title += f" {'after' if moment.place.done else 'before'} {moment.info.name!r} ({moment.info.op})"
    lines = [
        ", ".join([f"{title}, node {number} of {total}", *_trail(debugger, standing.current)]),
        timeline_text(debugger.playback) if debugger.playback else "",
        standing.reason,
        note,
    ]
    for label, half in (("before", standing.before), ("after", standing.after)):
        if half is None:
            continue
        for name in half.moment.tensors:
            array, word = debugger.run.tensor(name, half.moment.place.path)
            word = "skipped" if half.moment.skipped and not word else word
            if array is not None:
                lines.append(f"  {label}: {name!r} {describe(array)}" + (f" ({word})" if word else ""))
        if report := half.decisions.report:
            lines += [f"  {label} printed: {line}" for line in report.printed.splitlines()]
            lines.append(
                f"  {label} raised {report.raised}" if report.raised else f"  {label} returned {report.returned}"
            )
    return "\n".join(filter(None, lines))


def _trail(debugger: Debugger, half: Half) -> list[str]:
    place = half.moment.place
    trail = []
    for depth, ((node, body), iteration) in enumerate(zip(place.path, place.iterations, strict=True)):
        owner = debugger.run.analysis.inside(place.path[:depth]).calls.get(node)
        trail.append(f"in {node} › {body}" + (f" #{iteration}" if owner and owner.op != "If" else ""))
    return trail


def _node(debugger: Debugger, half: Half) -> dict[str, Any]:
    info, moment = half.moment.info, half.moment
    return {
        "name": info.name,
        "op": info.op,
        "type": info.type,
        "flops": float(info.flops),
        "path": moment.place.path,
        "trail": _trail(debugger, half),
        "hasBodies": bool(moment.bodies),
    }


def _half(debugger: Debugger, half: Half) -> dict[str, Any]:
    replaced, report = half.decisions.replacements, half.decisions.report
    weights = debugger.run.analysis.inside(half.moment.place.path).net.constants
    glances = {**half.moment.tensors, **{name: glance_at(array) for name, array in replaced.items()}}
    return {
        "tensors": [
            {
                "name": name,
                "type": f"{dtype_text(glance.dtype)} {shape_text(glance.shape)}",
                "range": _weight(glance) if name in weights and name not in replaced else _range(glance),
                "nonfinite": glance.nonfinite,
                "replaced": name in replaced,
            }
            for name, glance in glances.items()
        ],
        "skipped": half.moment.skipped or half.decisions.skip,
        "report": report and asdict(report),
    }


def _weight(glance: Glance) -> str:
    """A lone number, such as an axis or a scale, is worth showing."""
    return f"weight {_range(glance)}".strip() if math.prod(glance.shape) == 1 else "weight"


def _range(glance: Glance) -> str:
    if glance.low is None:
        return ""
    low, high = short_text(glance.low, 3), short_text(glance.high, 3)
    return low if glance.low == glance.high else f"{low} … {high}"
