"""The workbench's tab of bytes."""

from collections.abc import Sequence

import ipywidgets
import traitlets

from opscope.state.document import Document
from opscope.widgets.byte_explorer import ByteExplorer


class BytesTab(ipywidgets.VBox):
    """Adds itself to `tabs`. Writing a large net takes time and memory, so that waits until the tab is opened."""

    children: Sequence[ipywidgets.Widget]

    def __init__(self, tabs: ipywidgets.Tab, document: Document) -> None:
        super().__init__([ipywidgets.Label("Writing the net as .opsn…")])
        self.add_class("ops-bytes-tab")
        self._document = document
        titles = (*tabs.titles, "Bytes")
        tabs.children = (*tabs.children, self)
        tabs.titles = titles
        tabs.observe(self._fill, "selected_index")

    def close(self) -> None:
        for child in self.children:
            child.close()
        super().close()

    def _fill(self, change: traitlets.Bunch) -> None:
        [shown] = self.children
        if change.new is not None and change.owner.children[change.new] is self and not isinstance(shown, ByteExplorer):
            self.children = [ByteExplorer(self._document)]
            shown.close()
