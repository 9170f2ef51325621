"""The base of the tabs that study the debugger's run in a job, and colour the graph by what they find."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import traitlets

from opscope.state.document import Highlight, Selection
from opscope.state.job import Job, end_jobs
from opscope.state.stepping.debugger import Debugger
from opscope.views.view import View, command, error_text
from opscope_engine.errors import RunStopped
from opscope_engine.graph import Analysis, Net
from opscope_engine.tensors import Array


class RunTab(View):
    _report = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    _failure = traitlets.Unicode().tag(sync=True)
    _outdated = traitlets.Bool().tag(sync=True)

    def __init__(self, debugger: Debugger) -> None:
        self._debugger, self._document = debugger, debugger.document
        self._job: Job[Any] | None = None
        self._is_open = False
        super().__init__()
        self._subscribe(self._document, self._follow_selection, "selection")
        self._subscribe(self._document, self._follow_run, "analysis")

    def _follow_selection(self, _change: object = None) -> None:
        raise NotImplementedError

    def _follow_run(self, _change: object = None) -> None:
        raise NotImplementedError

    def _highlights(self) -> dict[Selection, Highlight] | None:
        raise NotImplementedError

    def _release(self) -> None:
        end_jobs(self._job)
        self._job = None

    def _tab_turned(self, is_open: bool) -> None:
        self._is_open = is_open
        if not is_open:
            self._document.highlights = None

    def _colour_graph(self) -> None:
        if self._is_open:
            self._document.highlights = None if self._outdated else self._highlights()

    def _present_run(self) -> tuple[Net, Analysis, Mapping[str, Array], str]:
        """The net, its analysis, its feeds and its backend, all of one run."""
        self._debugger.catch_up()
        self._debugger.precompiler.cancel()  # It would share the cores with a run that may be timed.
        with self._debugger.swapping:
            run = self._debugger.run
            return run.net, run.analysis, run.feeds, self._debugger.backend

    @contextmanager
    def _showing_failure(self) -> Iterator[None]:
        self._failure = ""
        try:
            yield
        except Exception as error:
            self._failure = "" if isinstance(error, RunStopped) else error_text(error)
            raise

    @command
    def _cancel(self) -> None:
        if self._job is not None:
            self._job.cancelled.set()
