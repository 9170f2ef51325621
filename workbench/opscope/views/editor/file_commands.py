"""The commands of `frontend/src/editor/files.ts`, and those for code and drafts."""

from collections.abc import Callable
from pathlib import Path

from opscope.views.editor.storage import Question, Storage, overwriting, shown_path, typed_path
from opscope.views.editor.todo import hindrance
from opscope.views.graph.scene import Json
from opscope.views.input.file_picking import FilePicking
from opscope.views.view import command
from opscope_engine.formats.content import Content
from opscope_engine.formats.python import listing, to_python


class FileCommands(FilePicking):
    """The part of the canvas that deals with files."""

    _storage: Storage
    _export_to: Callable[[Path], None]
    _picked: str | Content = ""
    """What the picker has chosen, until it is opened."""

    def _first_folder(self, name: str) -> Path:
        file = self._storage.file
        return file.parent if file and file.parent.is_dir() else Path()

    def _take_path(self, name: str, path: str) -> None:
        self._picked = path

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        self._picked = Content(data, None, title)

    @command
    def _open_file(self, path: str | None, sure: bool) -> Json:
        """Without a path, what the picker has chosen."""
        source = self._picked if path is None else path
        if not (question := self._storage.open(source, sure)):
            self._picked = ""
        return _outcome(question, f"Opened {source.title if isinstance(source, Content) else source}")

    @command
    def _save(self, path: str, sure: bool) -> Json:
        question = self._storage.save(path, sure)
        cause = "" if question or path.lower().endswith(".opsn") else hindrance(self._storage.net)
        return _outcome(question, f"Saved {path}" + (f", but it is not ready to run: {cause}" if cause else ""))

    @command
    def _export(self, path: str, sure: bool) -> Json:
        target = typed_path(path)
        if not (question := overwriting(target, sure)):
            self._export_to(target)
            if target.suffix.lower() == ".py":
                self._storage.note_code_taken()
        return _outcome(question, f"Exported {shown_path(target)}")

    @command
    def _code(self, whole: bool) -> str:
        if whole:
            self._storage.note_code_taken()
        return to_python(self._storage.net) if whole else listing(self._storage.net)

    @command
    def _recover(self, key: str, sure: bool) -> Json:
        return _outcome(self._storage.recover(key, sure), "Recovered. Save it to keep it.")

    @command
    def _discard(self, key: str) -> None:
        self._storage.discard(key)

    @command
    def _put_off(self) -> None:
        self._storage.offers = []


def _outcome(question: Question | None, done: str) -> Json:
    return {"question": question.text} if question else {"done": done}
