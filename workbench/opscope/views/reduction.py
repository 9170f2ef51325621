"""`opscope.reduce`: the engine's reduction, with its progress shown to whoever is watching."""

import threading
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from opscope.views.progress import progress_bar
from opscope_engine.analysis.reduction.reducing import Reduction, Test, run_reduction
from opscope_engine.errors import InvalidError
from opscope_engine.formats import load
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net
from opscope_engine.units import counted


def reduce(
    net: Net | Source,
    feeds: Mapping[Any, Any],
    fails: Test,
    *,
    backend: str = "cpu",
    progress: bool = True,
    cancel: threading.Event | None = None,
) -> Reduction:
    """The smallest part of `net` for which `fails(part, its_feeds)` is true, as `.net` and `.feeds`.

    A part is fed the tensors that it had in the whole net, on `backend`. The bar's Cancel button, an interrupt, or
    setting `cancel` ends the search, which returns the best so far.
    """
    if cancel is not None and not isinstance(cancel, threading.Event):
        raise InvalidError(f"cancel must be a threading.Event, not {cancel!r}")
    net, cancel = net if isinstance(net, Net) else load(net), cancel or threading.Event()
    with progress_bar(cancel) if progress else nullcontext(lambda *_: None) as show:
        return run_reduction(
            net, feeds, fails, backend, cancel, lambda done, left: show(done, None, f"{counted(left, 'node')} left")
        )
