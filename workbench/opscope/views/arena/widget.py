"""An arena's grid, by result and by speed, with any case opened below it."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import Any

import traitlets
from comm import get_comm_manager
from IPython.display import display
from PIL.Image import Image

from opscope.notices import interactive_request
from opscope.state.job import Job, end_jobs
from opscope.views.arena.case import figures_of, windows_of
from opscope.views.arena.grid import grid_of
from opscope.views.arena.preview import arena_preview
from opscope.views.notebook_variables import name_of
from opscope.views.view import View, command, error_text
from opscope_engine.analysis.arena.arena import Arena, Result
from opscope_engine.analysis.arena.reproduction import reproduction
from opscope_engine.errors import InvalidError

_REDRAW_SECONDS = 0.25
_KEPT_BYTES = 256 * 2**20
_FAILURES_TOLD = 3
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class ArenaView(View):
    """Runs an arena's cases, and shows them by result and by speed. The first failure is opened, and shrunk.

    Making it waits for the results, so that a later cell cannot change a kernel under it. Cancel, or an interrupt,
    keeps those so far.
    """

    _bundle = "arena"
    _grid = traitlets.Dict().tag(sync=True)
    _tally = traitlets.Dict().tag(sync=True)
    _opened: Any = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    _working = traitlets.Unicode().tag(sync=True)
    _failure = traitlets.Unicode().tag(sync=True)
    _cancel_target = traitlets.Unicode().tag(sync=True)

    def __init__(self, arena: Arena) -> None:
        if not isinstance(arena, Arena):
            raise InvalidError(f"ArenaView takes an opscope.Arena, not a {type(arena).__name__}")
        self._arena, self._places = arena, grid_of(arena.cases)
        self._results: list[Result] = []
        self._shown: tuple[Result, Result] | None = None
        self._chosen: int | None = None
        self._running: Job[None] | None = None
        self._opening: Job[None] | None = None
        about = {"title": arena._title, "tolerance": f"{arena.tolerance:g}", "count": len(arena.cases)}
        super().__init__(_grid=asdict(self._places) | about)
        try:
            self.run()
        except Exception:
            self.close()
            raise

    def run(self) -> None:
        """Run all cases again, with the kernels that are registered now, and wait for the results."""
        self._stop()
        job = self._started()
        try:
            is_slow = bool(futures.wait([job.future], _REDRAW_SECONDS).not_done)
            with self._on_show() if is_slow and interactive_request() else nullcontext():
                job.wait()
        except KeyboardInterrupt:
            self._stop()

    def _release(self) -> None:
        self._stop()
        self._results, self._shown = list(map(_without_tensors, self._results)), None

    @contextmanager
    def _on_show(self) -> Iterator[None]:
        """While a cell waits. It holds up this widget's own messages, so Cancel has another way in."""
        target = self._cancel_target = f"opscope-cancel-{self.model_id}"
        get_comm_manager().register_target(target, lambda *_: self._cancel())
        handle = display({_WIDGET_VIEW: {"model_id": self.model_id, "version_major": 2}}, raw=True, display_id=True)
        try:
            yield
        finally:
            self._cancel_target = ""
            get_comm_manager().targets.pop(target, None)
            handle.update({}, raw=True)

    def _jobs(self) -> list[Job[None]]:
        return [job for job in (self._running, self._opening) if job is not None]

    def _stop(self) -> None:
        """A case that is under way is waited for, unless its kernel seems to hang."""
        self._cancel()
        end_jobs(*self._jobs())

    def _started(self) -> Job[None]:
        with self._lock:
            self._cancel()
            self._results, self._shown = [], None
            self._working, self._failure, self._opened, self._tally = "Running…", "", None, _tally_of([])
            results = self._results
            self._running = Job(lambda cancel: self._run_cases(results, cancel), self._show_progress)
            return self._running

    def _run_cases(self, results: list[Result], cancel: threading.Event) -> None:
        try:
            self._collect(results, cancel)
            with self._lock:
                first = next(iter(_not_passed(results)), None)
                index = first if self._chosen is None else self._chosen
                opening = None if index is None or cancel.is_set() else self._open_case(index)
            if opening is not None:
                futures.wait([opening.future])
        except Exception as error:
            self._failure = error_text(error)
            raise
        finally:
            if results is self._results:
                self._working = ""

    def _collect(self, results: list[Result], cancel: threading.Event) -> None:
        kept_bytes, shown_at = 0, time.monotonic()
        for case in self._arena.cases:
            if cancel.is_set():
                break
            [result] = self._arena.run(case)
            kept_bytes += sum(x.nbytes for x in (*result.inputs, *result.got, *result.right) if x is not None)
            # Past that many bytes, a failure is run again when it is opened.
            results.append(result if kept_bytes <= _KEPT_BYTES else _without_tensors(result))
            if time.monotonic() - shown_at > _REDRAW_SECONDS:
                self._show_tally(results)
                shown_at = time.monotonic()
        self._show_tally(results)

    def _show_tally(self, results: list[Result]) -> None:
        with self._lock:
            if results is self._results:
                self._tally = _tally_of(results)

    def _show_progress(self, text: str) -> None:
        if self._working:
            self._working = text or "Running…"

    def _open_case(self, index: int) -> Job[None] | None:
        """Its figures are shown at once, and its tensors when it has been shrunk."""
        if self._opening is not None:
            self._opening.cancelled.set()
        self._shown = None
        if index >= len(self._results):
            self._opened = {"index": index, "title": repr(self._arena.cases[index]), "outcome": "waiting"}
            return None
        result = self._results[index]
        opened = self._opened = {"index": index, **figures_of(result), "shrinking": not result.ok}
        if result.ok:
            return None
        self._opening = Job(lambda cancel: self._shrink(result, opened, cancel), lambda _: None)
        return self._opening

    def _shrink(self, failure: Result, opened: dict[str, Any], cancel: threading.Event) -> None:
        more: dict[str, Any] = {"shrinking": False}
        shown = None
        try:
            whole = failure if failure.inputs else self._arena.run(failure.case, timed=False)[0]
            small = self._arena._shrunk(whole, cancel)
            shown = whole, small
            more |= self._evidence(whole, small)
        except Exception as error:
            self._show_error(error)
        with self._lock:
            if self._opened == opened:
                self._shown, self._opened = shown, opened | more

    def _evidence(self, whole: Result, small: Result) -> dict[str, Any]:
        return {
            "small": None if small is whole else figures_of(small),
            "tensors": windows_of(small, self._arena.tolerance),
            "code": self._python(small, elide=True),
        }

    def _python(self, result: Result, elide: bool) -> str:
        return reproduction(self._arena, result, name_of(lambda value: value is self._arena._baseline), elide)

    @command
    def _start(self) -> None:
        self._started()

    @command
    def _cancel(self) -> None:
        with self._lock:
            for job in self._jobs():
                job.cancelled.set()

    @command
    def _pick(self, index: int) -> None:
        if not isinstance(index, int) or not 0 <= index < len(self._arena.cases):
            raise InvalidError(f"the arena has no case {index!r}")
        with self._lock:
            self._chosen = index
            self._open_case(index)

    @command
    def _code(self) -> str:
        if (shown := self._shown) is None:
            raise InvalidError("no failing case is open")
        return self._python(shown[1], elide=False)

    def _text(self) -> str:
        results, shown, total = list(self._results), self._shown, len(self._arena.cases)
        counts = Counter(result.outcome for result in results) + Counter({"not run": total - len(results)})
        others = "".join(f", {count:,} {outcome}" for outcome, count in counts.items() if outcome != "passed")
        lines = [f"{self._arena._title}: {counts['passed']:,} of {total:,} passed{others}"]
        lines += [f"  {results[at].case}: {results[at].message}" for at in _not_passed(results)[:_FAILURES_TOLD]]
        if shown is not None and shown[0] is not shown[1]:
            lines.append(f"{shown[0].case} shrinks to {shown[1].case}: {shown[1].message}")
        return "\n".join(lines)

    def _picture(self) -> Image:
        outcomes = [result.outcome for result in self._results]
        return arena_preview(self._text(), self._places, outcomes + [""] * (len(self._arena.cases) - len(outcomes)))


def _without_tensors(result: Result) -> Result:
    return replace(result, inputs=(), got=(), right=())


def _not_passed(results: list[Result]) -> list[int]:
    """Their places. Failures come first, so that untested cases do not hide them."""
    places = [at for at, result in enumerate(results) if not result.ok]
    return sorted(places, key=lambda at: results[at].outcome == "untested")


def _tally_of(results: list[Result]) -> dict[str, Any]:
    """For each case that has run, its outcome's first letter, and the kernel's time over the baseline's."""

    def ratio(result: Result) -> float | None:
        return float(f"{result.seconds / result.baseline_seconds:.3g}") if result.baseline_seconds > 0 else None

    errors = [result.error for result in results if not math.isnan(result.error)]
    return {
        "outcomes": "".join(result.outcome[0] for result in results),
        "ratios": list(map(ratio, results)),
        "kernels": list(dict.fromkeys(result.kernel for result in results if result.kernel)),
        "error": f"{max(errors):.3g}" if errors else None,
    }
