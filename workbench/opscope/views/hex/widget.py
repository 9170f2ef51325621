"""What the byte explorer and the round trip share: a file in pages, and a cursor that is tied to a selection."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import traitlets

from opscope.state.document import Selection
from opscope.views.graph.scene import Json
from opscope.views.hex.cursor import Place, Trail, meaning_at, place_at, place_of_owner, spans_of
from opscope.views.hex.links import ByteLinks
from opscope.views.hex.pages import PAGE_BYTES, next_of_kind, summary_of, window_of
from opscope.views.view import Reply, View, command
from opscope_engine.errors import InvalidError
from opscope_engine.formats.byte_map.byte_map import ByteMap
from opscope_engine.graph import Analysis


class HexView(View):
    """A subclass calls `_open` with each file, and `_show_selection` when something is selected elsewhere."""

    _file = traitlets.Dict().tag(sync=True)
    _cursor: Any = traitlets.Dict(allow_none=True).tag(sync=True)

    _found: ByteMap
    _links: ByteLinks

    def __init__(self, **traits: Any) -> None:
        self._trail = Trail(Place(0, None, None))
        self._selected: Selection | None = None
        self._version = 0
        self._jumps = 0
        """The view scrolls to the cursor whenever this grows."""
        super().__init__(**traits)

    def _announce(self, selection: Selection | None) -> None:
        """The cursor has moved onto this node or tensor."""
        raise NotImplementedError

    def _arrived(self, place: Place) -> None:
        """Called with the lock held, each time that the cursor is set."""

    def _open(self, found: ByteMap, root: Analysis | None, offset: int) -> None:
        with self._changing():
            self._found, self._links = found, ByteLinks(found, root)
            self._version += 1
            self._file = summary_of(found) | {"version": self._version}
            size = len(found.data)
            self._trail = Trail(place_at(found, min(offset, size - 1)) if size else Place(0, None, None))
            self._show_cursor(scroll=True)

    def _show_selection(self, selection: Selection | None) -> None:
        with self._changing():
            if selection == self._selected:
                return
            self._selected = selection
            owner = selection and self._links.owner_of(selection)
            if owner and owner != self._trail.place.owner:
                self._trail.jump(place_of_owner(self._found, owner))
                self._show_cursor(scroll=True)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock, self.hold_sync():
            yield

    @contextmanager
    def _moving(self, scroll: bool = True) -> Iterator[Trail]:
        """Move the cursor inside, and the selection follows. On bytes that belong to nothing, it stays."""
        with self._changing():
            yield self._trail
            self._show_cursor(scroll)
            selection = self._links.selection_of(self._trail.place.owner, self._selected)
            is_new = selection not in (None, self._selected)
            self._selected = selection or self._selected
        if is_new:
            self._announce(selection)

    def _show_cursor(self, scroll: bool) -> None:
        found, trail, place = self._found, self._trail, self._trail.place
        if not len(found.data):
            self._cursor = None
            return
        self._jumps += scroll
        meaning = meaning_at(found, place.offset)
        if place.field is not None and place.field.children:
            # A list was chosen as a whole, not its first value.
            meaning["element"] = None
        self._cursor = meaning | {
            "keys": place.keys,
            "owned": spans_of(found, place.owner, place.offset),
            "jumps": self._jumps,
            "behind": bool(trail.behind),
            "ahead": bool(trail.ahead),
        }
        self._arrived(place)

    @command
    def _page(self, index: int, version: int) -> Reply:
        """A page of a file that has been replaced meanwhile has no buffers."""
        with self._lock:
            if version != self._version:
                return Reply(None)
            return Reply(None, window_of(self._found, index * PAGE_BYTES, PAGE_BYTES))

    @command
    def _describe(self, offset: int) -> Json | None:
        with self._lock:
            return meaning_at(self._found, offset) if offset < len(self._found.data) else None

    @command
    def _step(self, offset: int) -> None:
        """A move within sight, which leaves no trail."""
        with self._moving(scroll=False) as trail:
            trail.place = place_at(self._found, offset)

    @command
    def _jump(self, offset: int) -> None:
        with self._moving() as trail:
            trail.jump(place_at(self._found, offset))

    @command
    def _follow(self, offset: int) -> None:
        with self._moving() as trail:
            target = self._found.region_at(offset).target
            if target is None:
                raise InvalidError(f"byte {offset:,} is no part of an offset")
            trail.place = place_at(self._found, offset)
            trail.jump(place_at(self._found, min(target, len(self._found.data) - 1)))

    @command
    def _retrace(self, forward: bool) -> None:
        with self._moving() as trail:
            trail.retrace(forward)

    @command
    def _next_of_kind(self, kind: str) -> None:
        with self._moving() as trail:
            trail.jump(place_at(self._found, next_of_kind(self._found, kind, trail.place.offset)))
