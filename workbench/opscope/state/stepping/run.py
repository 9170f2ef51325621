"""A run that can move both ways. One thread owns it."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from opscope.state.statistics import Glance, glance_at
from opscope.state.stepping.breakpoints import Breakpoint, may_pause_inside, reason_to_pause
from opscope.state.stepping.callbacks import Callback, call_and_report
from opscope.state.stepping.history import Decisions, History, Intervention, Moment, Path, Place
from opscope.state.stepping.replay import Replay
from opscope.state.stepping.standing import Half, Standing, Status, flaws_of
from opscope_engine.errors import FeedError, InvalidError, OpscopeError, RunStopped
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import captures
from opscope_engine.runtime import Executor
from opscope_engine.tensors import Array, TensorInfo

_KEPT_FROM_INSIDE = 6
"""Tensors of subgraphs that were stepped over: enough for all inputs of an NMS."""


def analysis_for(executor: Executor, feeds: Mapping[str, Array]) -> Analysis:
    return executor.analysis_at({name: TensorInfo(array.shape, array.dtype) for name, array in feeds.items()})


class Run:
    """The callbacks see the top-level nodes, and those of each subgraph that is stepped into, as in `Session.run`.

    A subgraph that is entered only to watch for a breakpoint is kept from them, so a breakpoint changes no result.
    """

    history: History
    _index: int
    _live: Replay | None
    _seen_inside: tuple[tuple[Moment, tuple[str, Path], Array | None], ...]

    def __init__(
        self,
        executor: Executor,
        feeds: Mapping[str, Array],
        before: Callback | None,
        after: Callback | None,
        memory_budget: int,
    ) -> None:
        self.breakpoints: frozenset[Breakpoint] = frozenset()
        self.cancel = threading.Event()
        self.on_progress: Callable[[], None] = lambda: None
        self._callbacks = {False: before, True: after}
        self._budget = memory_budget
        self._reason: str
        self.load(executor, feeds, analysis_for(executor, feeds))

    def load(self, executor: Executor, feeds: Mapping[str, Array], analysis: Analysis) -> None:
        """Forget the run, and take another net or other feeds. Breakpoints stay."""
        self.analysis = analysis
        self._executor: Executor | None = executor
        self.net, self.feeds = executor.net, dict(feeds)
        self._last_node = executor.net.nodes[-1].name if executor.net.nodes else None
        self._forget()

    @property
    def fallbacks(self) -> list[str]:
        return self._executor.fallbacks if self._executor else []

    def standing(self) -> Standing:
        if self._index < 0:
            return Standing("finished" if self._last_node is None else "paused")
        before = self._half(self.history.before_half(self._index))
        after = self._half(self._index) if self._here.place.done else None
        status: Status = "failed" if self._fault else self._ending() or "paused"
        if status == "finished" and self._reason:
            status = "paused"  # A breakpoint or a callback's error holds the run at the last node as at any other.
        interventions, flaws = self.history.interventions(), tuple[str, ...]()
        if status == "finished":
            passed = {moment.place for moment in self.history.moments}
            interventions = [each for each in interventions if each.place in passed]
            flaws = flaws_of(self.history, self.net.outputs)
        reason = "The after callback returned False" if status == "stopped" else self._fault or self._reason
        return Standing(status, reason, before, after, self._index == 0, tuple(interventions), flaws)

    def restart(self, reason: str = "") -> None:
        self._forget()
        self._go(lambda moment: True)
        self._reason = self._reason or reason

    def step(self, half: bool = False) -> None:
        depth = self._depth
        self._go(lambda moment: half or (moment.place.done and moment.place.depth <= depth))

    def step_into(self) -> None:
        """In an after half, this goes back into the node that has just run."""
        if self._index < 0 or not self._here.bodies:
            raise InvalidError("this node has no subgraph to step into.")
        self._index = self.history.before_half(self._index)
        self._enter(replace(self._decisions, enter=True, stepped_into=True))
        self.step(half=True)

    def step_out(self) -> None:
        depth = self._depth
        self._go(lambda moment: moment.place.depth < depth)

    def back(self, half: bool = False) -> None:
        depth, moments = self._depth, self.history.moments
        self._fault = self._reason = ""
        while self._index > 0:
            self._index -= 1
            place = moments[self._index].place
            if half or place.depth < depth or (place.done and place.depth == depth):
                break

    def resume(self, targets: frozenset[Breakpoint] = frozenset()) -> None:
        self._go(lambda moment: False, targets)

    def conclude(self) -> dict[str, Array] | None:
        """Continue, and give the outputs unless something holds the run before its end."""
        assert self._executor is not None
        if self._index <= 0 and not (self.breakpoints or any(self._callbacks.values()) or self.history.interventions()):
            # Nobody watches, so a plain run will do. If it fails, the steps show where.
            with suppress(OpscopeError):
                return self._executor.run(self.feeds, cancel=self.cancel)
        self.resume()
        if self._ending() != "finished" or self._reason or self._fault:
            return None
        replay, self._live = self._replay_at(self._index), None
        return replay.outputs()

    def is_held(self) -> bool:
        """Whether a run that has just started again stands at a breakpoint, or was interrupted."""
        if self._index >= 0:
            self._reason = self._reason or reason_to_pause(self.breakpoints, self.history, self._index)
        return bool(self._reason or self._fault)

    def run_to(self, targets: frozenset[Breakpoint]) -> None:
        """Stand before a node. One that the run has left behind for good is reached by going back."""
        if self._index < 0:
            return
        places = [moment.place for moment in self.history.moments[: self._index + 1]]
        for index, place in reversed(list(enumerate(places))):
            if Breakpoint("node", place.node, place.path) in targets and not place.done:
                if place.path and self._depth and places[-1].path[0] == place.path[0]:
                    break  # It may come round again.
                self._index, self._fault, self._reason = index, "", ""
                return
        # A subgraph that was stepped over is entered now.
        owners = {target.path[0][0] for target in targets if target.path}
        if not self._depth or places[-1].path[0][0] not in owners:
            passed = (index for index, place in enumerate(places) if not place.path and place.node in owners)
            self._index = next(passed, self._index)
        self.resume(targets)

    def skip(self) -> None:
        """In an after half, this takes back what the node computed."""
        if self._index < 0:
            raise InvalidError("there is no op to skip.")
        self._index = self.history.before_half(self._index)
        self._intervene(replace(self._decisions, skip=True))
        self.step()

    def replace(self, name: str, make: Callable[[Array], Array]) -> None:
        """`make` gets the tensor's present value. If the result is refused, the history stays as it was.

        An op that has just read the tensor runs again.
        """
        if self._index < 0:
            raise InvalidError("this net has no node that could see a replacement.")
        replay = self._replay_at(self._index)
        node = replay.pause.node
        runs_again = replay.place.done and name in (*node.inputs, *captures(node)) and name not in node.outputs
        if runs_again:
            replay = self._replay_at(self.history.before_half(self._index))
        if not isinstance(name, str) or name not in replay.pause.tensors:
            raise FeedError(
                f"cannot replace {name!r}: at this step no such tensor is computed and still needed."
                " Go to a node that reads or writes it."
            )
        replay.pause.step.replace(name, make(replay.pause.tensors[name]))
        self._index = replay.index
        replacements = {**self._decisions.replacements, name: replay.pause.tensors[name]}
        self._intervene(replace(self._decisions, replacements=replacements))
        self._live = replay
        if runs_again:
            self.step()

    def take_back(self, undone: Intervention) -> None:
        """Undo one skip or replacement, and come back to where the run stood."""
        if self._index < 0 or undone not in self.history.interventions():
            return
        stood, index = self._here.place, self.history.index_of(undone.place)
        is_behind, self._index = index < self._index, min(index, self._index)
        self.history.take_back(undone)
        self._live, self._fault, self._reason = None, "", ""
        if is_behind:
            # The run may take another branch now, and not pass that place again.
            past = Place((), (), stood.path[0][0] if stood.path else stood.node, True)
            self._go(lambda moment: moment.place in (stood, past))

    def tensor(self, name: str, path: Path, *, compute: bool = True) -> tuple[Array | None, str]:
        """A tensor's latest value, and a word on it. Without `compute`, any thread may ask.

        The value is `None` if it is "missing" from the run so far, lies in an "untaken" branch, or has been
        "forgotten" and `compute` is off.
        """
        history = self.history
        with history.lock:
            for scope in (path[:depth] for depth in range(len(path), -1, -1)):
                graph = self.analysis.inside(scope)
                index = history.last_sighting(name, scope, self._index)
                if index is not None or name in graph.tensors:
                    break
            if index is not None and (replacement := history.replacement(name, index)) is not None:
                return replacement, "replaced"
            if not scope and name in self.feeds:
                return self.feeds[name], "input"
            note = "weight" if name in graph.net.constants else ""
            if index is not None and (kept := history.cache.get(index)) is not None:
                return kept[name], note
            if note and (index is None or not scope):
                return graph.net.constants[name], note
        if index is None:
            return self._stepped_over(name, scope, compute)
        if not compute:
            return None, "forgotten"
        return self._replay_at(index).pause.tensors[name], note

    def close(self) -> None:
        self._executor, self.feeds = None, {}
        self._forget()

    @property
    def _here(self) -> Moment:
        return self.history.moments[self._index]

    @property
    def _decisions(self) -> Decisions:
        return self.history.decisions(self._here.place)

    @property
    def _depth(self) -> int:
        return self._here.place.depth if self._index >= 0 else 0

    def _stepped_over(self, name: str, path: Path, compute: bool) -> tuple[Array | None, str]:
        """A tensor of a subgraph that ran unseen. Its node runs again, apart from the run."""
        with self.history.lock:
            index = self.history.last_run_around(path, self._index)
            if index is None:
                return None, "missing"
            moment = self.history.moments[index]
        seen = next((each for each in self._seen_inside if each[0] is moment and each[1] == (name, path)), None)
        if seen is None:
            if not compute:
                return None, "forgotten"
            replay = self._replay_at(self.history.before_half(index))
            self._live = None if replay is self._live else self._live
            seen = moment, (name, path), replay.look_inside(name, path)
            self._seen_inside = (*self._seen_inside, seen)[-_KEPT_FROM_INSIDE:]
        return seen[2], "untaken" if seen[2] is None else ""

    def _half(self, index: int) -> Half:
        moment = self.history.moments[index]
        return Half(moment, self.history.decisions(moment.place))

    def _forget(self) -> None:
        self._index = -1
        self.history = History(self._budget, self.analysis.net.constants.values())
        self._live, self._seen_inside = None, ()
        self._fault = self._reason = ""

    def _ending(self) -> Status | None:
        if self._index < 0:
            return "finished" if self._last_node is None else None
        place, report = self._here.place, self._decisions.report
        if place.done and report and report.refused:
            return "stopped"
        return "finished" if place.done and not place.path and place.node == self._last_node else None

    def _go(self, arrived: Callable[[Moment], bool], targets: frozenset[Breakpoint] | None = None) -> None:
        """Move forward. Breakpoints count only if there are `targets`, even none."""
        self._fault = self._reason = ""
        try:
            while not self._ending() and not self._reason:
                if self.cancel.is_set():
                    raise RunStopped
                active = frozenset() if targets is None else self.breakpoints | targets
                if self._index >= 0 and self._should_enter(active):
                    self._enter(replace(self._decisions, enter=True))
                self._forward()
                if (report := self._decisions.report) and report.raised:
                    self._reason = f"The {'after' if self._here.place.done else 'before'} callback raised"
                elif arrived(self._here) or (targets and reason_to_pause(targets, self.history, self._index)):
                    return
                elif targets is not None:
                    self._reason = reason_to_pause(self.breakpoints, self.history, self._index)
                if not self._here.place.done and not self._reason:
                    self.on_progress()
        except RunStopped:
            self._reason = "Interrupted"
        except OpscopeError as error:
            self._fault = f"{type(error).__name__}: {error}"

    def _should_enter(self, breakpoints: frozenset[Breakpoint]) -> bool:
        place = self._here.place
        paths = [] if place.done else [(*place.path, (place.node, body)) for body in self._here.bodies]
        return any(may_pause_inside(breakpoints, self.analysis, path) for path in paths)

    def _enter(self, entering: Decisions) -> None:
        if (entering.enter, entering.stepped_into) != (self._decisions.enter, self._decisions.stepped_into):
            self.history.forget_moments_after(self._index)
            self._set_decisions(entering)

    def _intervene(self, decisions: Decisions) -> None:
        self._fault = self._reason = ""
        self.history.discard_after(self._index)
        self._set_decisions(decisions)

    def _set_decisions(self, decisions: Decisions) -> None:
        self.history.decide(self._here.place, decisions)
        if self._live and self._live.index > self._index:
            self._live = None

    def _forward(self) -> None:
        history = self.history
        if self._index + 1 == len(history.moments):
            replay = self._replay_at(self._index)
            self._live = None  # An error ends the engine's pass.
            tensors = replay.advance()
            self._live = replay
            history.keep(replay.index, tensors)
            history.moments.append(self._moment(replay, tensors))
            self._call_back(replay)
        self._index += 1

    def _moment(self, replay: Replay, tensors: Mapping[str, Array]) -> Moment:
        pause, weights = replay.pause, self.analysis.net.constants
        glances = {
            name: Glance(array.dtype, array.shape)
            if weights.get(name) is array and array.size > 1
            else glance_at(array)
            for name, array in tensors.items()
        }
        return Moment(replay.place, pause.step.info, glances, pause.bodies, pause.skipped)

    def _call_back(self, replay: Replay) -> None:
        place, callback = replay.place, self._callbacks[replay.place.done]
        decided = self.history.decisions(place)
        is_seen = not place.path or self.history.decisions(place.owner).stepped_into
        if callback is None or not is_seen or decided.report is not None:
            return
        report = call_and_report(callback, replay.pause.arrays(), replay.pause.step.info)
        skips = report.refused and not place.done
        if skips and place.path:
            # The run may have been past this subgraph before, with what the op computed.
            self.history.discard_after(replay.index)
        self.history.decide(place, replace(decided, report=report, skip=skips or decided.skip))

    def _replay_at(self, index: int) -> Replay:
        """The live pass if it stands there, or else a new one, which refills the cache on its way."""
        if self._live is not None and self._live.index == index:
            return self._live
        assert self._executor is not None
        replay = Replay(self._executor, self.feeds, self.history, self.cancel)
        while replay.index < index:
            tensors = replay.advance()
            self.history.keep(replay.index, tensors)
        return replay
