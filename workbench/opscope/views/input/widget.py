"""The workbench's Input tab: a file for each of the net's inputs, and how it becomes a tensor."""

from concurrent.futures import Future
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import traitlets

from opscope.state.document import Selection
from opscope.state.stepping.debugger import Debugger
from opscope.views.editor.storage import shown_path
from opscope.views.input import drafts
from opscope.views.input.drafts import Draft
from opscope.views.input.file_picking import FilePicking
from opscope.views.input.messages import fields
from opscope.views.input.preview import preview
from opscope.views.view import command
from opscope_engine.data.inputs.assigning import readings_in
from opscope_engine.data.inputs.python import call_text, values_text
from opscope_engine.data.inputs.reading import Reading, reading_of
from opscope_engine.data.inputs.settings import Settings
from opscope_engine.data.inputs.sources import Source, open_source, open_typed
from opscope_engine.data.pictures.shapes import takes_picture
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.graph.structure import Graph
from opscope_engine.runtime.feeds import accepted
from opscope_engine.tensors import Array


class InputPanel(FilePicking):
    """What the user changes is a draft with a preview. Applying the drafts restarts the run."""

    _bundle = "input"
    _shown = traitlets.Dict().tag(sync=True)

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self._debugger, self._document = debugger, debugger.document
        self._drafts: dict[str, Draft] = {}
        self._name: str | None = None
        self._subscribe(self._document, self._follow_selection, "selection")
        self._subscribe(self._document, self._show, "analysis")
        self._subscribe(debugger, self._show, "replaced")
        self._show()

    def take_dropped(self, title: str, data: bytes) -> None:
        """A file for no input in particular. A picture goes to one that takes pictures, all else to the open one."""
        source, inputs = open_source(data, title=title), self._net.inputs
        if self._name is None:
            raise InvalidError(f"this net has no input for {title!r}")
        if source.kind == "picture":
            self._name = next((name for name in (self._name, *inputs) if takes_picture(inputs[name])), self._name)
        self._take(self._name, source)

    def _tab_turned(self, is_open: bool) -> None:
        if is_open:
            self._check_files()

    def _release(self) -> None:
        self._drafts = {}

    @property
    def _net(self) -> Graph:
        return self._document.edition.net

    def _applied(self) -> dict[str, Draft]:
        readings = readings_in(self._net, self._debugger.given)
        return {name: Draft(reading.source, reading.given) for name, reading in readings.items()}

    def _draft_for(self, name: str) -> Draft | None:
        if name not in self._net.inputs:
            raise InvalidError(f"the net has no input {name!r} any more")
        return self._drafts.get(name) or self._applied().get(name)

    def _follow_selection(self, _change: object = None) -> None:
        chosen = self._document.selection
        if chosen and chosen.kind == "tensor" and chosen.name != self._name and chosen.name in self._net.inputs:
            self._name = chosen.name
            self._show()

    def _show(self, _change: object = None) -> None:
        with self._lock:
            inputs, applied = self._net.inputs, self._applied()
            self._drafts = {
                name: draft for name, draft in self._drafts.items() if name in inputs and draft != applied.get(name)
            }
            if self._name not in inputs:
                pictures = (name for name, info in inputs.items() if takes_picture(info))
                self._name = next(chain((name for name in inputs if name in applied), pictures, inputs), None)
            name = self._name
            draft = None if name is None else self._drafts.get(name) or applied.get(name)
            self._shown = {
                "inputs": [{"name": known, "type": str(info)} for known, info in inputs.items()],
                "name": name,
                "pending": list(self._drafts),
                "changed": self._changed(),
                "isReplaced": name in self._debugger.replaced,
                "isGiven": name in drafts.by_name(self._net, self._debugger.given),
                "draft": None if name is None or draft is None else self._described(name, draft),
            }

    def _changed(self) -> list[str]:
        """The inputs whose file is no longer the one that was read."""
        return [name for name, draft in (self._applied() | self._drafts).items() if draft.source.has_changed()]

    def _is_fed(self, name: str, array: Array) -> bool:
        fed = self._debugger.run.feeds.get(name)
        return fed is not None and np.array_equal(fed, array, equal_nan=array.dtype.kind not in "OUST")

    def _described(self, name: str, draft: Draft) -> dict[str, Any]:
        try:
            reading, problem = reading_of(draft.feed(self._net, name)), ""
        except OpscopeError as error:
            reading, problem = None, str(error)
        source = draft.source
        return {
            "path": shown_path(source.path) if source.path else values_text(source),
            "title": source.title or f"A {source.kind} from the notebook",
            "fields": fields(draft, self._net.inputs[name], accepted(self._net, name), reading),
            "hasSettings": bool(draft.settings.stated),
            "isFed": reading is not None and self._is_fed(name, reading.array),
            "problem": problem,
            "preview": reading and preview(reading),
            "assumptions": [text for _, text in reading.assumed] if reading else [],
            "code": _code(reading) if reading else "",
        }

    def _take(self, name: str, source: Source) -> None:
        with self._lock:
            self._drafts[name] = drafts.with_source(self._draft_for(name), source)
            self._show()

    def _restart(self, given: dict[Any, Any]) -> None:
        self._debugger.start_anew(given=given).add_done_callback(self._show_failure)
        self._show()

    def _show_failure(self, future: Future[None]) -> None:
        if error := future.exception():
            self._show_error(error)

    @command
    def _choose(self, name: str) -> None:
        if name in self._net.inputs:
            self._name = name
            self._document.selection = Selection("tensor", name)
            self._show()

    def _first_folder(self, name: str) -> Path:
        draft = self._draft_for(name)
        return draft.source.path.parent if draft and draft.source.path else Path()

    def _take_path(self, name: str, path: str) -> None:
        self._take(name, open_typed(path))

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        self._take(name, open_source(data, title=title))

    @command
    def _adjust(self, name: str, setting: str, text: str) -> None:
        with self._lock:
            if draft := self._draft_for(name):
                self._drafts[name] = drafts.with_setting(draft, self._net, name, setting, text)
                self._show()

    @command
    def _reset(self, name: str) -> None:
        with self._lock:
            if draft := self._draft_for(name):
                self._drafts[name] = replace(draft, settings=Settings())
                self._show()

    @command
    def _check_files(self) -> None:
        if self._changed() != self._shown["changed"]:
            self._show()

    @command
    def _apply(self) -> None:
        with self._lock:
            present = self._applied() | self._drafts
            self._drafts |= {name: present[name].read_again() for name in self._changed()}
            feeds = {name: draft.feed(self._net, name) for name, draft in self._drafts.items()}
        # Outside the lock, since this waits for the run's thread.
        self._restart(drafts.by_name(self._net, self._debugger.given) | feeds)

    @command
    def _clear(self, name: str) -> None:
        """Drop what has not been applied. If there is none, the input goes back to seeded values."""
        with self._lock:
            if self._drafts.pop(name, None):
                self._show()
                return
        given = drafts.by_name(self._net, self._debugger.given)
        self._restart({key: value for key, value in given.items() if key != name})

    def _text(self) -> str:
        draft = self._shown["draft"]
        lines = [draft["problem"] or draft["code"], *draft["assumptions"]] if draft else ["No file"]
        return "\n".join([f"Input {self._name!r}", *lines])


def _code(reading: Reading) -> str:
    source = reading.source
    call = call_text(reading, shown_path(source.path) if source.path else source.title)
    is_uploaded = source.title and not source.path
    return "# Put the uploaded file beside the notebook.\n" * bool(is_uploaded) + f"feed = {call}"
