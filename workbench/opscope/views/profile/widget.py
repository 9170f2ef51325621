"""The workbench's view of a profile: a table, memory over the run, and colour on the graph."""

import threading
from typing import Any

import traitlets
from PIL.Image import Image

from opscope.state.document import Highlight, Selection
from opscope.state.job import Job, end_jobs
from opscope.state.stepping.debugger import Debugger
from opscope.views.profile.preview import profile_preview
from opscope.views.view import Reply, View, command, error_text
from opscope_engine.errors import InvalidError, RunStopped
from opscope_engine.runtime import Executor
from opscope_engine.runtime.measuring import FOLDED, NodeProfile
from opscope_engine.runtime.profile import Profile, chrome_trace
from opscope_engine.units import seconds_text

# Light to dark in one hue, which every kind of colour vision orders alike. Each holds from that part of the slowest.
_HEAT = ((0.5, "#b33000"), (0.2, "#f07c1e"), (0.05, "#f5c77e"), (0.0, "#a3a3a3"))


class Profiler(View):
    """It profiles the net, feeds and backend of the debugger's run, when its tab is first opened and on request."""

    _bundle = "profile"
    _report = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    _working = traitlets.Unicode().tag(sync=True)
    _failure = traitlets.Unicode().tag(sync=True)
    _outdated = traitlets.Bool().tag(sync=True)
    _selected = traitlets.Unicode(None, allow_none=True).tag(sync=True)

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self._debugger, self._document = debugger, debugger.document
        self._profile: Profile | None = None
        self._job: Job[Profile] | None = None
        self._is_open = False
        self._document.observe(self._follow_selection, "selection")
        self._document.observe(self._outdate, "analysis")

    def measure(self) -> Job[Profile]:
        """Start a profile, unless one is under way."""
        if self._job is None or self._job.future.done() or self._job.cancelled.is_set():
            self._working, self._failure = "Running the net…", ""
            self._job = Job(self._measured, self._show_progress, after=self._job)
        return self._job

    def close(self) -> None:
        if self.comm is not None:
            end_jobs(self._job)
            self._job = None
            self._document.unobserve(self._follow_selection, "selection")
            self._document.unobserve(self._outdate, "analysis")
        super().close()

    def _measured(self, cancel: threading.Event) -> Profile:
        # A cancelled job may have ended since `measure`, and taken these back.
        self._working, self._failure = "Running the net…", ""
        try:
            self._debugger.catch_up()
            with self._debugger.swapping:
                run, backend = self._debugger.run, self._debugger.backend
                net, analysis, feeds = run.net, run.analysis, run.feeds
            profile = Executor(net, backend).profile(feeds, cancel=cancel)
        except Exception as error:
            self._failure = "" if isinstance(error, RunStopped) else error_text(error)
            raise
        else:
            self._profile, self._outdated = profile, analysis is not self._debugger.run.analysis
            self._report = _report_of(profile)
            self._colour_graph()
            return profile
        finally:
            self._working = ""

    def _show_progress(self, text: str) -> None:
        self._working = text or "Running the net…"

    def _tab_turned(self, is_open: bool) -> None:
        self._is_open = is_open
        if not is_open:
            self._document.highlights = None
        elif self._profile is None:
            self.measure()
        else:
            self._colour_graph()

    def _colour_graph(self) -> None:
        if self._is_open:
            self._document.highlights = None if self._outdated or not self._profile else _highlights(self._profile)

    def _outdate(self, _change: object) -> None:
        self._outdated = self._profile is not None
        self._colour_graph()

    def _follow_selection(self, _change: object) -> None:
        chosen = self._document.selection
        if chosen is None:
            self._selected = None
        elif chosen.path or chosen.kind == "node":
            self._selected = chosen.path[0][0] if chosen.path else chosen.name
        else:
            nodes = self._document.edition.net.nodes
            self._selected = next((node.name for node in nodes if chosen.name in node.outputs), None)

    @command
    def _start(self) -> None:
        self.measure()

    @command
    def _cancel(self) -> None:
        if self._job is not None:
            self._job.cancelled.set()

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


def _highlights(profile: Profile) -> dict[Selection, Highlight]:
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
