"""Saving, opening and recovering the net of a canvas. Whatever would lose something asks first."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from opscope.views.editor import recovery
from opscope.views.editor.commands import Editor
from opscope.views.editor.recovery import Autosave, Draft
from opscope_engine.errors import InvalidError
from opscope_engine.files import as_path
from opscope_engine.formats import load, save
from opscope_engine.formats.content import local_path
from opscope_engine.formats.hub import cache_stores
from opscope_engine.formats.table import writer_named
from opscope_engine.graph import Net
from opscope_engine.graph.editing import history_of
from opscope_engine.units import counted


@dataclass(frozen=True)
class Question:
    """Nothing was done. Ask the user this, and on a yes call again with `sure`."""

    text: str


class Storage:
    """`file` is where the net was last opened from or saved to. `warn` hears why drafts cannot be kept."""

    def __init__(self, editor: Editor, warn: Callable[[str], None]) -> None:
        origin = history_of(editor.net).origin
        self.file = _place_to_save(origin.path) if origin else None
        self.offers = recovery.offers(self.file)
        self.autosave = Autosave(warn)
        self._editor = editor

    def note(self, unchanging: Net) -> None:
        """Keep this state of the net as the draft, if it is not saved."""
        self.autosave.note(None if self._editor.history.is_saved else unchanging, self.file)

    def save(self, path: str, sure: bool) -> Question | None:
        target = typed_path(path)
        writer_named(target.suffix.removeprefix("."))
        if question := overwriting(target, sure):
            return question
        self._editor.pin()
        save(self._editor.net, target)
        self._now_saved_in(target)
        return None

    def open(self, path: str, sure: bool) -> Question | None:
        source = local_path(typed_path(path))
        net = load(source)
        if question := self._dropping(sure):
            return question
        self._editor.become(net)
        self._now_saved_in(source)
        self.offers = recovery.offers(self.file)
        return None

    def recover(self, key: str, sure: bool) -> Question | None:
        draft = self._offer(key)
        net = recovery.recovered(draft)
        if question := self._dropping(sure):
            return question
        self.file = Path(draft.file) if draft.file else None
        self._editor.become(net)
        self.offers = []
        # The old draft goes only once this canvas has written its own.
        self.note(self._editor.net.copy())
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
        self.file = _place_to_save(path)
        self._editor.history.mark_saved()
        self.autosave.note(None, None)


def _place_to_save(path: Path) -> Path:
    """A download cache is shared with other programs, so an edit goes into the working folder instead."""
    return Path(path.name if cache_stores(path) else path).absolute()


def typed_path(text: str) -> Path:
    if not text:
        raise InvalidError(f"type a path; one without a folder lies in {os.getcwd()}")
    return as_path(text, "a path")


def overwriting(target: Path, sure: bool) -> Question | None:
    return Question(f"{shown_path(target)} exists. Overwrite it?") if os.path.lexists(target) and not sure else None


def shown_path(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def offer_text(draft: Draft) -> str:
    when = time.strftime("%d %b, %H:%M", time.localtime(draft.written))
    return f"{Path(draft.file).name if draft.file else draft.name}, {counted(draft.nodes, 'node')}, {when}"
