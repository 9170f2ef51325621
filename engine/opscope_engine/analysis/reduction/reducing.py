"""A reduction from start to end."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opscope_engine.analysis.compare.cache import Cache, budget
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.analysis.reduction.parts import Cutter, Part
from opscope_engine.analysis.reduction.search import Search
from opscope_engine.data.tensors.numpy_files import write_tensors
from opscope_engine.errors import InvalidError, RunStopped
from opscope_engine.formats import save
from opscope_engine.graph import Net
from opscope_engine.runtime import check_feeds
from opscope_engine.tensors import Array
from opscope_engine.units import counted

Test = Callable[[Net, dict[str, Array]], bool]
_MOST_NAMED = 12


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    net: Net
    feeds: dict[str, Array]
    trials: int
    cancelled: bool
    """If so, the net fails, but may not be the smallest that does."""
    notes: tuple[str, ...]
    _nodes_before: int

    def __repr__(self) -> str:
        nodes, before = self.net.nodes, counted(self._nodes_before, "node")
        lines = [
            f"{'Stopped early. ' * self.cancelled}After {counted(self.trials, 'trial')}, "
            f"the smallest net that fails has {len(nodes):,} of {before}:",
            *(f"  {node.name!r} ({node.op})" for node in nodes[:_MOST_NAMED]),
            *([f"  and {len(nodes) - _MOST_NAMED:,} more"] if len(nodes) > _MOST_NAMED else []),
        ]
        return "\n".join([*lines, *self.notes])


def run_reduction(
    net: Net,
    feeds: Mapping[Any, Any],
    fails: Test,
    backend: str,
    cancel: threading.Event,
    progress: Callable[[int, int], object],
) -> Reduction:
    """See `opscope.reduce`. `progress` gets the trials so far, and the nodes that are left."""
    if not callable(fails):
        raise InvalidError(f"fails must be a function of a net and its feeds, not a {type(fails).__name__}")
    wiring, watch = Wiring(net), Watch(cancel)
    run = Run(Runner(wiring, backend, None), check_feeds(net, feeds), Cache(budget()))
    cutter = Cutter(wiring.net, run.feeds, run, wiring.steady)
    progress(0, len(wiring.nodes))
    if not _checked(fails(*cutter.part(wiring.nodes))):
        raise InvalidError("the whole net does not fail the test, so there is nothing to reduce")
    trials, raised, cancelled = 1, list[str](), False

    def trial(part: Part) -> bool:
        nonlocal trials
        progress(trials, len(search.best))
        watch.check()
        trials += 1
        try:
            answer = fails(*part)
        except RunStopped:
            raise
        except Exception as error:
            raised.append(f"{type(error).__name__}: {error}")
            return False
        return _checked(answer)

    search = Search(cutter, wiring.nodes, trial)
    try:
        run.complete("our run", watch)
        search.shrink()
        search.fold()
        progress(trials, len(search.best))
    except (KeyboardInterrupt, RunStopped):
        cancelled = True
    notes = [f"There is no cut behind a node that cannot run: {failure}" for failure in list(run.failures.values())[:1]]
    if raised:
        notes.append(f"The test raised on {counted(len(raised), 'part')}, taken as passing. The first: {raised[0]}")
    return Reduction(*cutter.part(search.best), trials, cancelled, tuple(notes), len(wiring.nodes))


def feeds_path(model: Path) -> Path:
    return model.with_suffix(".inputs.npz")


def save_reduction(reduction: Reduction, model: Path) -> None:
    save(reduction.net, model)
    write_tensors(feeds_path(model), reduction.feeds)


def _checked(answer: object) -> bool:
    # A report is true when it is ok, which is the opposite of failing.
    if not isinstance(answer, bool | np.bool_):
        raise InvalidError(f"fails must return True or False, not a {type(answer).__name__}")
    return bool(answer)
