"""Undo and redo for every change of a net, whether it came from the canvas or from Python."""

from dataclasses import dataclass
from pathlib import Path

from opscope_engine.graph import Net
from opscope_engine.graph.editing import Snapshot, history_of, observe, restore, same_model, snapshot
from opscope_engine.graph.history import Origin, file_stamp
from opscope_engine.graph.structure import parts_of

MOST_STEPS = 1000
MOST_BYTES = 2**30
"""Of memory that only the older steps hold: weights that were replaced, and each step's own lists."""
BYTES_PER_NODE = 300


@dataclass(eq=False)
class _Step:
    state: Snapshot
    file: Path | None = None
    saved_in: Origin | None = None
    """The file that was given this very state."""
    cost: int = 0


class UndoStack:
    def __init__(self, net: Net) -> None:
        self._net = net
        history = history_of(net)
        origin = history.origin
        self._steps = [_Step(snapshot(net), origin.path if origin else None, None if history.edits else origin)]
        self._at = 0
        self._travelling = False
        self.close = observe(net, self._record, first=True)

    @property
    def can_undo(self) -> bool:
        return self._at > 0

    @property
    def can_redo(self) -> bool:
        return self._at < len(self._steps) - 1

    @property
    def is_saved(self) -> bool:
        """Whether a file still holds the net as it is, or there is nothing to hold."""
        step, parts = self._steps[self._at], parts_of(self._net)
        if saved := self._saved_in(step):
            return saved.is_unchanged() and saved.metadata == parts.metadata
        return not (step.file or parts.nodes or parts.inputs or parts.outputs or parts.constants)

    @property
    def file(self) -> Path | None:
        """Where this state's model was last opened from or saved to."""
        step = self._steps[self._at]
        origin = history_of(self._net).origin
        return origin.path if origin and origin is not step.state.history.origin else step.file

    @file.setter
    def file(self, path: Path | None) -> None:
        self._steps[self._at].file = path

    def undo(self) -> None:
        if self.can_undo:
            self._go_to(self._at - 1)

    def redo(self) -> None:
        if self.can_redo:
            self._go_to(self._at + 1)

    def amend(self) -> None:
        """Take in what has changed without being a step of its own, such as the metadata."""
        step = self._steps[self._at]
        step.file, step.saved_in, step.state = self.file, self._saved_in(step), snapshot(self._net)

    def mark_saved(self, path: Path) -> None:
        self.amend()
        step = self._steps[self._at]
        step.file = path.absolute()
        step.saved_in = Origin(step.file, file_stamp(path), dict(self._net.metadata))

    def _saved_in(self, step: _Step) -> Origin | None:
        """Of the present step. A save over the net's own file, made in Python, shows as a new origin."""
        history = history_of(self._net)
        is_renewed = history.origin is not step.state.history.origin and not history.edits
        return history.origin if is_renewed else step.saved_in

    def _go_to(self, position: int) -> None:
        self.amend()
        self._at, self._travelling = position, True
        try:
            restore(self._net, self._steps[position].state)
        finally:
            self._travelling = False

    def _record(self) -> None:
        if self._travelling:
            return
        last, state = self._steps[self._at], snapshot(self._net)
        before, after = last.state.graph, state.graph
        if same_model(before, after) and parts_of(before).positions == parts_of(after).positions:
            last.file, last.state = self.file, state
            return
        kept = set(map(id, state.graph.constants.values()))
        replaced = sum(array.nbytes for array in last.state.graph.constants.values() if id(array) not in kept)
        last.cost = replaced + BYTES_PER_NODE * len(last.state.graph.nodes)
        steps = [*self._steps[: self._at + 1], _Step(state, self.file)][-MOST_STEPS - 1 :]
        while len(steps) > 2 and sum(step.cost for step in steps) > MOST_BYTES:
            del steps[0]
        self._steps, self._at = steps, len(steps) - 1
