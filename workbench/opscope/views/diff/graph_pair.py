"""The graphs of a net before and after, with their changes marked and one selection."""

from collections.abc import Callable, Sequence

import traitlets

from opscope.state.document import Document, Selection
from opscope.views.diff.changes import ADDED, REMOVED, counterpart, highlights_of
from opscope.views.graph.widget import GraphView
from opscope_engine.graph import Net, analyse
from opscope_engine.graph.diff import Change


class Side:
    """One of the two graphs."""

    def __init__(self, net: Net, height: int) -> None:
        self.root = analyse(net)
        self.document = Document(net)
        self.view = GraphView(self.document, height=height)


class GraphPair:
    """`on_select` hears of what the user picks in either graph."""

    def __init__(self, before: Net, height: int, on_select: Callable[[Selection | None], None]) -> None:
        self._height, self._on_select = height, on_select
        self._selection: Selection | None = None
        self._mirroring = False
        self.before = self._side(before)
        self.after: Side | None = None

    def compare(self, after: Net | None, changes: Sequence[Change]) -> Side | None:
        """Put another net on the right. Returns the side that was there, to be closed once nothing shows it."""
        old, self.after = self.after, self._side(after) if after else None
        for side, absent in ((self.before, ADDED), (self.after, REMOVED)):
            if side is not None:
                side.document.highlights = highlights_of(changes, side.root, absent) if changes else None
        self.select(self._selection)
        return old

    def select(self, selection: Selection | None) -> None:
        """On a side that lacks a node, the nearest tensor above it that both have is selected."""
        self._selection, self._mirroring = selection, True
        sides = list(filter(None, (self.before, self.after)))
        roots = [side.root for side in sides]
        try:
            for side in sides:
                side.document.selection = selection and counterpart(selection, side.root, roots)
        finally:
            self._mirroring = False

    def close(self) -> None:
        for side in filter(None, (self.before, self.after)):
            side.view.close()

    def _side(self, net: Net) -> Side:
        side = Side(net, self._height)
        side.document.observe(self._hear, "selection")
        return side

    def _hear(self, change: traitlets.Bunch) -> None:
        if not self._mirroring:
            self.select(change.new)
            self._on_select(change.new)
