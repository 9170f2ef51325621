"""The workbench: a graph, a stepper and an inspector with one selection."""

import os
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import ipywidgets

from opscope.state.stepping.callbacks import Callback
from opscope.views.boxes.run_widget import NmsLabOfRun
from opscope.views.boxes.widget import NmsLab
from opscope.views.bytes.widget import ByteExplorer
from opscope.views.compare.widget import Comparison
from opscope.views.editor.storage import DraftKeeper
from opscope.views.editor.widget import EditCanvas
from opscope.views.graph.widget import GraphView
from opscope.views.input.widget import InputPanel
from opscope.views.inspector.widget import TensorInspector
from opscope.views.opener.widget import Opener
from opscope.views.previews import png_text, stacked
from opscope.views.profile.widget import Profiler
from opscope.views.quantisation.widget import QuantisationTab
from opscope.views.reruns import close_when_superseded
from opscope.views.stepper.widget import MEMORY_BUDGET, Stepper
from opscope.views.tabs import Panes, Slot, Tabs
from opscope.views.title_bar.widget import TitleBar
from opscope.views.view import WithOwnLayout
from opscope_engine.analysis.compare import Expect, Options, Report
from opscope_engine.data.boxes.reading import class_names_of
from opscope_engine.errors import InvalidError
from opscope_engine.formats import load, with_signature
from opscope_engine.graph import Net
from opscope_engine.graph.editing import history_of
from opscope_engine.runtime.profile import Profile
from opscope_engine.tensors import Quantization

GRAPH_HEIGHT = 420
CANVAS_HEIGHT = 480

_PARTS = ("stepper", "inspector", "graph", "_tabs")


class Workbench(ipywidgets.VBox, WithOwnLayout):
    """A net's `graph`, a `stepper` that runs it, and an `inspector`. It takes `Stepper`'s arguments.

    Without a net, it offers to open one.
    """

    _stepper_type = Stepper

    def __init__(
        self,
        net_or_path: Net | str | os.PathLike[str] | bytes | None = None,
        feeds: Any = None,
        *,
        backend: str = "cpu",
        before: Callback | None = None,
        after: Callback | None = None,
        memory_budget: int = MEMORY_BUDGET,
        carry: bool | Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.add_class("ops-workbench")
        self._feeds_by_signature: dict[str | None, Mapping[Any, Any]] = {}
        close_when_superseded(self, lambda bench: vars(bench).get("_document", bench))
        options: dict[str, Any] = {
            "backend": backend,
            "before": before,
            "after": after,
            "memory_budget": memory_budget,
            "carry": carry,
        }
        self._opener = Opener(partial(self._start, **options), feeds) if net_or_path is None else None
        if self._opener:
            self.children = [self._opener]
            return
        try:
            self._start(net_or_path, feeds, **options)
        except BaseException:
            self.close()
            raise

    def _start(self, net_or_path: Any, feeds: Any, title: str = "", **options: Any) -> None:
        self.stepper = self._stepper_type(net_or_path, feeds, **options)
        self._document = self.stepper._debugger.document
        self._document.editing = False
        self._canvas: EditCanvas | None = None
        self._draft_keeper = DraftKeeper(self._document)
        self.inspector = TensorInspector(self.stepper)
        debugger = self.stepper._debugger
        # The styles come with the stepper's bundle.
        self._panes = Panes().add_class("ops-workbench-panes")
        self._tabs = Tabs("Tensor", self.inspector, self._panes)
        self._inputs = self._tabs.add("Input", lambda: InputPanel(debugger), wide=True)
        self._tabs.add("Bytes", lambda: ByteExplorer(debugger.document))
        self._boxes = self._tabs.add("Boxes", lambda: NmsLabOfRun(debugger), wide=True)
        self._comparison = self._tabs.add("Compare", lambda: Comparison(debugger))
        self._profiler = self._tabs.add("Profile", lambda: Profiler(debugger))
        self._tabs.add("Quantisation", lambda: QuantisationTab(debugger), wide=True)
        # The graph comes last, so that the browser loads the code of the others during its layout.
        self.graph = GraphView(self._document, height=GRAPH_HEIGHT)
        self._canvas_slot, self._graph_slot = Slot(), Slot(self.graph)
        self._panes.children = [self._graph_slot, self._tabs]
        switch = partial(self._switch_signature, options)
        self._title_bar = TitleBar(
            self._document, self._take_file, switch, self._opener.upload_name if self._opener else title
        )
        # The canvas goes on top, where the stepper's changes of height cannot move it under the pointer.
        self.children = [self._title_bar, self._canvas_slot, self.stepper, self._panes]
        self._document.observe(self._switch_mode, "editing")
        if self._opener:
            self._opener.close()
            self._opener = None
        debugger.precompile()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in (*_PARTS, "_profiler") and vars(self).get("_opener"):
                raise InvalidError("this workbench has no model yet. Open one in it, or give Workbench a path")
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def net(self) -> Net:
        """The net on show."""
        return self.graph.net

    @property
    def boxes(self) -> NmsLab:
        """The lab in the Boxes tab: the boxes that the run has computed, and what NMS does to them."""
        debugger = self.stepper._debugger
        debugger.catch_up()
        lab = self._boxes.view
        # Wait for a move that is under way, and then for the lab's reading of the run, which that move queues.
        for _ in range(2):
            debugger.runner.call(lambda: None, moves=False)
        return lab

    @property
    def class_names(self) -> dict[int, str]:
        """Those in the model's metadata, until you assign a labels file, a list or a dict. `None` takes that back."""
        return self.graph._document.class_names

    @class_names.setter
    def class_names(self, given: Any) -> None:
        self.graph._document.labels = None if given is None else class_names_of(given)

    @property
    def editing(self) -> bool:
        """Whether the canvas, on which the net can be edited, stands in for the graph. Set it to switch."""
        return not self._opener and bool(self._document.editing)

    @editing.setter
    def editing(self, editing: bool) -> None:
        self.graph._document.editing = bool(editing)

    def compare(
        self,
        against: Any,
        *,
        pairs: Mapping[str, str] | None = None,
        tolerance: float | None = None,
        precision: str | None = None,
        layout: str | None = None,
        quantization: Mapping[str, Quantization] | None = None,
        expect: Expect | Mapping[str, Expect] | None = None,
        runtime: Mapping[str, str] | None = None,
    ) -> Report:
        """As `opscope.compare`, on the stepper's inputs and backend. It opens the Compare tab on the report."""
        options = Options(
            pairs=pairs or {},
            tolerance=tolerance,
            precision=precision,
            layout=layout,
            quantization=quantization or {},
            expect=expect,
            runtime=runtime or {},
        )
        self._tabs.turn_to(self._comparison)
        return self._comparison.view.compare(lambda: against, options).wait()

    def profile(
        self,
        source: str | os.PathLike[str] | Profile | None = None,
        *,
        beside: str | os.PathLike[str] | Profile | None = None,
    ) -> Profile:
        """Profile the net on the stepper's inputs and backend, and open the Profile tab on the result.

        `source` is a real runtime's name or file, as for `read_profile`, or a profile. `beside` is one to compare with.
        """
        job = self._profiler.view.measure(source, beside)
        self._tabs.turn_to(self._profiler)
        return job.wait()

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the whole graph on show as .dot, .svg or .png, or the net's code as .py, by the path's suffix."""
        self._graph_on_show.export(path)

    def close(self) -> None:
        """End the run's thread and free its tensors."""
        for part in self._parts():
            part.close()
        self._feeds_by_signature = {}
        super().close()

    def _parts(self) -> list[ipywidgets.Widget | DraftKeeper]:
        names = ("_opener", "_draft_keeper", "_title_bar", "_canvas", *_PARTS, "_canvas_slot", "_graph_slot", "_panes")
        return [part for name in names if (part := vars(self).get(name))]

    def _switch_signature(self, options: Mapping[str, Any], key: str) -> None:
        """It is another net, so the views start anew. The model's edits go along, and so do each signature's feeds."""
        net, history, editing = self.net, history_of(self.net), self.editing
        origin = history.origin
        is_on_disk = origin and origin.is_unchanged() and not history.edits and origin.metadata == net.metadata
        other = load(origin.path, key) if origin and is_on_disk else with_signature(net, key)
        debugger, old = self.stepper._debugger, self._parts()
        self._feeds_by_signature[net.signature] = debugger.given
        self._start(other, None, self._title_bar._text(), **{**options, "backend": debugger.backend})
        if given := self._feeds_by_signature.get(key):
            self.stepper._debugger.start_anew(given=given)
        for part in old:
            part.close()
        self.editing = editing

    @property
    def _graph_on_show(self) -> GraphView:
        return self._canvas if self.editing and self._canvas else self.graph

    def _take_file(self, title: str, data: bytes) -> None:
        self._inputs.view.take_dropped(title, data)
        self._tabs.turn_to(self._inputs)

    def _switch_mode(self, _change: object) -> None:
        if self.editing:
            self.stepper._debugger.stand_back()
            self._canvas = self._canvas or EditCanvas(self._document, CANVAS_HEIGHT)
            self._draft_keeper.close()
        self._graph_slot.show(None if self.editing else self.graph)
        self._canvas_slot.show(self._canvas if self.editing else None)

    def __repr__(self) -> str:
        if self._opener:
            return f"{type(self).__name__}\n{self._opener!r}"
        parts = [self._canvas] * self.editing + [self.stepper, self._tabs.open_view]
        return "\n".join([type(self).__name__, *map(repr, parts)])

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        data = super()._repr_mimebundle_(**options)
        data["text/plain"] = repr(self)
        if self._opener:
            return data
        pictures = [self.stepper._picture(), self._tabs.open_view._picture(), self._graph_on_show._picture()]
        if self.editing:
            pictures = [pictures[2], pictures[0], None if self._tabs.open_view is self.inspector else pictures[1]]
        data["image/png"] = png_text(stacked([picture for picture in pictures if picture]))
        return data
