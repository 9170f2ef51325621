"""The round trip."""

import threading
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import anywidget
import traitlets
from PIL.Image import Image

from opscope.state.document import Selection
from opscope.state.job import Job, end_jobs
from opscope.views.bytes.preview import hex_preview, lines_preview
from opscope.views.diff.graph_pair import GraphPair
from opscope.views.graph.scene import Json
from opscope.views.hex.cursor import place_at, printable
from opscope.views.hex.pages import format_name
from opscope.views.hex.widget import HexView
from opscope.views.previews import stacked
from opscope.views.round_trip.ledger import Line
from opscope.views.round_trip.trips import NetTrip, Outcome, ScopeTrip, Verdict
from opscope.views.view import command, error_text
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.formats.byte_map.byte_map import byte_map
from opscope_engine.formats.scope import Scope
from opscope_engine.formats.table import writer_named
from opscope_engine.graph import Net
from opscope_engine.units import counted

GRAPH_HEIGHT = 300
MOST_LINES, LINES_IN_TEXT = 3000, 12
WAYS = ("copy", "zero-copy")


class RoundTrip(HexView):
    """A `Net` or a `Scope` before, as bytes, and after, with a verdict on what came back.

    `format` is any that `serialize` takes; a `Scope` has only its own. Both nets run on `feeds`, and inputs that it
    lacks get seeded values. The net or scope that is given never changes.
    """

    _bundle = "round_trip"

    _report = traitlets.Dict().tag(sync=True)
    _lines: traitlets.List[Json] = traitlets.List().tag(sync=True)
    _chosen: traitlets.List[int] = traitlets.List().tag(sync=True)
    _before = anywidget.WidgetTrait().tag(sync=True)
    _after = anywidget.WidgetTrait().tag(sync=True)

    def __init__(self, net_or_scope: Net | Scope, format: str = "opsn", feeds: Mapping[Any, Any] | None = None) -> None:
        self._trip = trip = _trip_of(net_or_scope, format, feeds)
        self._job: Job[None] | None = None
        self._edits: list[tuple[int, int]] = []
        self._listed: list[Line] = []
        self._pair = GraphPair(trip.net, GRAPH_HEIGHT, self._hear) if isinstance(trip, NetTrip) else None
        super().__init__(_before=self._pair and self._pair.before.view)
        self._set_format(format.lower() if self._pair else "scope")

    def change_byte(self, offset: int, value: int) -> None:
        """Change a byte in a copy of the bytes, and read that back."""
        self._set_byte(offset, value)

    def undo(self) -> None:
        """Take back the last change of a byte, if there is one."""
        self._undo()

    def _release(self) -> None:
        end_jobs(self._job)
        if self._pair:
            self._pair.close()
        if isinstance(self._trip, NetTrip):
            self._trip.drop_tensors()

    @command
    def _set_format(self, format: str) -> None:
        with self._changing():
            refusal = None
            try:
                self._original = self._trip.write(format)
            except OpscopeError as error:
                self._original, refusal = b"", f"It cannot be written as {format_name(format)}: {error}"
            self._format, self._edits = format, []
            self._read_back(0, refusal)
            selection, self._selected = self._selected, None
            self._hear(selection)

    @command
    def _set_byte(self, offset: int, value: int) -> None:
        if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= value <= 255:
            raise InvalidError(f"a byte is a whole number from 0 to 255, not {value!r}")
        with self._moving():
            offset = place_at(self._found, offset).offset
            if value != self._found.data[offset]:
                self._edits.append((offset, int(value)))
                self._read_back(offset)

    @command
    def _undo(self) -> None:
        with self._moving():
            if self._edits:
                self._read_back(self._edits.pop()[0])

    @command
    def _choose(self, index: int) -> None:
        target = self._listed[index].target
        self._announce(target)
        self._show_selection(target)

    def _changed_bytes(self) -> dict[int, int]:
        return {offset: value for offset, value in dict(self._edits).items() if value != self._original[offset]}

    def _read_back(self, offset: int, refusal: str | None = None) -> None:
        data = self._original
        if changed := self._changed_bytes():
            copy = bytearray(data)
            for at, value in changed.items():
                copy[at] = value
            data = bytes(copy)
        found = byte_map(data, format=self._format)
        if refusal is None and found.regions.damage:
            refusal = f"Refused {found.regions.damage[0]}"
        try:
            outcome = self._trip.refused(refusal) if refusal else self._trip.read(data)
        except OpscopeError as error:
            outcome = self._trip.refused(f"Refused: {error}")

        side = None
        if self._pair:
            old = self._pair.compare(outcome.after, outcome.changes)
            side = self._pair.after or self._pair.before
            self._after = self._pair.after and self._pair.after.view
            if old:
                old.view.close()
        self._open(found, side.root if side else None, offset)
        self._publish(outcome)

        if self._job is not None:
            self._job.cancelled.set()
        if outcome.verdicts[-1].state == "running":
            self._job = Job(partial(self._finish, outcome, data), lambda _: None, after=self._job)

    def _finish(self, outcome: Outcome, data: bytes, cancel: threading.Event) -> None:
        assert isinstance(self._trip, NetTrip)
        try:
            outcome = self._trip.finished(outcome, data, cancel)
        except Exception as error:
            # An error on this thread reaches no cell.
            verdict = Verdict("Outputs", "unknown", error_text(error))
            outcome = replace(outcome, verdicts=[*outcome.verdicts[:-1], verdict])
        with self._changing():
            if not cancel.is_set():
                self._publish(outcome)

    def _publish(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._listed = sorted(outcome.lines, key=lambda line: not line.change)[:MOST_LINES]
        self._lines = [_line_data(line) for line in self._listed]
        self._report = {
            "formats": [{"name": name, "label": format_name(name)} for name in self._trip.formats],
            "format": self._format,
            "verdicts": [asdict(replace(verdict, text=printable(verdict.text))) for verdict in outcome.verdicts],
            "refusal": outcome.refusal and printable(outcome.refusal),
            "note": self._trip.note,
            "changed": [[offset, self._original[offset]] for offset in self._changed_bytes()],
            "canUndo": bool(self._edits),
            "unlisted": len(outcome.lines) - len(self._listed),
            "ways": WAYS,
        }
        self._mark_lines(self._selected)

    def _mark_lines(self, selection: Selection | None) -> None:
        self._chosen = [index for index, line in enumerate(self._listed) if selection and line.target == selection]

    def _hear(self, selection: Selection | None) -> None:
        self._mark_lines(selection)
        self._show_selection(selection)

    def _announce(self, selection: Selection | None) -> None:
        self._mark_lines(selection)
        if self._pair:
            self._pair.select(selection)

    def _text(self) -> str:
        if job := self._job:
            job.wait()
        with self._lock:
            outcome, size = self._outcome, counted(len(self._original), "byte")
            size += f" of {format_name(self._format)}" if self._pair else ""
            lines = [f"RoundTrip of {self._trip.title} through {size}"]
            for offset, value in self._changed_bytes().items():
                lines.append(f"Byte {offset:,} is changed from 0x{self._original[offset]:02x} to 0x{value:02x}")
            if outcome.refusal:
                return printable("\n".join([*lines, outcome.refusal]))
            lines += [f"{verdict.title}: {_STATES[verdict.state]}{verdict.text}" for verdict in outcome.verdicts]
            lines += [self._trip.note] if self._trip.note else []
            lines += map(_line_text, self._listed[:LINES_IN_TEXT])
            rest = len(outcome.lines) - LINES_IN_TEXT
            return printable("\n".join(lines + ([f"  and {rest:,} more"] if rest > 0 else [])))

    def _picture(self) -> Image:
        text = self._text()
        with self._lock:
            return stacked([lines_preview(text), hex_preview(self._found, self._trail.place.offset)])


_STATES = {
    "same": "ok. ",
    "converted": "converted. ",
    "close": "equal but for rounding. ",
    "different": "DIFFERENT. ",
    "unknown": "not compared. ",
    "running": "running",
}


def _trip_of(subject: Net | Scope, format: str, feeds: Mapping[Any, Any] | None) -> NetTrip | ScopeTrip:
    if isinstance(subject, Net):
        writer_named(format)
        return NetTrip(subject, feeds)
    if not isinstance(subject, Scope):
        raise InvalidError(
            f"a round trip takes a Net or a Scope, not a {type(subject).__name__}; open a file with opscope.load"
        )
    if format not in ("opsn", "scope") or feeds is not None:
        raise InvalidError("a Scope has one format and does not run, so it takes neither format= nor feeds=")
    return ScopeTrip(subject)


def _line_data(line: Line) -> Json:
    texts = {"role": line.role, "name": line.name, "before": line.before, "after": line.after, "change": line.change}
    return {key: text and printable(text) for key, text in texts.items()} | {"memory": line.memory}


def _line_text(line: Line) -> str:
    value = line.rounded or line.after or line.before
    facts = [value, line.change, *(f"{way}: {where}" for way, where in zip(WAYS, line.memory, strict=False))]
    return f"{'*' if line.change else ' '} {line.role} {line.name!r}: {'; '.join(filter(None, facts))}"
