"""The byte explorer."""

from collections.abc import Sequence

import anywidget
import traitlets
from PIL.Image import Image

from opscope.state.document import Document, Selection
from opscope.views.bytes.field_tree import FieldTree
from opscope.views.bytes.net_bytes import bytes_of, own_format, read_only_format
from opscope.views.bytes.preview import hex_preview, lines_preview
from opscope.views.bytes.size_map import size_tiles
from opscope.views.graph.scene import Json
from opscope.views.graph.widget import GraphView
from opscope.views.hex.cursor import Place, meaning_text, place_of_field, place_of_owner, printable
from opscope.views.hex.pages import format_name
from opscope.views.hex.widget import HexView
from opscope.views.previews import stacked
from opscope.views.view import command
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.formats import load
from opscope_engine.formats.byte_map.byte_map import ByteMap, byte_map
from opscope_engine.formats.content import Source
from opscope_engine.formats.scope import Scope
from opscope_engine.formats.table import writer_named, written_names
from opscope_engine.graph import Net, analyse
from opscope_engine.graph.editing import observe
from opscope_engine.units import counted

GRAPH_HEIGHT = 300
LARGEST_LISTED = 3


class ByteExplorer(HexView):
    """Every byte of a file: a hex view, its tree of fields, a size map and the graph, with one selection.

    `source` is the path or the bytes of a model or a `Scope`, damaged or not. It may also be a `Scope` itself, or a
    `Net`, which is followed as it is edited, and shown in `format`: by default its file's or its ops', or else .opsn.
    With `schema`, a .bfbs file, it is any FlatBuffer.
    """

    _bundle = "bytes"

    _lines: traitlets.List[Json] = traitlets.List().tag(sync=True)
    _graph = anywidget.WidgetTrait().tag(sync=True)
    _problem = traitlets.Unicode().tag(sync=True)
    _formats = traitlets.Dict().tag(sync=True)
    """For a net: the formats on offer, the one on show, and whether the bytes are its file's."""
    _stale = traitlets.Bool().tag(sync=True)
    """The net was edited. It is written again only when a view in sight asks, so a hidden one costs edits nothing."""

    def __init__(
        self, source: Source | Net | Scope | Document, schema: Source | None = None, *, format: str | None = None
    ) -> None:
        # With a document, as in the workbench, the graph is someone else's.
        self._shared = source if isinstance(source, Document) else None
        subject = source.net if isinstance(source, Document) else source
        _check_arguments(subject, schema, format)
        found = None if isinstance(subject, Net) else _map_of(subject, schema)
        self._format = format and format.lower()
        self._net = subject if isinstance(subject, Net) else None
        self._document: Document | None = None
        self._tree = FieldTree()
        super().__init__()
        self._on_close.callback(self._attach, None)
        if self._net:
            self._on_close.callback(observe(self._net, self._note_edit))

        net = self._net
        if found is None:
            assert net is not None
            found = self._written(net)
        elif not isinstance(subject, Net | Scope) and found.format not in ("scope", "flatbuffer"):
            net = None if found.regions.damage else self._loaded(subject)
        self._show(found, net)

    def go_to(self, offset: int) -> None:
        """Put the cursor on a byte."""
        self._refresh()
        self._jump(offset)

    def select(self, name: str) -> None:
        """Put the cursor on the node of this name, or else the tensor."""
        self._refresh()
        with self._moving() as trail:
            sizes = self._found.sizes
            owners = [owner for owner in (*sizes.by_node, *sizes.by_tensor) if owner.name == name]
            if not owners:
                raise InvalidError(f"the file describes no node or tensor named {name!r}")
            trail.jump(place_of_owner(self._found, min(owners, key=lambda owner: len(owner.inside))))

    @command
    def _refresh(self) -> None:
        if self._stale and self._net is not None:
            self._stale = False
            net = self._net.copy()
            self._show(self._written(self._net), net)

    @command
    def _set_format(self, format: str) -> None:
        is_own_file = self._net is not None and format == read_only_format(self._net)
        if not is_own_file:
            writer_named(format)
        # After an edit, such a file no longer stands for the net.
        self._format, self._stale = None if is_own_file else format, True
        self._refresh()

    @command
    def _pick_field(self, keys: Sequence[str | int]) -> None:
        with self._moving() as trail:
            self._tree.keep()
            trail.jump(place_of_field(self._found, tuple(keys)))

    @command
    def _open_field(self, keys: Sequence[str | int], index: int | None) -> None:
        with self._changing():
            self._tree.open(tuple(keys), index)
            self._lines = self._tree.lines(self._found)

    @command
    def _sizes(self, by_op: bool) -> list[Json]:
        with self._lock:
            return [tile for tile, _ in size_tiles(self._found, self._links, by_op)]

    @command
    def _pick_size(self, by_op: bool, index: int) -> None:
        with self._moving() as trail:
            if owner := size_tiles(self._found, self._links, by_op)[index][1]:
                trail.jump(place_of_owner(self._found, owner))

    def _written(self, net: Net) -> ByteMap:
        """A format that cannot hold the net says why, and .opsn stands in."""
        format, problem = self._format or own_format(net), ""
        try:
            found, file = bytes_of(net, format)
        except OpscopeError as error:
            problem = f"This is .opsn, since the net cannot be written as {format_name(format)}: {error}"
            found, file = bytes_of(net, "opsn")
        names = [read_only_format(net), *written_names()]
        offered = [{"name": name, "label": format_name(name)} for name in names if name]
        with self._changing():
            self._problem = printable(problem)
            self._formats = {"offered": offered, "shown": found.format, "file": file and printable(file.name)}
        return found

    def _loaded(self, source: Source) -> Net | None:
        try:
            return load(source)
        except OpscopeError as error:
            self._problem = printable(f"There is no graph to show: {error}")
            return None

    def _show(self, found: ByteMap, net: Net | None) -> None:
        selection = self._shared.selection if self._shared else self._selected
        damage = found.regions.damage
        with self._changing():
            offset = self._trail.place.offset
            if not self._version or found.format != self._found.format:
                self._tree, offset = _first_tree(found), 0
            self._open(found, analyse(net) if net else None, damage[0].offset if damage else offset)
            self._selected = None
            self._show_selection(selection)
            if self._shared is None and net is not None:
                document = Document(net.copy())
                document.selection = selection
                self._attach(document)
            else:
                self._attach(self._shared)

    def _attach(self, document: Document | None) -> None:
        old, old_graph = self._document, self._graph
        if document is old:
            return
        self._document = document
        self._graph = None if document in (None, self._shared) else GraphView(document, height=GRAPH_HEIGHT)
        if document is not None:
            document.observe(self._hear, "selection")
        if old is not None:
            old.unobserve(self._hear, "selection")
        if old_graph is not None:
            old_graph.close()

    def _note_edit(self) -> None:
        self._stale = True

    def _hear(self, change: traitlets.Bunch) -> None:
        self._show_selection(change.new)

    def _announce(self, selection: Selection | None) -> None:
        if self._document is not None:
            self._document.selection = selection

    def _arrived(self, place: Place) -> None:
        if place.keys is not None:
            self._tree.reveal(place.keys, place.unfold)
        self._lines = self._tree.lines(self._found)

    def _text(self) -> str:
        self._refresh()
        with self._lock:
            found, file = self._found, self._file
            damage, sizes = found.regions.damage, found.sizes
            verdict = f"damaged {damage[0]}" if damage else "sound"
            lines = [f"ByteExplorer of {file['format']}: {counted(file['size'], 'byte')}, {verdict}"]
            lines += [self._problem] if self._problem else []
            shares = {
                "By kind": list(sizes.by_kind.items()),
                "Largest tensors": [(repr(o.name), size) for o, size in sizes.by_tensor.items()][:LARGEST_LISTED],
                "Largest ops": list(sizes.by_op.items())[:LARGEST_LISTED],
            }
            for title, parts in shares.items():
                lines += [f"{title}: " + "; ".join(f"{name} {size:,}" for name, size in parts)] if parts else []
            return printable("\n".join(lines + (meaning_text(self._cursor) if self._cursor else [])))

    def _picture(self) -> Image:
        text = self._text()
        with self._lock:
            return stacked([lines_preview(text), hex_preview(self._found, self._trail.place.offset)])


def _first_tree(found: ByteMap) -> FieldTree:
    """With its largest branch open."""
    tree = FieldTree()
    if branches := [entry for entry in found.children() if entry.children]:
        tree.open(max(branches, key=lambda entry: entry.children).keys, 0)
    return tree


def _check_arguments(subject: Source | Net | Scope, schema: Source | None, format: str | None) -> None:
    if schema is not None and isinstance(subject, Net | Scope):
        raise InvalidError(f"schema= is for a file or bytes; a {type(subject).__name__} has a format of its own")
    if format is not None:
        if not isinstance(subject, Net):
            raise InvalidError("format= is for a Net; the content of anything else decides its format")
        writer_named(format)


def _map_of(subject: Source | Scope, schema: Source | None) -> ByteMap:
    return byte_map(subject.to_bytes(), format="scope") if isinstance(subject, Scope) else byte_map(subject, schema)
