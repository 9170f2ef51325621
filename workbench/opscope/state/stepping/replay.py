"""One pass of the engine through a net, steered by the decisions in a history."""

import threading
from collections.abc import Mapping

from opscope.state.stepping.history import History, Path, Place
from opscope_engine.runtime import Executor, Pause
from opscope_engine.runtime.loop import finished
from opscope_engine.tensors import Array


class Replay:
    """It stands at the history's moment `index`. Runs are deterministic, so each replay passes the same moments."""

    pause: Pause
    place: Place

    def __init__(
        self, executor: Executor, feeds: Mapping[str, Array], history: History, cancel: threading.Event
    ) -> None:
        self.index = -1
        self._history = history
        self._walk = executor.walk(feeds, cancel=cancel)

    def advance(self) -> dict[str, Array]:
        """Go on by half a step, and return that half's tensors as they were before any replacement."""
        if self.index >= 0 and not self.place.done:
            decided = self._history.decisions(self.place)
            if decided.skip:
                self.pause.skip()
            if decided.enter:
                self.pause.enter()
        self.pause = next(self._walk)
        self.index += 1
        step = self.pause.step
        self.place = Place(step.path, step.iterations, step.info.name, self.pause.done)
        tensors = dict(step.outputs if self.pause.done else step.inputs)
        for name, array in self._history.decisions(self.place).replacements.items():
            step.replace(name, array)
        return tensors

    def outputs(self) -> dict[str, Array]:
        """End a replay that stands after the last node. A carried state advances."""
        return finished(self._walk)

    def look_inside(self, name: str, path: Path) -> Array | None:
        """Run the node that it stands before, for a subgraph's last value of a tensor. The replay is then spent."""
        depth, found = self.place.depth, None
        while not (self.place.done and self.place.depth == depth):
            if self.place.depth < len(path) and self.place.node == path[self.place.depth][0]:
                self.pause.enter()
            self.advance()
            if self.place.path == path:
                found = self.pause.tensors.get(name, found)
        return found
