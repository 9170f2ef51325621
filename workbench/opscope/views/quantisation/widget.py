"""The workbench's view of what quantisation costs: a ranking, one layer's ranges, and remedies to try."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import traitlets

from opscope.state.document import Highlight, Selection, outermost_node
from opscope.state.job import Job
from opscope.state.stepping.debugger import Debugger
from opscope.views.editor.storage import typed_path
from opscope.views.notebook_variables import plain_variables, variable
from opscope.views.quantisation import messages
from opscope.views.quantisation.trials import Trials
from opscope.views.run_tab import RunTab
from opscope.views.view import Reply, command
from opscope_engine.analysis.quantisation.ranking import Cost
from opscope_engine.analysis.quantisation.study import run_study
from opscope_engine.errors import InvalidError
from opscope_engine.graph.editing import same_model


class QuantisationTab(RunTab):
    """Remedies are tried on a copy, so the workbench's net stays as it is."""

    _bundle = "quantisation"
    _working = traitlets.Unicode().tag(sync=True)
    _detail = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)

    def __init__(self, debugger: Debugger) -> None:
        self._trials: Trials | None = None
        self._chosen: Cost | None = None
        super().__init__(debugger)

    @command
    def _study(self, original: str, samples: str) -> None:
        """Each is a path, or the name of a notebook variable. Without samples, the stepper's inputs are the one."""
        if not original.strip():
            raise InvalidError("name the float original: a file, or a variable that holds a Net")
        source, given = _named(original), _named(samples) if samples.strip() else None

        def work(cancel: threading.Event) -> None:
            net, _, feeds, _ = self._present_run()
            study = run_study(
                net, [feeds] if given is None else given, source, lambda _: nullcontext(self._tell), cancel
            )
            self._trials, self._chosen = Trials(study), study.ranking[0]
            self._follow_run()

        self._begin(work)

    @command
    def _attempt(self, layer: str, remedy: str) -> None:
        cost = self._cost(layer)
        self._change(lambda trials: trials.attempt(cost, remedy))

    @command
    def _repair(self, min_sqnr: float) -> None:
        self._change(lambda trials: trials.repair(min_sqnr))

    @command
    def _undo(self) -> None:
        self._change(Trials.undo)

    @command
    def _save(self) -> Reply:
        suffix, data = self._studied().file()
        return Reply(f"repaired.{suffix}", [data])

    @command
    def _pick(self, layer: str) -> None:
        self._chosen = cost = self._cost(layer)
        self._show()
        names = (name for name in (*cost.together, cost.layer, *cost.nodes) if name in self._document.edition.families)
        if name := next(names, None):
            self._document.selection = Selection("node", name)

    def _studied(self) -> Trials:
        if self._trials is None:
            raise InvalidError("there is no study yet")
        return self._trials

    def _cost(self, layer: str) -> Cost:
        for cost in self._studied().study.ranking:
            if cost.layer == layer:
                return cost
        raise InvalidError(f"the study has no layer {layer!r}")

    def _change(self, change: Callable[[Trials], None]) -> None:
        trials = self._studied()

        def work(cancel: threading.Event) -> None:
            with trials.evaluator.watched(self._tell, cancel):
                change(trials)

        self._begin(work)

    def _begin(self, work: Callable[[threading.Event], None]) -> None:
        def shown(cancel: threading.Event) -> None:
            self._working = "Working…"
            try:
                with self._showing_failure():
                    work(cancel)
                    self._show()
            finally:
                self._working = ""

        self._working = "Working…"
        self._job = Job(shown, lambda text: self._tell(text or "Working", 0, 0), after=self._job)

    def _tell(self, stage: str, done: int, total: int) -> None:
        self._working = f"{stage}: {done:,} of {total:,}" if total else f"{stage.rstrip('…')}…"

    def _show(self) -> None:
        if self._trials and self._chosen:
            self._report, self._detail = messages.report(self._trials), messages.detail(self._trials, self._chosen)

    def _tab_turned(self, is_open: bool) -> None:
        super()._tab_turned(is_open)
        self._colour_graph()

    def _highlights(self) -> dict[Selection, Highlight] | None:
        return messages.highlights(self._trials) if self._trials else None

    def _follow_run(self, _change: object = None) -> None:
        self._outdated = self._trials is not None and not same_model(self._trials.model.file, self._document.net)
        self._colour_graph()

    def _follow_selection(self, _change: object = None) -> None:
        selection = self._document.selection
        name = None if selection is None else outermost_node(self._document.edition.net, selection)
        if self._trials is None or (self._chosen and name in self._chosen.nodes and self._chosen.together):
            return
        costs = [cost for cost in self._trials.study.ranking if name in cost.nodes and not cost.together]
        if costs:
            self._chosen = min(costs, key=lambda cost: (cost.layer != name, cost is not self._chosen))
            self._show()

    def _release(self) -> None:
        super()._release()
        self._trials = self._chosen = None

    def _text(self) -> str:
        return repr(self._trials.study) if self._trials else "No study yet"


def _named(text: str) -> Any:
    name = text.strip()
    return variable(name) if name in plain_variables() else typed_path(name)
