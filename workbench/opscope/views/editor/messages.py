"""Where a canvas stands: as `frontend/src/editor/messages.ts` reads it, and as text."""

from dataclasses import asdict

from opscope.views.editor.cutting import CutPlan
from opscope.views.editor.storage import Storage, shown_path
from opscope.views.editor.todo import is_checked, lacks_of
from opscope.views.editor.undo import UndoStack
from opscope.views.graph.scene import Json, info_of
from opscope_engine.formats.table import written_names
from opscope_engine.graph import Analysis, Net
from opscope_engine.graph.editing import history_of
from opscope_engine.graph.structure import parts_of
from opscope_engine.graph.surgery import needed_for
from opscope_engine.units import counted

MOST_ROWS = 40


def status(analysis: Analysis, history: UndoStack, storage: Storage, cut: CutPlan) -> Json:
    net, lacks = analysis.net, lacks_of(analysis)
    outputs, origin = parts_of(net).outputs, history_of(storage.net).origin
    places = [("input", name) for name in net.inputs][:MOST_ROWS] + [("output", name) for name in outputs][:MOST_ROWS]
    kept = needed_for(net, cut.outputs or outputs, cut.inputs)[0] if cut else []
    return {
        "canUndo": history.can_undo,
        "canRedo": history.can_redo,
        "saved": history.is_saved,
        "file": shown_path(storage.file) if storage.file else "",
        "source": str(origin.stamp) if origin and origin.is_unchanged() else "",
        "formats": written_names(),
        "lacks": [asdict(lack) for lack in lacks[:MOST_ROWS]],
        "lackCount": len(lacks),
        "checked": is_checked(analysis),
        "inputsAndOutputs": [{"place": place, "text": str(info_of(analysis, place[1]))} for place in places],
        "cut": {**asdict(cut), "kept": len(kept), "total": len(net.nodes)} if cut else None,
        "offers": [{"key": draft.key, "text": draft.text} for draft in storage.offers],
        "warning": storage.autosave.warning,
    }


def mends(net: Net) -> list[Json]:
    """The panel names the node itself."""
    return [
        {"node": mend.node, "description": "It has" + mend.description.rpartition(") has")[2]} for mend in net.mends()
    ]


def text(net: Net, analysis: Analysis) -> str:
    lacks, ops = lacks_of(analysis), [node.op for node in net.nodes]
    remedies = net.mends()
    sound = "ready to run" if is_checked(analysis) else "no fault found, but not all shapes are known"
    state = f"{len(lacks)} to do" if lacks else "sizes do not fit" if remedies else sound
    lines = [f"Canvas of {net.name!r}: {counted(len(ops), 'node')}, {state}"]
    if ops:
        lines.append("  ops: " + " ".join(ops if len(ops) <= 12 else [*ops[:6], "…", *ops[-5:]]))
    for kind, tensors in (("input", net.inputs), ("output", net.outputs)):
        lines += [f"  {kind} {name!r} {info}" for name, info in tensors.items()]
    for lack in lacks[:MOST_ROWS]:
        lines.append(f"  to do: {lack.place[1]!r}: {lack.text}" if lack.place else f"  to do: {lack.text}")
    return "\n".join(lines + [f"  mend on offer: {mend.description}" for mend in remedies[:MOST_ROWS]])
