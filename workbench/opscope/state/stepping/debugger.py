"""Joins a run to a document: the graph follows the run, and the selection gets its value from it."""

import copy
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import traitlets

from opscope.state.document import Document, GraphPath, Position, Request, Selection
from opscope.state.layouts import layout_of
from opscope.state.quantised import Quantised, quantised_in
from opscope.state.stepping.breakpoints import Breakpoint, unknown_name
from opscope.state.stepping.following import PendingEdits, feeds_that_fit
from opscope.state.stepping.playback import Playback
from opscope.state.stepping.precompiling import Precompiler
from opscope.state.stepping.run import Run, analysis_for
from opscope.state.stepping.runner import Runner
from opscope.state.stepping.standing import Standing
from opscope_engine.backends import unavailable
from opscope_engine.data.streams.stream import Stream
from opscope_engine.errors import InvalidError, OpscopeError, RunStopped, UnsupportedError
from opscope_engine.graph import Net
from opscope_engine.runtime import Executor
from opscope_engine.runtime.carry import Wish
from opscope_engine.tensors import Array

RESTARTED = "Restarted: the net was edited"


@dataclass(frozen=True, eq=False)
class Selected:
    """The selected tensor. `note` is a word on its value, or says why there is none."""

    name: str = ""
    array: Array | None = None
    note: str = ""
    quantised: Quantised | None = None
    layout: str | None = None


class Debugger(traitlets.HasTraits):
    """`on_change` is called, on any thread, whenever something that the stepper shows may have changed.

    `on_error` hears of failures in work that nobody waits for.
    """

    selected = traitlets.Instance(Selected, args=())
    replaced = traitlets.Instance(frozenset, args=())
    """The top-level tensors for which the user has put another value in."""

    def __init__(self, document: Document, run: Run, backend: str, given: Mapping[Any, Any], note: str) -> None:
        """After an edit, the run starts again on `backend`, with those of the `given` feeds that still fit."""
        super().__init__()
        self.note = note
        self.swapping = threading.RLock()
        """Hold it to read `standing` and `run` together, off the runner's thread."""
        self.backend, self.given = backend, given
        self.carry: Wish = False
        self.stream: Stream | None = None
        self.playback: Playback | None = None
        self.shows_real: bool | None = None
        """Whether an inspector shows quantised tensors as real values. `None` means as they are stored."""
        self.precompiler = Precompiler(self._show_precompiling)
        self._compiling = ""
        self._edits = PendingEdits(run.analysis.net, self._reload_soon)
        self._unasked = False
        self.document, self.run = document, run
        self.standing, self.busy = Standing(), False
        self.on_change: Callable[[], None] = lambda: None
        self.on_error: Callable[[BaseException], None] = lambda error: None
        self._followed: object = None
        self._moving = threading.local()
        self.runner = Runner(run, self._publish, self._show_compiling)
        document.analysis = run.analysis
        document.on_request = self._serve_request
        document.observe(self._selection_changed, "selection")
        document.observe(self._net_changed, "edition")

    @property
    def compiling(self) -> str:
        """Says which kernel the run is waiting for, if any. Numba compiles one at a time, for whichever thread."""
        return self._compiling or (self.precompiler.compiling if self.busy else "")

    def precompile(self) -> None:
        if self.backend == "cpu":
            self.precompiler.start(self.run.analysis, self.run.feeds, self.carry)

    def catch_up(self) -> None:
        """Wait until the run is one of the net as it is now."""
        if not self.runner.is_own_thread:
            self.document.catch_up()
            self._edits.flush()

    def start(self, work: Callable[[], object], *, moves: bool = True) -> None:
        """Have the run's thread do a job, without waiting for it."""
        self.runner.submit(work, moves=moves).add_done_callback(self.report_failure)

    def report_failure(self, future: Future[Any]) -> None:
        if error := future.exception():
            self.on_error(error)

    def start_anew(self, *, backend: str | None = None, given: Mapping[Any, Any] | None = None) -> Future[None]:
        """Restart the run on another backend, or with other feeds. A backend that cannot be used is refused."""
        if backend is not None and (reason := unavailable(backend)):
            raise UnsupportedError(reason)
        self.catch_up()
        self.runner.stop()
        self.backend, self.given = backend or self.backend, self.given if given is None else given
        return self.runner.submit(lambda: self._reload(self.run.net, reason=""), moves=False)

    def next_frames(self, count: int | None) -> None:
        """On the runner's thread. `None` goes on until the stream ends, or something holds the run."""
        playback, run = self.playback, self.run
        if playback is None:
            raise InvalidError("this stepper carries no state. Give it Frames, a Prompt, or carry=True.")
        goal = None if count is None else playback.index + count
        try:
            while playback.index != goal and not playback.has_ended:
                before = playback.carry.state
                if (outputs := run.conclude()) is None:
                    return
                if (feeds := playback.advance(outputs, before)) is None:
                    if not run.history.interventions():
                        run.resume()
                    return
                # The views know a new run by its analysis.
                analysis = copy.copy(analysis_for(playback.executor, feeds))
                with self.swapping:
                    run.load(playback.executor, feeds, analysis)
                    self.standing = Standing()
                run.restart()
                if run.is_held():
                    return
                run.on_progress()
        finally:
            self.document.analysis = run.analysis

    def stand_back(self) -> None:
        """A run that has not begun keeps out of sight, until it is moved."""
        if self.standing.at_start and not self.busy and self.document.position:
            self._unasked = True
            self.document.position = replace(self.document.position, unasked=True)

    def set_breakpoints(self, breakpoints: Iterable[Breakpoint], on: bool) -> None:
        """They take effect at once, also in a run that is under way."""
        run = self.run
        run.breakpoints = run.breakpoints.union(breakpoints) if on else run.breakpoints.difference(breakpoints)
        nodes = (point for point in run.breakpoints if point.kind == "node")
        self.document.breakpoints = frozenset(Selection("node", point.name, point.path) for point in nodes)
        self.on_change()

    def find_tensor(self, name: str) -> Selection:
        """The tensor of this name in the graph where the run stands, or else in the outermost that has one."""
        self.catch_up()
        graphs = dict(self.run.analysis.everywhere())
        here = self.standing.current.moment.place.path if self.standing.current else ()
        for path in (here, *graphs):
            if isinstance(name, str) and name in graphs[path].tensors:
                return Selection("tensor", name, path)
        raise InvalidError(unknown_name("tensor", name, (known for g in graphs.values() for known in g.tensors)))

    def close(self) -> None:
        self.document.unobserve(self._selection_changed, "selection")
        self.document.unobserve(self._net_changed, "edition")
        self._edits.cancel()
        self.precompiler.cancel()
        self.runner.close()
        self.document.set_trait("on_request", None)
        self.document.position = None
        self.standing, self._followed, self.given = Standing(), None, {}
        self.playback = self.stream = None
        self.selected = Selected(note="The stepper is closed.")

    def _serve_request(self, request: Request, node: Selection) -> None:
        self.catch_up()
        point = Breakpoint("node", node.name, node.path)
        if request == "run_to":
            self.start(lambda: self.run.run_to(frozenset([point])))
        else:
            self.set_breakpoints([point], point not in self.run.breakpoints)

    def _net_changed(self, change: Any) -> None:
        if self._edits.note(change.new.net):
            self.runner.stop()

    def _reload_soon(self, net: Net) -> Future[None]:
        return self.runner.submit(partial(self._reload, net), moves=False)

    def _reload(self, net: Net, reason: str = RESTARTED) -> None:
        was_under_way = not self.standing.at_start or self.standing.reason == RESTARTED
        playback, refusal = None, ""
        try:
            if self.carry is not False:
                playback = Playback(Executor(net, self.backend, carry=self.carry), self.stream, self.given)
        except OpscopeError as error:
            refusal = f"No state is carried: {str(error).rstrip('.')}. "
        executor = playback.executor if playback else Executor(net, self.backend)
        feeds, note = (playback.first_feeds, playback.note) if playback else feeds_that_fit(net, self.given)
        analysis = analysis_for(executor, feeds)
        with self.swapping:
            self.run.load(executor, feeds, analysis)
            self.standing, self.note, self.playback = Standing(), refusal + note, playback
        self.run.restart(reason if was_under_way else "")
        self.document.analysis = analysis
        self._unasked = True
        self._publish(self.run.standing(), busy=False)

    def _show_compiling(self, text: str) -> None:
        self._compiling = text
        self.on_change()

    def _show_precompiling(self) -> None:
        if self.busy:
            self.on_change()

    def _publish(self, standing: Standing, busy: bool) -> None:
        self.standing, self.busy = standing, busy
        self._unasked &= not busy
        self.replaced = frozenset(each.tensor for each in standing.interventions if not each.place.path) - {""}
        half = standing.current
        if half is not None:
            place = half.moment.place
            error = standing.reason if standing.status == "failed" else None
            position = Position(Selection("node", place.node, place.path), place.done, error, self._unasked)
            if busy or self._unasked or half.moment is self._followed or not half.moment.tensors:
                self.document.position = position
            else:
                self._followed = half.moment
                self._move(position, Selection("tensor", self._most_telling(standing), place.path))
        elif self._unasked:
            self.document.position = None
        # The stepper comes last: the page draws all views at once when it hears that the move has ended.
        is_shown = busy or self.look_up_selection(compute=False)
        self.on_change()
        if not is_shown:
            self.look_up_selection()

    def _move(self, position: Position, selection: Selection) -> None:
        self._moving.active = True
        try:
            self.document.move(position, selection)
        finally:
            self._moving.active = False

    def _most_telling(self, standing: Standing) -> str:
        """The half's first tensor, unless another holds a NaN or Inf, or the first is a weight."""
        assert standing.current is not None
        tensors, weights = standing.current.moment.tensors, self.run.analysis.net.constants
        return min(tensors, key=lambda name: (not tensors[name].nonfinite, name in weights))

    def _selection_changed(self, _change: Any) -> None:
        if getattr(self._moving, "active", False):
            return
        self.on_change()
        if not self.look_up_selection(compute=False):
            self.start(self.look_up_selection, moves=False)

    def look_up_selection(self, compute: bool = True) -> bool:
        """Update `selected`. False means that the runner's thread must compute the value again."""
        selection = self.document.selection
        if selection is None:
            self.selected = Selected(note="Select a tensor or a node.")
            return True
        with nullcontext() if compute else self.swapping:
            return self._look_up(selection, compute)

    def _look_up(self, selection: Selection, compute: bool) -> bool:
        name = selection.name
        if selection.path and selection.path not in dict(self.run.analysis.everywhere()):
            return True  # An edit has made this subgraph, and the run is about to follow.
        if selection.kind == "node":
            nodes = self.run.analysis.inside(selection.path).net.nodes
            name = next((output for node in nodes if node.name == name for output in node.outputs if output), name)
        array, note = None, "interrupted"
        with suppress(RunStopped):
            array, note = self.run.tensor(name, selection.path, compute=compute)
        if selection == self.document.selection:
            self.selected = self._described(Selected(name, array, _NOTES.get(note, note)), selection.path)
        return note != "forgotten"

    def _described(self, selected: Selected, path: GraphPath) -> Selected:
        """With what the net says of how to read the tensor."""
        graph, name, array = self.run.analysis.inside(path), selected.name, selected.array
        if array is None:
            return selected
        layout = layout_of(graph, name) if array.ndim == 4 else None
        return replace(selected, quantised=self.quantised(name, path, array), layout=layout)

    def quantised(self, name: str, path: GraphPath, array: Array) -> Quantised | None:
        graph = self.run.analysis.inside(path)
        return quantised_in(graph, name, array, lambda other: self.run.tensor(other, path, compute=False)[0])


_NOTES = {
    "missing": "The run has not computed this tensor so far.",
    "untaken": "This subgraph did not run.",
    "forgotten": "Computing this tensor again…",
    "interrupted": "Stopped while computing this tensor again.",
}
