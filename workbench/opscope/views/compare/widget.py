"""The workbench's view of a comparison: the verdict, error along the run, both tensors, and colour on the graph."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import traitlets
from PIL.Image import Image

from opscope.state.document import Highlight, Selection
from opscope.state.job import Job
from opscope.state.layouts import layout_of
from opscope.state.stepping.debugger import Debugger
from opscope.views.compare import choices
from opscope.views.compare.grades import highlights_of
from opscope.views.compare.messages import (
    detail_message,
    element_message,
    export_message,
    mending_message,
    report_message,
)
from opscope.views.compare.pair import TensorPair, cursor_at_worst, narrowed, pair_of
from opscope.views.compare.preview import comparison_preview
from opscope.views.compare.reducing import reduce_into
from opscope.views.compare.rows import row_of, selection_of
from opscope.views.graph.scene import Json
from opscope.views.inspector import planes
from opscope.views.inspector.planes import Cursor
from opscope.views.previews import text_preview
from opscope.views.run_tab import RunTab
from opscope.views.view import Reply, command
from opscope_engine.analysis.compare import Comparer, Options, Report
from opscope_engine.analysis.compare.report.tables import report_text
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.verdict.findings import SUSPECT, UNSURE
from opscope_engine.analysis.reduction.mismatches import runs_any_part
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Analysis

Result = TypeVar("Result")

EXPORT_FOLDER = Path("reproductions")
PROGRESS_SECONDS = 0.1
_STAGES = {
    "the other side": "Running the other side",
    "our run": "Running the net",
    "own errors": "Running each node on the other side's inputs",
    "verdicts": "Judging the errors",
    "losses": "Weighing what rounding costs",
}


class Comparison(RunTab):
    """It compares the net, feeds and backend of the debugger's run with what the user chooses."""

    _bundle = "compare"
    _detail = traitlets.Dict().tag(sync=True)
    _outcome = traitlets.Any().tag(sync=True)
    _working = traitlets.Any().tag(sync=True)

    def __init__(self, debugger: Debugger) -> None:
        self._told_at = 0.0
        self._found: Report | None = None
        self._compared: Analysis | None = None
        self._repeat: Callable[[], object] | None = None
        self._reduce_it: Callable[..., Json] | None = None
        self._row: int | None = None
        self._pair: TensorPair | None = None
        self._cursor = Cursor((), ())
        self._shows_inherited = False
        super().__init__(debugger)

    def compare(self, against: Callable[[], Any], options: Options) -> Job[Report]:
        """Start a comparison in the place of any work under way. `against` is asked anew when it is repeated."""
        repeat = partial(self.compare, against, options)
        return self._begin("Preparing both sides", partial(self._compare_with, against(), options, repeat))

    def _release(self) -> None:
        super()._release()
        self._found = self._compared = self._repeat = self._reduce_it = self._pair = None

    def _begin(self, text: str, work: Callable[[threading.Event], Result]) -> Job[Result]:
        self._cancel()

        def in_turn(cancel: threading.Event) -> Result:
            self._working, self._outcome = {"text": text, "part": None}, None
            try:
                with self._showing_failure():
                    return work(cancel)
            finally:
                with self._lock:
                    self._working = None

        with self._lock:
            self._job = job = Job(in_turn, lambda compiling: self._tell(compiling or text), after=self._job)
        return job

    def _tell(self, text: str, part: float | None = None) -> None:
        with self._lock:
            if self._working is not None:
                is_stopping = self._job is not None and self._job.cancelled.is_set()
                self._working = {"text": "Stopping" if is_stopping else text, "part": part}

    def _tell_progress(self, stage: str, done: int, total: int) -> None:
        if not done or time.monotonic() - self._told_at >= PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            if stage in _STAGES:
                self._tell(_STAGES[stage], (list(_STAGES).index(stage) + done / max(total, 1)) / len(_STAGES))
            else:
                self._tell(stage.capitalize())

    def _compare_with(
        self, against: Any, options: Options, repeat: Callable[[], object], cancel: threading.Event
    ) -> Report:
        net, analysis, feeds, backend = self._present_run()
        options = replace(options, backend=backend)
        with Comparer(net, against, options) as comparer:
            report = comparer.compare(feeds, cancel=cancel, progress=self._tell_progress)
        Watch(cancel).check()
        with self._lock, self.hold_sync():
            self._found, self._compared, self._repeat = report, analysis, repeat
            self._row, self._pair, self._shows_inherited = None, None, False
            is_reducible = runs_any_part(against) and not report.ok
            self._reduce_it = (
                partial(reduce_into, EXPORT_FOLDER, net, feeds, against, options) if is_reducible else None
            )
            self._report, self._detail = report_message(report) | {"reducible": is_reducible}, {}
        self._follow_run()
        failing = [at for at, finding in enumerate(report.findings) if finding.verdict in (SUSPECT, UNSURE)]
        if failing and self._is_open and not self._outdated:
            self._pick(failing[0])
        self._follow_selection()
        return report

    def _tab_turned(self, is_open: bool) -> None:
        super()._tab_turned(is_open)
        if is_open:
            self._follow_run()
            self._follow_selection()

    def _follow_run(self, _change: object = None) -> None:
        with self._lock:
            self._outdated = self._found is not None and self._compared is not self._debugger.run.analysis
        self._colour_graph()

    def _highlights(self) -> dict[Selection, Highlight] | None:
        return None if (report := self._found) is None else highlights_of(report)

    def _follow_selection(self, _change: object = None) -> None:
        with self._lock:
            if self._is_open and self._found is not None:
                row = row_of(self._found, self._document.selection, self._document.edition.net)
                if row != self._row:
                    self._show(row)

    def _show(self, row: int | None) -> None:
        self._row = row
        if row is None:
            self._pair, self._detail = None, {}
            return
        finding = self._current.findings[row]
        self._pair = pair_of(self._current, finding, self._shows_inherited)
        layout = None if self._compared is None else layout_of(self._compared, finding.tensor)
        self._cursor = cursor_at_worst(self._pair, layout)
        self._draw()

    def _draw(self) -> None:
        if self._row is not None and self._pair is not None:
            finding = self._current.findings[self._row]
            self._detail = {"row": self._row} | detail_message(finding, self._pair, self._cursor, self._shows_inherited)

    @property
    def _current(self) -> Report:
        if self._found is None:
            raise InvalidError("nothing has been compared yet")
        return self._found

    @command
    def _choices(self) -> Json:
        return choices.choices(self._document.net, self._debugger.backend)

    @command
    def _paths(self, typed: str) -> list[str]:
        return choices.completions(typed)

    @command
    def _start(self, kind: str, name: str, precision: str | None = None, layout: str | None = None) -> None:
        self.compare(partial(choices.chosen, kind, name), Options(precision=precision, layout=layout))

    @command
    def _again(self) -> None:
        if self._repeat is not None:
            self._repeat()

    @command
    def _cancel(self) -> None:
        super()._cancel()
        self._tell("Stopping")

    @command
    def _pick(self, row: int) -> None:
        selection = selection_of(self._current, row, self._document.edition)
        if selection is not None:
            self._document.selection = selection
        with self._lock:
            # An outdated report may have nodes that the net has lost.
            if row != self._row:
                self._show(row)

    @command
    def _look(self, inherited: bool | None = None, channel: int | None = None) -> None:
        with self._lock:
            if inherited is not None:
                self._shows_inherited = inherited
                self._show(self._row)
            if channel is not None and self._pair is not None:
                last = self._cursor.size("channels", self._pair.theirs.shape) - 1
                self._cursor = self._cursor.moved(channels=max(min(int(channel), last), 0))
                self._draw()

    @command
    def _probe(self, row: int, column: int, block: list[int]) -> Json | None:
        """The element that differs most in a cell of the maps. They may have been replaced since."""
        with self._lock:
            pair = self._pair
            if pair is None or pair.difference is None or not pair.is_drawn:
                return None
            found = planes.strongest_in_cell(pair.difference, self._cursor, block, row, column)
            return None if found is None else element_message(pair, found)

    @command
    def _mend(self, row: int | None) -> None:
        """At one row's tensor, or at all the suspects'."""
        report, finding = self._current, None if row is None else self._current.findings[row]

        def mend(cancel: threading.Event) -> None:
            if finding is None:
                mending = report.mend(cancel=cancel)
            else:
                mending = narrowed(report, finding).mend(finding.tensor, cancel=cancel)
            self._outcome = {"row": row} | mending_message(mending)

        self._begin("Running on with the other side's tensor", mend)

    @command
    def _export(self, row: int) -> None:
        report, finding = self._current, self._current.findings[row]

        def export(_cancel: threading.Event) -> None:
            test = narrowed(report, finding).export(finding.tensor, EXPORT_FOLDER)
            self._outcome = {"row": row} | export_message(test)

        self._begin("Exporting", export)

    @command
    def _reduce(self) -> None:
        if (reduce_it := self._reduce_it) is None:
            raise InvalidError("there is no failed comparison with a backend or a runtime to reduce")

        def reduce(cancel: threading.Event) -> None:
            self._outcome = reduce_it(cancel, self._tell)

        self._begin("Reducing", reduce)

    @command
    def _save(self, suffix: str) -> Reply:
        return Reply(None, [report_text(self._current, suffix).encode(errors="backslashreplace")])

    def _text(self) -> str:
        if self._found is None:
            return "Nothing has been compared yet"
        return repr(self._found) + "\nOutdated: the net or its inputs have changed since" * self._outdated

    def _picture(self) -> Image:
        with self._lock:
            if self._found is None:
                return text_preview(self._text())
            return comparison_preview(self._found, self._pair, self._cursor, self._outdated)
