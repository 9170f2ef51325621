"""What a workbench shows until it has a model."""

from collections.abc import Callable
from typing import Any

import traitlets

from opscope import examples
from opscope.views.input.file_picking import FilePicking
from opscope.views.view import command
from opscope_engine.formats import load, read_model
from opscope_engine.formats.content import Content
from opscope_engine.formats.table import model_labels
from opscope_engine.graph import Net


class Opener(FilePicking):
    """`start` gets the chosen net and its feeds. If it refuses them, another can be chosen."""

    _bundle = "opener"
    _formats = traitlets.Unicode().tag(sync=True)

    def __init__(self, start: Callable[[Net, Any], None], feeds: Any) -> None:
        super().__init__()
        self._formats = model_labels()
        self._start, self._feeds = start, feeds
        self.upload_name = ""

    def _release(self) -> None:
        self._feeds = None

    def _take_path(self, name: str, path: str) -> None:
        self._start(load(path), self._feeds)

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        self.upload_name = title
        try:
            self._start(read_model(Content(data, None, title)), self._feeds)
        finally:
            self.upload_name = ""

    @command
    def _open_example(self) -> None:
        self._start(examples.detector(), examples.feeds())

    def _text(self) -> str:
        return "No model yet. Browse for one, upload it or open the example; or give Workbench its path."
