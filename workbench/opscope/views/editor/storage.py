"""Saving, opening and recovering the net of a canvas. Whatever would lose something asks first."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from opscope.state.document import Document
from opscope.views.editor import recovery
from opscope.views.editor.commands import Editor
from opscope.views.editor.recovery import Autosave, Draft
from opscope.views.editor.todo import hindrance
from opscope.views.reruns import after_each_cell
from opscope_engine.errors import InvalidError
from opscope_engine.files import as_path
from opscope_engine.formats import load, read_model, save
from opscope_engine.formats.content import Content
from opscope_engine.formats.hub import cache_stores
from opscope_engine.formats.table import writer_named
from opscope_engine.graph import Net
from opscope_engine.graph.editing import history_of

_PACKAGE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Question:
    """Nothing was done. Ask the user this, and on a yes call again with `sure`."""

    text: str


class Storage:
    """`redraw` hears when there is news of whether drafts can be kept."""

    def __init__(self, editor: Editor, redraw: Callable[[], None]) -> None:
        self.net, self._editor, self._redraw = editor.net, editor, redraw
        self.offers = recovery.offers(editor.net, self.file)
        self.autosave = Autosave.of(editor.net, redraw)
        self._replayed: set[str] = set()

    @property
    def file(self) -> Path | None:
        """What Save proposes."""
        return _proposed(self._editor.history.file)

    def close(self) -> None:
        self.autosave.leave(self._redraw)

    def note_code_taken(self) -> None:
        """The user now has code that loads the net's file, and replays edits on it."""
        history = history_of(self.net)
        if history.origin and history.edits and history.origin.is_unchanged():
            self._replayed.add(os.path.realpath(history.origin.path))

    def note(self, unchanging: Net) -> None:
        """Keep this state of the net as the draft, if it is not saved."""
        self.autosave.note(None if self._editor.history.is_saved else unchanging, self.file)

    def save(self, path: str, sure: bool) -> Question | None:
        target = typed_path(path)
        writer_named(target.suffix.removeprefix("."))
        if question := overwriting(target, sure):
            doubts = []
            if target.suffix.lower() != ".opsn" and (cause := hindrance(self.net)):
                doubts.append(f"This net is not ready to run: {cause}.")
            if os.path.realpath(target) in self._replayed:
                doubts.append("The code that you copied or exported loads this file, and would edit it twice.")
            return Question(" ".join([*doubts, question.text]))
        self._editor.pin()
        save(self.net, target)
        self._replayed.discard(os.path.realpath(target))
        self._now_saved_in(target)
        return None

    def open(self, source: str | Content, sure: bool) -> Question | None:
        """From a path, a name on Hugging Face, which no `Path` may mangle, or an upload."""
        net = read_model(source) if isinstance(source, Content) else load(source or typed_path(source))
        if question := self._dropping(sure):
            return question
        self._editor.become(net)
        if origin := history_of(net).origin:
            self._now_saved_in(origin.path)
        else:
            title = source.title if isinstance(source, Content) else None
            self._now_unsaved_in(Path(Path(title).name).absolute() if title else None)
        self.offers = recovery.offers(self.net, self.file)
        return None

    def recover(self, key: str, sure: bool) -> Question | None:
        draft = self._offer(key)
        net = recovery.recovered(draft)
        if question := self._dropping(sure):
            return question
        self._editor.become(net)
        self.offers = []
        # The old draft goes only once this canvas has written its own.
        self._now_unsaved_in(Path(draft.file) if draft.file else None)
        if self.autosave.flush():
            recovery.discard(key)
        return None

    def discard(self, key: str) -> None:
        self.offers.remove(self._offer(key))
        recovery.discard(key)

    def _offer(self, key: str) -> Draft:
        for draft in self.offers:
            if draft.key == key:
                return draft
        raise InvalidError("that draft is no longer on offer")

    def _dropping(self, sure: bool) -> Question | None:
        return None if sure or self._editor.history.is_saved else Question("This net has unsaved changes. Drop them?")

    def _now_saved_in(self, path: Path) -> None:
        self._editor.history.mark_saved(path)
        self.autosave.note(None, None)

    def _now_unsaved_in(self, path: Path | None) -> None:
        self._editor.history.file = path
        self.note(self.net.copy())


class DraftKeeper:
    """Keeps the draft of a net that is edited in Python, for a workbench that has no canvas yet."""

    def __init__(self, document: Document) -> None:
        self._document, self._on_close = document, ExitStack()
        self._autosave: Autosave | None = None
        self._was_saved = True
        document.observe(self._note, "edition")
        self._on_close.callback(document.unobserve, self._note, "edition")

    def close(self) -> None:
        self._document.catch_up()
        self._on_close.close()

    def _is_saved(self) -> bool:
        history = history_of(self._document.net)
        return history.origin is not None and not history.edits and history.origin.is_unchanged()

    def _check_file(self) -> None:
        if self._is_saved() != self._was_saved:
            self._note()

    def _note(self, _change: object = None) -> None:
        net, origin = self._document.net, history_of(self._document.net).origin
        if self._autosave is None:
            self._autosave = Autosave.of(net, self._check_file)
            self._on_close.callback(self._autosave.leave, self._check_file)
            self._on_close.callback(after_each_cell(self._check_file))
            self._on_close.callback(self._check_file)
        self._was_saved = self._is_saved()
        unchanging = self._document.edition.net
        assert isinstance(unchanging, Net)
        self._autosave.note(None if self._was_saved else unchanging, _proposed(origin.path if origin else None))


def _proposed(path: Path | None) -> Path | None:
    """Other programs share a download cache or the package, so an edit goes elsewhere."""
    return path and Path(path.name if cache_stores(path) or path.is_relative_to(_PACKAGE) else path).absolute()


def typed_path(text: str) -> Path:
    if not text:
        raise InvalidError(f"type a path; one without a folder lies in {os.getcwd()}")
    return as_path(text, "a path")


def overwriting(target: Path, sure: bool) -> Question | None:
    return Question(f"{shown_path(target)} exists. Overwrite it?") if os.path.lexists(target) and not sure else None


def shown_path(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
