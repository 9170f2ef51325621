"""The model's name. In the browser it also serves the whole workbench: its focus, size and dropped files."""

import os
from collections.abc import Callable

import traitlets

from opscope.state.document import Document
from opscope.views.input.file_picking import FilePicking
from opscope.views.view import command
from opscope_engine.graph.editing import history_of


class TitleBar(FilePicking):
    """`take_file` gets the name and the bytes of a file that is dropped, and `switch` the signature that is chosen.

    `upload` names a model that has no path.
    """

    _bundle = "title_bar"
    _title = traitlets.Dict().tag(sync=True)
    _signatures = traitlets.Dict().tag(sync=True)

    def __init__(
        self, document: Document, take_file: Callable[[str, bytes], None], switch: Callable[[str], None], upload: str
    ) -> None:
        super().__init__()
        self._document, self._take_file, self._upload_name = document, take_file, upload
        self._switch = switch
        self._subscribe(document, self._show, "edition")
        self._subscribe(document, self._show, "file")
        self._show()

    def _show(self, _change: object = None) -> None:
        net = self._document.net
        self._signatures = {"keys": net.signatures, "opened": net.signature}
        origin = history_of(net).origin
        if file := self._document.file or (origin.path if origin else None):
            self._title = {"name": file.name, "place": str(file) if os.path.exists(file) else ""}
        else:
            self._title = {"name": self._upload_name or net.name or "Untitled", "place": ""}

    @command
    def _choose_signature(self, key: str) -> None:
        self._switch(key)

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        self._take_file(title, data)

    def _text(self) -> str:
        return str(self._title["name"])
