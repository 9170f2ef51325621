"""The workbench's view of a profile: a table, memory over the run, and colour on the graph."""

import threading
from typing import Any

import traitlets
from PIL.Image import Image

from opscope.state.document import Highlight, Selection, outermost_node
from opscope.state.job import Job
from opscope.state.stepping.debugger import Debugger
from opscope.views.profile.preview import profile_preview
from opscope.views.run_tab import RunTab
from opscope.views.view import Reply, command
from opscope_engine.errors import InvalidError
from opscope_engine.runtime import Executor
from opscope_engine.runtime.measuring import FOLDED, NodeProfile
from opscope_engine.runtime.profile import Profile, chrome_trace
from opscope_engine.units import seconds_text

# Light to dark in one hue, which every kind of colour vision orders alike. Each holds from that part of the slowest.
_HEAT = ((0.5, "#b33000"), (0.2, "#f07c1e"), (0.05, "#f5c77e"), (0.0, "#a3a3a3"))


class Profiler(RunTab):
    """It profiles the net, feeds and backend of the debugger's run, when its tab is first opened and on request."""

    _bundle = "profile"
    _working = traitlets.Unicode().tag(sync=True)
    _selected = traitlets.Unicode(None, allow_none=True).tag(sync=True)

    def __init__(self, debugger: Debugger) -> None:
        self._profile: Profile | None = None
        super().__init__(debugger)

    def measure(self) -> Job[Profile]:
        """Start a profile, unless one is under way."""
        if self._job is None or self._job.future.done() or self._job.cancelled.is_set():
            self._working, self._failure = "Running the net…", ""
            self._job = Job(self._measured, self._show_progress, after=self._job)
        return self._job

    def _measured(self, cancel: threading.Event) -> Profile:
        # A cancelled job may have ended since `measure`, and taken these back.
        self._working = "Running the net…"
        try:
            with self._showing_failure():
                net, analysis, feeds, backend = self._present_run()
                profile = Executor(net, backend).profile(feeds, cancel=cancel)
            self._profile, self._outdated = profile, analysis is not self._debugger.run.analysis
            self._report = _report_of(profile)
            self._colour_graph()
            return profile
        finally:
            self._working = ""

    def _show_progress(self, text: str) -> None:
        self._working = text or "Running the net…"

    def _tab_turned(self, is_open: bool) -> None:
        super()._tab_turned(is_open)
        if is_open and self._profile is None:
            self.measure()
        else:
            self._colour_graph()

    def _highlights(self) -> dict[Selection, Highlight] | None:
        return _highlights_of(self._profile) if self._profile else None

    def _follow_run(self, _change: object = None) -> None:
        self._outdated = self._profile is not None
        self._colour_graph()

    def _follow_selection(self, _change: object = None) -> None:
        chosen = self._document.selection
        self._selected = None if chosen is None else outermost_node(self._document.edition.net, chosen)

    @command
    def _start(self) -> None:
        self.measure()

    @command
    def _pick(self, name: str) -> None:
        if name in self._document.edition.families:
            self._document.selection = Selection("node", name)

    @command
    def _trace(self) -> Reply:
        if self._profile is None:
            raise InvalidError("there is no profile to export yet")
        return Reply(None, [chrome_trace(self._profile)])

    def _text(self) -> str:
        return repr(self._profile) if self._profile else "No profile yet"

    def _picture(self) -> Image | None:
        return profile_preview(self._profile) if self._profile else None


def _report_of(profile: Profile) -> dict[str, Any]:
    def row(node: NodeProfile) -> dict[str, Any]:
        figures = {"flops": float(node.flops), "bytes": float(node.bytes), "folded": node.kernel == FOLDED}
        return vars(node) | figures

    return {"backend": profile.backend, "nodes": list(map(row, profile.nodes))}


def _highlights_of(profile: Profile) -> dict[Selection, Highlight]:
    """All the nodes of a fused kernel show its whole time."""
    timed = sorted((node for node in profile.nodes if node.kernel != FOLDED), key=lambda node: -node.kernel_seconds)
    highlights = {}
    for node in timed:
        slowest, time = timed[0].kernel_seconds, seconds_text(node.kernel_seconds)
        least, colour = next(
            (part * slowest, colour) for part, colour in _HEAT if node.kernel_seconds >= part * slowest
        )
        fused = f", for {', '.join(node.covers)}" if len(node.covers) > 1 else ""
        tag = time if node.name == node.covers[0] else "fused"
        legend = f"From {seconds_text(least)}" if least else "Quicker"
        highlights[Selection("node", node.name)] = Highlight(colour, tag, f"{time} in {node.kernel}{fused}", legend)
    return highlights
