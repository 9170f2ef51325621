"""The diff of two nets."""

import os

import anywidget
import traitlets
from PIL.Image import Image

from opscope.state.document import Selection
from opscope.views.bytes.preview import lines_preview, side_by_side
from opscope.views.diff.changes import callers_of, look_of, subject_of, tally
from opscope.views.diff.graph_pair import GraphPair
from opscope.views.graph.scene import Json
from opscope.views.previews import stacked
from opscope.views.view import View, command
from opscope_engine.formats import load
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net
from opscope_engine.graph.diff import Change, diff
from opscope_engine.units import counted

GRAPH_HEIGHT = 380
CHANGES_IN_TEXT = 20


class DiffView(View):
    """What leads from `a` to `b`: both graphs with the changes marked, and a list of them.

    Each is a `Net`, which is shown as it is now, or a model's path or bytes.
    """

    _bundle = "diff"

    _summary = traitlets.Dict().tag(sync=True)
    _chosen: traitlets.List[int] = traitlets.List().tag(sync=True)
    _before = anywidget.WidgetTrait().tag(sync=True)
    _after = anywidget.WidgetTrait().tag(sync=True)

    def __init__(self, a: Net | Source, b: Net | Source) -> None:
        before, after = (given.copy() if isinstance(given, Net) else load(given) for given in (a, b))
        self._changes = diff(before, after)
        self._names = [_name(a, before), _name(b, after)]
        self._pair = GraphPair(before, GRAPH_HEIGHT, self._hear)
        self._pair.compare(after, self._changes)
        assert self._pair.after is not None
        self._sides = self._pair.before, self._pair.after
        self._targets = list(map(self._target, self._changes))
        counts = [{"sign": k.sign, "colour": k.colour, "text": text} for k, text in tally(self._changes).items()]
        summary = {"names": self._names, "counts": counts, "changes": list(map(_listed, self._changes))}
        super().__init__(_summary=summary, _before=self._sides[0].view, _after=self._sides[1].view)
        self._on_close.callback(self._pair.close)
        first = next((index for index, target in enumerate(self._targets) if target), None)
        if first is not None:
            self._choose(first)

    @command
    def _choose(self, index: int) -> None:
        self._pair.select(self._targets[index])
        self._chosen = [index]

    def _target(self, change: Change) -> Selection | None:
        if change.subject != "function":
            return subject_of(change)
        return next((caller for side in self._sides for caller in callers_of(side.root, change.name)), None)

    def _hear(self, selection: Selection | None) -> None:
        """A node stands for its own changes, and those of the tensors that it reads and writes."""
        wanted = {selection} - {None}
        if selection is not None and selection.kind == "node":
            graphs = [graph for side in self._sides for path, graph in side.root.everywhere() if path == selection.path]
            for node in (node for graph in graphs for node in graph.net.nodes if node.name == selection.name):
                wanted |= {Selection("tensor", name, selection.path) for name in (*node.inputs, *node.outputs)}
        self._chosen = [index for index, target in enumerate(self._targets) if target in wanted]

    def _text(self) -> str:
        changes = self._changes
        verdict = ", ".join(tally(changes).values()) or "the nets are equal"
        lines = [f"DiffView from {self._names[0]!r} to {self._names[1]!r}: {verdict}"]
        lines += [f"{look_of(change).sign} {change}" for change in changes[:CHANGES_IN_TEXT]]
        rest = len(changes) - CHANGES_IN_TEXT
        return "\n".join(lines + ([f"and {counted(rest, 'more change')}"] if rest > 0 else []))

    def _picture(self) -> Image:
        return stacked([lines_preview(self._text()), side_by_side([side.view._picture() for side in self._sides])])


def _name(given: Net | Source, net: Net) -> str:
    return os.path.basename(os.fsdecode(given)) if isinstance(given, str | os.PathLike) else net.name


def _listed(change: Change) -> Json:
    look = look_of(change)
    return {
        "sign": look.sign,
        "colour": look.colour,
        "what": f"{change.kind} {'weight' if change.subject == 'constant' else change.subject}",
        "name": change.name or ("ONNX" if change.subject == "opset" else ""),
        "place": " › ".join(f"{node} · {body}" for node, body in change.path),
        "detail": change.detail,
    }
