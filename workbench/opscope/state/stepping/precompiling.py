"""Compiles a net's kernels ahead of its first step, by a run of its own that nobody sees."""

import atexit
import math
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress

from opscope_engine import progress
from opscope_engine.backends.user_kernels import USER_KERNELS
from opscope_engine.graph import Analysis, Net, Path
from opscope_engine.graph.structure import subgraphs
from opscope_engine.runtime import Executor, Pause
from opscope_engine.runtime.carry import Wish
from opscope_engine.tensors import Array

MOST_BYTES = 2**28
"""Of the tensors that the nodes read and write, weights included."""
MOST_FLOPS = 2e10
MOST_NODES = 2000


class Precompiler:
    """`compiling` says which kernel it is at, if any. `on_change` hears of that, on its thread."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.compiling = ""
        self.thread: threading.Thread | None = None
        self._on_change = on_change
        self._cancel = threading.Event()

    def start(self, analysis: Analysis, feeds: Mapping[str, Array], carry: Wish) -> None:
        self.thread = threading.Thread(
            target=self._work, args=(analysis, feeds, carry), name="opscope-precompiler", daemon=True
        )
        _STARTED.add(self)
        self.thread.start()

    def cancel(self) -> None:
        """It ends with the node that it is at. A compilation cannot be interrupted, so this does not wait."""
        self._cancel.set()

    def _work(self, analysis: Analysis, feeds: Mapping[str, Array], carry: Wish) -> None:
        # Whatever fails here fails in the user's run too, which says so.
        with suppress(Exception), progress.listening(self._note):
            _run_within_budget(analysis, feeds, carry, self._cancel)

    def _note(self, text: str) -> None:
        self.compiling = text
        # An error here would land in the middle of Numba's work.
        with suppress(Exception):
            if not self._cancel.is_set():
                self._on_change()


def _run_within_budget(analysis: Analysis, feeds: Mapping[str, Array], carry: Wish, cancel: threading.Event) -> None:
    if USER_KERNELS or sum(array.nbytes for array in feeds.values()) > MOST_BYTES:
        return
    assert isinstance(analysis.net, Net)
    executor = Executor(analysis.net, "cpu", carry=carry)
    try:
        _steer(executor.walk(feeds, into=True, cancel=cancel), dict(analysis.everywhere()))
    finally:
        # The two refer to each other, which would keep the packed weights until a full collection.
        executor.carry = None


def _steer(pauses: Iterable[Pause], graphs: Mapping[Path, Analysis]) -> None:
    """Which kernel a node takes depends on its inputs' strides, so nodes really run. A skipped one gives zeros."""
    seen, spent = set[Hashable](), 0.0
    for count, pause in enumerate(pauses):
        # A user's kernel may print or count, and any node's expansion may call it. One may come at any time.
        if USER_KERNELS or count > 2 * MOST_NODES:
            return
        bodies = subgraphs(pause.node).values()
        if pause.done or (pause.bodies and not bodies) or any(body.nodes for body in bodies):
            continue
        if (written := _bytes_written(pause, graphs.get(pause.step.path))) > MOST_BYTES:
            return
        inputs = pause.step.inputs.values()
        kind = pause.node.domain, pause.node.op, *((array.shape, array.dtype) for array in inputs)
        cost = max((written + sum(array.nbytes for array in inputs)) / MOST_BYTES, pause.step.info.flops / MOST_FLOPS)
        # Layers repeat, and half of the budget is kept for those that are new.
        # A loop without nodes never pauses, and may never end.
        if bodies or spent + cost > (0.5 if kind in seen else 1):
            pause.skip()
        else:
            seen.add(kind)
            spent += cost


def _bytes_written(pause: Pause, graph: Analysis | None) -> int:
    """As far as that is known before the node has run."""
    values = [value for name in pause.node.outputs if graph and (value := graph.find(name))]
    return sum(
        value.dtype.itemsize * math.prod(size for size in value.shape if isinstance(size, int))
        for value in values
        if value.shape and value.dtype is not None
    )


_STARTED: weakref.WeakSet[Precompiler] = weakref.WeakSet()


@atexit.register
def _end_all() -> None:
    """A process that exits while LLVM is at work may crash."""
    started = list(_STARTED)
    for each in started:
        each.cancel()
    for each in started:
        if each.thread is not None:
            each.thread.join()
