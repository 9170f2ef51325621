"""The workbench's view of a profile: a table, memory over the run, and colour on the graph."""

import os
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import traitlets
from PIL.Image import Image

from opscope.state.document import Highlight, Selection, outermost_node
from opscope.state.job import Job
from opscope.state.stepping.debugger import Debugger
from opscope.views.input.file_picking import FilePicking
from opscope.views.profile import highlights, messages
from opscope.views.profile.preview import profile_preview
from opscope.views.run_tab import RunTab
from opscope.views.view import Reply, command
from opscope_engine.analysis.profiles.reading import RUNTIMES, parse_profile, read_profile, run_profile, runtime_of
from opscope_engine.analysis.profiles.tensor_arena import plan_arena
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.runtime import Executor
from opscope_engine.runtime.profile import Profile, chrome_trace


@dataclass(frozen=True)
class _File:
    title: str
    data: bytes


Source: TypeAlias = str | os.PathLike[str] | Profile | _File | None
"""`None` stands for our own kernels."""


class Profiler(RunTab, FilePicking):
    """It profiles the net, feeds and backend of the debugger's run, when its tab is first opened and on request."""

    _bundle = "profile"
    _working = traitlets.Unicode().tag(sync=True)
    _selected = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _runtime = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _kept: Any = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    _arena: Any = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    _by_provider = traitlets.Bool().tag(sync=True)

    def __init__(self, debugger: Debugger) -> None:
        self._profile: Profile | None = None
        self._asked: tuple[Source, Source] = (None, None)
        super().__init__(debugger)
        self._runtime = runtime_of(self._document.edition.net)

    def measure(self, source: Source = None, beside: Source = None) -> Job[Profile]:
        """Start a profile, unless the same is under way. Any other is cancelled."""
        job = self._job
        if job is None or job.future.done() or job.cancelled.is_set() or (source, beside) != self._asked:
            self._cancel()
            self._working, self._failure, self._asked = "Running the net…", "", (source, beside)
            job = self._job = Job(partial(self._measured, source, beside), self._show_progress, after=job)
        return job

    def _measured(self, source: Source, beside: Source, cancel: threading.Event) -> Profile:
        # A cancelled job may have ended since `measure`, and taken these back.
        self._working = "Running the net…"
        try:
            with self._showing_failure():
                net, analysis, feeds, backend = self._present_run()

                def obtained(source: Source) -> tuple[Profile, str]:
                    if source is None:
                        return Executor(net, backend).profile(feeds, cancel=cancel), ""
                    if isinstance(source, Profile):
                        return source, source.name
                    if isinstance(source, str) and source in RUNTIMES:
                        return run_profile(source, net, feeds, cancel=cancel), ""
                    self._working = "Reading the profile…"
                    if isinstance(source, _File):
                        return parse_profile(source.data, repr(source.title), net), source.title
                    return read_profile(source, net), os.path.basename(source)

                profile, title = obtained(source)
                if isinstance(source, Profile) and {each.name for each in profile.nodes} != {*analysis.families}:
                    raise InvalidError(f"that is a profile of another model, {profile.name!r}. Give it as beside=")
                if beside is not None:
                    self._kept = messages.report_of(*obtained(beside))
            self._profile, self._outdated = profile, analysis is not self._debugger.run.analysis
            self._by_provider = bool(profile.crossings)
            self._report = messages.report_of(profile, title)
            self._colour_graph()
            return profile
        finally:
            self._working = ""

    def _show_progress(self, text: str) -> None:
        self._working = text or "Running the net…"

    def _tab_turned(self, is_open: bool) -> None:
        super()._tab_turned(is_open)
        if is_open and self._profile is None and (self._job is None or self._asked == (None, None)):
            self.measure()
        else:
            self._colour_graph()

    def _highlights(self) -> dict[Selection, Highlight] | None:
        colouring = highlights.by_provider if self._by_provider else highlights.by_time
        return colouring(self._profile) if self._profile else None

    def _follow_run(self, _change: object = None) -> None:
        self._outdated = self._profile is not None
        self._runtime = runtime_of(self._document.edition.net)
        self._plan(self._arena is not None)
        self._colour_graph()

    def _follow_selection(self, _change: object = None) -> None:
        chosen = self._document.selection
        self._selected = None if chosen is None else outermost_node(self._document.edition.net, chosen)

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        self.measure(_File(title, data))

    @command
    def _start(self, real: bool = False) -> None:
        self.measure(self._runtime if real else None)

    @command
    def _keep(self, on: bool) -> None:
        self._kept = self._report if on else None

    @command
    def _colour(self, by_provider: bool) -> None:
        self._by_provider = by_provider
        self._colour_graph()

    @command
    def _plan(self, on: bool) -> None:
        planned: dict[str, Any] | None = None
        if on:
            analysis = self._document.analysis or self._document.edition
            try:
                planned = messages.arena_of(plan_arena(analysis), len(analysis.net.nodes) + 1)
            except OpscopeError as error:
                planned = {"refusal": str(error)}
        self._arena = planned

    @command
    def _pick(self, name: str) -> None:
        if name in self._document.edition.families:
            self._document.selection = Selection("node", name)

    @command
    def _pick_tensor(self, name: str) -> None:
        if name in self._document.edition.tensors:
            self._document.selection = Selection("tensor", name)

    @command
    def _trace(self) -> Reply:
        if self._profile is None:
            raise InvalidError("there is no profile to export yet")
        return Reply(None, [chrome_trace(self._profile)])

    def _text(self) -> str:
        return repr(self._profile) if self._profile else "No profile yet"

    def _picture(self) -> Image | None:
        return profile_preview(self._profile) if self._profile else None
