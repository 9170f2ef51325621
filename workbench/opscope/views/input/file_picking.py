"""The commands of `frontend/src/input/picker.ts`. In each, `name` says what the file is for."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opscope.views.editor.storage import typed_path
from opscope.views.input.folders import listing
from opscope.views.input.upload import Upload
from opscope.views.view import Buffer, View, command
from opscope_engine.formats.content import content_of
from opscope_engine.memory import check_room


class FilePicking(View):
    """A view in which the user chooses files."""

    def __init__(self, **traits: Any) -> None:
        self._upload_so_far = Upload()
        super().__init__(**traits)
        self._on_close.callback(self._upload_so_far.drop)

    def _first_folder(self, name: str) -> Path:
        return Path()

    def _take_path(self, name: str, path: str) -> None:
        """Unless a view says otherwise, it takes the file's bytes as it does an upload's."""
        content = content_of(path, "a file")
        check_room(len(content.data))
        self._take_upload(name, os.path.basename(path), bytes(content.data))

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        raise NotImplementedError

    @command
    def _browse(self, name: str) -> dict[str, Any]:
        return listing(self._first_folder(name))

    @command
    def _open_path(self, name: str, path: str) -> dict[str, Any] | None:
        """A folder is listed instead."""
        typed = typed_path(path)
        if os.path.isdir(typed):
            return listing(typed)
        self._take_path(name, path)
        return None

    @command
    def _upload(self, name: str, title: str, offset: int, total: int, buffers: Sequence[Buffer] = (b"",)) -> None:
        if (data := self._upload_so_far.add(offset, total, buffers[0])) is not None:
            self._take_upload(name, title, data)

    @command
    def _cancel_upload(self) -> None:
        self._upload_so_far.drop()
