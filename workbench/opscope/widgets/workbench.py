"""The workbench: a graph, a stepper and an inspector with one selection."""

import os
from collections.abc import Mapping
from typing import Any

import ipywidgets

from opscope.state.callbacks import Callback
from opscope.widgets.graph import GraphView
from opscope.widgets.inspector import TensorInspector
from opscope.widgets.stepper import MEMORY_BUDGET, Stepper
from opscope.widgets.stills import stacked
from opscope.widgets.view import png_text
from opscope_engine.graph import Net

GRAPH_HEIGHT = 420


class Workbench(ipywidgets.VBox):
    """A net's `graph`, a `stepper` that runs it, and an `inspector`. It takes `Stepper`'s arguments."""

    def __init__(
        self,
        net_or_path: Net | str | os.PathLike[str] | bytes,
        feeds: Mapping[str, Any] | None = None,
        *,
        backend: str = "cpu",
        before: Callback | None = None,
        after: Callback | None = None,
        memory_budget: int = MEMORY_BUDGET,
    ) -> None:
        self.stepper = Stepper(
            net_or_path, feeds, backend=backend, before=before, after=after, memory_budget=memory_budget
        )
        self.graph = GraphView(self.stepper._debugger.document, height=GRAPH_HEIGHT)
        self.inspector = TensorInspector(self.stepper)
        # Its bar of titles shows once there is a second tab. The styles come with the stepper's bundle.
        self._tabs = ipywidgets.Tab([self.inspector], titles=["Tensor"]).add_class("ops-workbench-tabs")
        self._panes = ipywidgets.Box([self.graph, self._tabs]).add_class("ops-workbench-panes")
        super().__init__([self.stepper, self._panes])
        self.add_class("ops-workbench")

    @property
    def net(self) -> Net:
        """The net on show."""
        return self.graph.net

    def close(self) -> None:
        """End the run's thread and free its tensors."""
        for part in ("stepper", "inspector", "graph", "_tabs", "_panes"):
            if part in vars(self):
                getattr(self, part).close()
        super().close()

    def __repr__(self) -> str:
        return f"Workbench\n{self.stepper!r}\n{self.inspector!r}"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        data = super()._repr_mimebundle_(**options)
        data["text/plain"] = repr(self)
        pictures = [self.stepper._picture(), self.inspector._picture(), self.graph._picture()]
        data["image/png"] = png_text(stacked([picture for picture in pictures if picture]))
        return data
