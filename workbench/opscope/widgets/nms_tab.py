"""The workbench's tab of boxes."""

from collections.abc import Sequence

import ipywidgets
import traitlets

from opscope.state.stepping.debugger import Debugger
from opscope.widgets.nms_of_run import NmsLabOfRun

_SHOWING = "ops-showing-boxes"


class BoxesTab(ipywidgets.VBox):
    """Adds itself to `tabs`, and makes its lab when it is first opened. While it is open, `panes` gives it room."""

    children: Sequence[NmsLabOfRun]

    def __init__(self, tabs: ipywidgets.Tab, panes: ipywidgets.Box, debugger: Debugger) -> None:
        super().__init__()
        self._panes, self._debugger = panes, debugger
        titles = (*tabs.titles, "Boxes")
        tabs.children = (*tabs.children, self)
        tabs.titles = titles
        tabs.observe(self._turn, "selected_index")

    def lab(self) -> NmsLabOfRun:
        """The lab, once it has caught up with the run."""
        self._debugger.catch_up()
        self._fill()
        self._debugger.runner.call(lambda: None, moves=False)
        return self.children[0]

    def close(self) -> None:
        for child in self.children:
            child.close()
        super().close()

    def _fill(self) -> None:
        if not self.children:
            self.children = [NmsLabOfRun(self._debugger)]

    def _turn(self, change: traitlets.Bunch) -> None:
        if change.new is not None and change.owner.children[change.new] is self:
            self._fill()
            self._panes.add_class(_SHOWING)
        else:
            self._panes.remove_class(_SHOWING)
