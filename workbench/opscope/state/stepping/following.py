"""How a run follows the edits of its net."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from opscope_engine.data.inputs.assigning import assumptions_text, read_feed
from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Net
from opscope_engine.graph.editing import same_model
from opscope_engine.graph.structure import Graph
from opscope_engine.runtime import check_feeds, seeded_feeds
from opscope_engine.tensors import Array

PAUSE_SECONDS = 0.3
"""Preparing a run takes longer than drawing an edit, so it waits until the edits pause, or the run is needed."""


class PendingEdits:
    """Hands the latest state of a net to `reload`, which does its work on another thread."""

    def __init__(self, net: Graph, reload: Callable[[Net], Future[None]]) -> None:
        self._latest, self._reload = net, reload
        self._waiting: Net | None = None
        self._reloading: Future[None] | None = None
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def note(self, net: Net) -> bool:
        """Says whether the model has changed, which a move on the canvas does not do."""
        with self._lock:
            if same_model(net, self._latest):
                return False
            self.cancel()
            self._latest = self._waiting = net
            self._timer = threading.Timer(PAUSE_SECONDS, self._start)
            self._timer.daemon = True
            self._timer.start()
            return True

    def flush(self) -> None:
        """Reload now if that is due, and wait for it."""
        self._start()
        reloading = self._reloading
        if reloading is not None:
            try:
                reloading.result()
            finally:
                with self._lock:
                    self._reloading = None if self._reloading is reloading else self._reloading

    def cancel(self) -> None:
        with self._lock:
            self._waiting = None
            if self._timer is not None:
                self._timer.cancel()

    def _start(self) -> None:
        with self._lock:
            if (net := self._waiting) is not None:
                self.cancel()
                self._reloading = self._reload(net)


def feeds_that_fit(net: Net, given: Mapping[Any, Any]) -> tuple[dict[str, Array], str]:
    """The given feeds that the net can take now, seeded values for the rest, and a note. It refuses nothing."""
    fitting: dict[str, Array] = {}
    read, notes = {}, []
    for key, value in given.items():
        try:
            read[key] = read_feed(net, key, value)
            fitting |= check_feeds(net, {key: read[key]}, partial=True)
        except OpscopeError as error:
            notes.append(f"The feed {key!r} is set aside: {str(error).rstrip('.')}.")
    try:
        fitting, note = seeded_feeds(net, given=fitting)
    except OpscopeError as error:
        note = f"The net cannot be fed: {str(error).rstrip('.')}."
    return fitting, " ".join(filter(None, [*notes, assumptions_text(read), note]))
