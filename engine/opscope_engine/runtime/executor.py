"""A net bound to a backend. `Session` and the widgets drive it."""

import os
import threading
import time
from collections.abc import Callable, Collection, Generator, Hashable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

from opscope_engine.backends.protocol import Tensor, on_host
from opscope_engine.collector import collector_paused
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Analysis, Net, analyse
from opscope_engine.graph.scope import Scope
from opscope_engine.graph.structure import copied
from opscope_engine.ops import declaration
from opscope_engine.ops.variables import Variables
from opscope_engine.runtime.binding import Binder
from opscope_engine.runtime.carry import Carry, State, Wish
from opscope_engine.runtime.control import CONTROL_OPS
from opscope_engine.runtime.feeds import borrowed, check_feeds
from opscope_engine.runtime.frame import Frame
from opscope_engine.runtime.loop import Loop
from opscope_engine.runtime.measuring import Scales, Stopwatch, node_profiles
from opscope_engine.runtime.plan import Plan, variable_names
from opscope_engine.runtime.profile import Profile
from opscope_engine.runtime.scheduling.schedule import Schedule
from opscope_engine.runtime.step import Pause
from opscope_engine.tensors import Array, TensorInfo, frozen_copy

_FEWEST_NODES_AHEAD = 20
"""A smaller net has compiled its kernels before a second process could help."""

_PROFILE_SECONDS = 0.5
_FEWEST_PROFILED_RUNS, _MOST_PROFILED_RUNS = 3, 100


class Executor:
    """It runs the net as it was when the executor was made. With `carry`, each run goes on from the last that ended."""

    @collector_paused()
    def __init__(self, net: Net, backend: str = "cpu", threads: int | None = None, carry: Wish = False) -> None:
        if not isinstance(net, Net):
            raise InvalidError(f"a run needs a Net, not a {type(net).__name__}; open a file with opscope.load")
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise InvalidError(f"threads must be a whole number from 1 up, or None for all cores, not {threads!r}")
        if not isinstance(carry, bool | Mapping):
            raise InvalidError(f"carry must be True, False or a mapping from outputs to inputs, not {carry!r}")
        self.net, self._backend = copied(net), backend
        self._binder = Binder(backend, threads := int(threads or usable_cores()))
        self._plan = Plan(self.net, Scope.of(self.net), updates=carry is not False)
        self._schedules: dict[Plan, dict[Hashable, Schedule]] = {}
        is_worthwhile = len(self._plan.instructions) >= _FEWEST_NODES_AHEAD and min(threads, usable_cores()) > 1
        self._compiles_ahead = backend == "cpu" and is_worthwhile
        self._sized: tuple[dict[str, TensorInfo], Analysis] | None = None
        self.carry: Carry | None = None
        if carry is not False:
            names = dict.fromkeys([*self._plan.variables, *variable_names(self._plan)])
            self.carry = Carry(self.net, carry, tuple(names), self.analysis_at)

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.net)

    def analysis_at(self, inputs: Mapping[str, TensorInfo]) -> Analysis:
        """With these input sizes. The latest is kept, since choosing feeds and showing a run need the same one."""
        sized = self._sized
        if sized is None or sized[0] != inputs:
            sized = self._sized = dict(inputs), analyse(self.net, inputs)
        return sized[1]

    @cached_property
    def _foreseen_fallbacks(self) -> list[str]:
        return [
            name
            for _, graph in (self._sized[1] if self._sized else self.analysis).everywhere()
            for name, call in graph.calls.items()
            if (call.domain, call.op) not in CONTROL_OPS
            and not self._binder.kernels.covers(declaration(call.domain, call.op, call.opset), call)
        ]

    @property
    def fallbacks(self) -> list[str]:
        """Where a dtype is unknown before a run, the run itself may add a node."""
        return list(dict.fromkeys([*self._foreseen_fallbacks, *self._binder.kernels.fell_back]))

    def walk(
        self,
        feeds: Mapping[str, Any],
        *,
        keep: Collection[str] = (),
        into: bool | Collection[str] = False,
        cancel: threading.Event | None = None,
    ) -> Generator[Pause, None, dict[str, Array]]:
        """A run that yields the same `Pause` before and after each node, and returns the outputs and kept tensors.

        The feeds are checked and copied at once, not on the first `next`.
        """
        checked, state = self._start(feeds)

        def run() -> Generator[Pause, None, dict[str, Array]]:
            frame = self._frame(checked, Variables(state.variables))
            yield from Loop(self._binder, self._schedules, into, cancel).run(frame, True, frozenset(keep))
            return self._end(frame, keep, state)

        return run()

    def run(
        self,
        feeds: Mapping[str, Any],
        *,
        keep: Collection[str] = (),
        cancel: threading.Event | None = None,
        variables: Variables | None = None,
    ) -> dict[str, Array]:
        """A plain run. Its results are read-only, and may be views of the caller's feeds.

        A net that is one part of a larger run works on that run's `variables`.
        """
        checked, state = self._start(feeds, frozen_copy if self.carry else borrowed)
        frame = self._frame(checked, variables or Variables(state.variables))
        Loop(self._binder, self._schedules, False, cancel).run_plainly(frame, frozenset(keep))
        return self._end(frame, keep, state)

    def profile(
        self, feeds: Mapping[str, Any], runs: int | None = None, cancel: threading.Event | None = None
    ) -> Profile:
        """Medians over plain runs, after those that bind, compile and fuse the kernels. None advances the state."""
        if runs is not None and (not isinstance(runs, Integral) or runs < 1):
            raise InvalidError(f"runs must be a whole number from 1 up, not {runs!r}")
        checked, state = self._start(feeds)
        loop = Loop(self._binder, self._schedules, False, cancel)
        schedule = loop.run_plainly(self._frame(checked, Variables(state.variables)), exact=True)
        scales, stopwatch = Scales(schedule), Stopwatch(self._binder.backend.timer())
        loop.repeat(self._frame(checked, Variables(state.variables)), schedule, scales)
        enough = time.monotonic() + _PROFILE_SECONDS
        for done in range(runs or _MOST_PROFILED_RUNS):
            if runs is None and done >= _FEWEST_PROFILED_RUNS and time.monotonic() > enough:
                break
            loop.repeat(self._frame(checked, Variables(state.variables)), schedule, stopwatch)
        return Profile(self.net.name, self._backend, tuple(node_profiles(schedule, stopwatch, scales)))

    def _start(
        self, feeds: Mapping[str, Any], own: Callable[[Array], Array] = frozen_copy
    ) -> tuple[dict[str, Array], State]:
        """All that a run is given, and the state that it begins from."""
        carry = self.carry
        checked = check_feeds(self.net, feeds, partial=carry is not None, adopt=self._binder.backend.adopt, own=own)
        if carry is None:
            return checked, State()
        state = carry.state
        held = {name: state.variables.get(name, self._plan.constants[name]) for name in self._plan.variables}
        return held | carry.completed(state, checked), state

    def _end(self, frame: Frame, keep: Collection[str], begun_from: State) -> dict[str, Array]:
        names = [*self._plan.outputs, *keep]
        results = dict(zip(names, map(on_host, frame.results(names)), strict=True))
        if self.carry:
            self.carry.advance(begun_from, results, frame.variables.values | frame.overwritten())
        return results

    def _frame(self, feeds: Mapping[str, Tensor], variables: Variables) -> Frame:
        def analysis() -> Analysis:
            return self.analysis_at({name: TensorInfo(tensor.shape, tensor.dtype) for name, tensor in feeds.items()})

        if self._compiles_ahead:
            # Only here, since it imports Numba.
            from opscope_engine.runtime.compile_ahead import compile_ahead

            self._compiles_ahead = False
            compile_ahead(analysis)
        return Frame(self._plan, dict(feeds), analysis, variables)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
