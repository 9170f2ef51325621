"""The visible lines of a file's tree of fields. A long list shows one page of its elements."""

from collections.abc import Iterator

from opscope.views.graph.scene import Json
from opscope.views.hex.cursor import printable
from opscope_engine.flat import Keys
from opscope_engine.formats.byte_map.byte_map import ByteMap, Entry

LIST_PAGE, VALUES_PAGE, FIELDS_PAGE = 50, 16, 1000
LONGEST_TEXT = 160


class FieldTree:
    """What the user opened stays open. What was opened to show the cursor closes when the cursor leaves."""

    def __init__(self) -> None:
        self._opened: dict[Keys, int] = {}
        self._revealed: dict[Keys, int] = {}
        """In both, the index of a child that must be on show."""

    def reveal(self, keys: Keys, unfold: bool = False) -> None:
        self._revealed = {keys[:depth]: key if isinstance(key, int) else 0 for depth, key in enumerate(keys)}
        if unfold:
            self._revealed[keys] = 0

    def keep(self) -> None:
        """Before a click in the tree takes effect, so that no line moves from under the pointer."""
        self._opened |= self._revealed
        self._revealed = {}

    def open(self, keys: Keys, index: int | None) -> None:
        """Show the page that holds the child at `index`, or close the branch for `None`."""
        self.keep()
        if index is None:
            self._opened.pop(keys, None)
        else:
            self._opened[keys] = index

    def lines(self, found: ByteMap) -> list[Json]:
        return list(_lines(found, found.entry(()), {(): 0} | self._opened | self._revealed))


def _lines(found: ByteMap, parent: Entry, shown: dict[Keys, int]) -> Iterator[Json]:
    count, keys = parent.children, parent.keys
    if not count:
        return
    [first] = found.children(keys, 0, 1)
    page = FIELDS_PAGE if isinstance(first.keys[-1], str) else LIST_PAGE if first.children else VALUES_PAGE
    start = min(shown[keys], count - 1) // page * page
    if start:
        yield {"keys": keys, "page": start - 1, "label": f"{start:,} earlier"}
    for entry in found.children(keys, start, page):
        is_open = entry.keys in shown
        text = entry.text if len(entry.text) <= LONGEST_TEXT else f"{entry.text[:LONGEST_TEXT]}…"
        line = {"keys": entry.keys, "label": entry.label, "text": printable(text), "kind": entry.kind}
        yield line | {"open": is_open if entry.children else None}
        if is_open:
            yield from _lines(found, entry, shown)
    if (rest := count - start - page) > 0:
        yield {"keys": keys, "page": start + page, "label": f"{rest:,} more"}
