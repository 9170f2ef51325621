"""A net bound to a backend. `Session` and the widgets drive it."""

import os
import threading
from collections.abc import Collection, Generator, Mapping
from functools import cache, cached_property
from numbers import Integral
from typing import Any

from opscope_engine.errors import InvalidError
from opscope_engine.graph import Analysis, Net, analyse
from opscope_engine.graph.scope import Scope
from opscope_engine.graph.structure import copied
from opscope_engine.runtime.binding import Binder
from opscope_engine.runtime.control import CONTROL_OPS
from opscope_engine.runtime.feeds import check_feeds
from opscope_engine.runtime.frame import Frame
from opscope_engine.runtime.loop import Loop
from opscope_engine.runtime.plan import Plan
from opscope_engine.runtime.step import Pause
from opscope_engine.tensors import Array, TensorInfo


class Executor:
    """It runs the net as it was when the executor was made."""

    def __init__(self, net: Net, backend: str = "cpu", threads: int | None = None) -> None:
        if not isinstance(net, Net):
            raise InvalidError(f"a run needs a Net, not a {type(net).__name__}; open a file with opscope.load")
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise InvalidError(f"threads must be a whole number from 1 up, or None for all cores, not {threads!r}")
        self.net = copied(net)
        self._binder = Binder(backend, int(threads or _usable_cores()))
        self._plan = Plan(self.net, Scope.of(self.net))
        self._sized: tuple[dict[str, TensorInfo], Analysis] | None = None

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.net)

    def analysis_at(self, inputs: Mapping[str, TensorInfo]) -> Analysis:
        """With these input sizes. The latest is kept, since choosing feeds and showing a run need the same one."""
        if self._sized is None or self._sized[0] != inputs:
            self._sized = dict(inputs), analyse(self.net, inputs)
        return self._sized[1]

    @cached_property
    def _foreseen_fallbacks(self) -> list[str]:
        return [
            name
            for _, graph in (self._sized[1] if self._sized else self.analysis).everywhere()
            for name, call in graph.calls.items()
            if (call.domain, call.op) not in CONTROL_OPS and not self._binder.backend.supports(call)
        ]

    @property
    def fallbacks(self) -> list[str]:
        """Where a dtype is unknown before a run, the run itself may add a node."""
        return list(dict.fromkeys([*self._foreseen_fallbacks, *self._binder.fell_back]))

    def walk(
        self,
        feeds: Mapping[str, Any],
        *,
        keep: Collection[str] = (),
        into: bool | Collection[str] = False,
        cancel: threading.Event | None = None,
        pausing: bool = True,
    ) -> Generator[Pause, None, dict[str, Array]]:
        """A run that yields the same `Pause` before and after each node, and returns the outputs and kept tensors.

        The feeds are checked and copied at once, not on the first `next`.
        """
        checked = check_feeds(self.net, feeds)
        sizes = {name: TensorInfo(array.shape, array.dtype) for name, array in checked.items()}
        frame = Frame(self._plan, {**self._plan.constants, **checked}, cache(lambda: analyse(self.net, sizes)))

        def run() -> Generator[Pause, None, dict[str, Array]]:
            yield from Loop(self._binder, into, cancel).run(frame, pausing, frozenset(keep))
            names = [*self._plan.outputs, *keep]
            return dict(zip(names, frame.results(names), strict=True))

        return run()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
