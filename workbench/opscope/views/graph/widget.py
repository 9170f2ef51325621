"""The graph view."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import traitlets
from PIL.Image import Image

from opscope.state.document import Document, Request, Selection, as_graph_path
from opscope.views.editor import recovery
from opscope.views.editor.placement.arrangement import Arrangement
from opscope.views.graph.details import Details
from opscope.views.graph.export import export
from opscope.views.graph.highlights import highlighted
from opscope.views.graph.patch import Patcher
from opscope.views.graph.preview import graph_picture, graph_text
from opscope.views.graph.scene import Json, Scene
from opscope.views.graph.search import search
from opscope.views.graph.viewpoint import Viewpoint
from opscope.views.view import View, command
from opscope_engine.collector import collector_paused
from opscope_engine.errors import InvalidError
from opscope_engine.formats import load
from opscope_engine.graph import Analysis, Net
from opscope_engine.graph.editing import same_model

LOWEST_HEIGHT = 200
FOLLOWED = ["edition", "editing", "selection", "position", "breakpoints", "analysis", "highlights", "on_request"]


class GraphView(View):
    """A net's graph, with a panel for the selected node. `source` is a `Net`, or a model's path or bytes.

    `height` is that of the drawing, in pixels.
    """

    _bundle = "graph"
    _edits = False

    # All that a view shows is in these traits, so a page reload or a second view loses nothing.
    _scene = traitlets.Bytes().tag(sync=True)
    _patch = traitlets.Bytes().tag(sync=True)
    _marks = traitlets.Dict().tag(sync=True)
    _details = traitlets.Dict().tag(sync=True)
    _height = traitlets.Int().tag(sync=True)

    @collector_paused()
    def __init__(self, source: Net | Document | str | os.PathLike[str] | bytes, *, height: int = 500) -> None:
        if not isinstance(height, int) or height < LOWEST_HEIGHT:
            raise InvalidError(f"height is a whole number of pixels, from {LOWEST_HEIGHT} up, not {height!r}")
        if not isinstance(source, Document):
            source = Document(source if isinstance(source, Net) else load(source))
        self._document = source
        self._viewpoint = Viewpoint(self._root(), self._arrangement())
        self._sent: Scene | None = None
        self._patcher = Patcher()
        self._version = 0
        self._picked_fold: int | None = None
        """A fold is no part of the net, so picking one is not the shared selection. This is a node inside it."""
        self._focus: Selection | None = None
        self._focus_count = 0
        self._left_work = recovery.notice(source.net) if source.editing is False and not self._edits else ""
        """Shown until the canvas is opened, which can recover it."""
        super().__init__(_height=height)
        with self._changing():
            self._go_to(self._opening_target())
        self._subscribe(source, self._follow, *FOLLOWED)

    @property
    def net(self) -> Net:
        """The net on show."""
        return self._document.net

    def select(self, name: str) -> None:
        """Select the node of this name, or else the tensor, and bring it into view, even from a subgraph."""
        self._document.catch_up()
        graphs = list(self._root().everywhere())
        found = [Selection("node", name, path) for path, graph in graphs if name in graph.families]
        found += [Selection("tensor", name, path) for path, graph in graphs if name in graph.tensors]
        if not found:
            raise InvalidError(f"the net has no node or tensor named {name!r}")
        self._choose(found[0])

    def fold(self, depth: int | None = 0) -> None:
        """Fold the name scopes of the graph on show, but for the outermost `depth` levels. `None` unfolds all."""
        if depth is not None and (not isinstance(depth, int) or depth < 0):
            raise InvalidError(f"depth is a whole number from 0 up, or None, not {depth!r}")
        with self._changing():
            self._viewpoint.fold_to(self._viewpoint.levels if depth is None else depth)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the whole graph on show as .dot, .svg or .png, or the net's code as .py, by the path's suffix."""
        self._document.catch_up()
        with self._lock:
            self._take_root()
            scene, graph = self._viewpoint.scene, self._viewpoint.graph
        export(path, scene, graph, self.net)

    @command
    def _pick(self, kind: Any, name: str, path: Sequence[Sequence[str]]) -> None:
        self._choose(None if kind is None else Selection(kind, name, as_graph_path(path)))

    @command
    def _pick_fold(self, position: int) -> None:
        with self._changing():
            self._pick_fold_at(position)

    @command
    def _set_folded(self, scope: str, folded: bool) -> None:
        with self._changing():
            self._viewpoint.fold(scope, folded)
            self._pick_fold_at(self._viewpoint.member_of(scope, self._focus))

    @command
    def _fold_to(self, depth: int) -> None:
        self.fold(depth)

    @command
    def _open(self, path: Sequence[Sequence[str]]) -> None:
        """Going up selects the node that was open."""
        wanted, now = as_graph_path(path), self._viewpoint.path
        if len(wanted) < len(now) and wanted == now[: len(wanted)]:
            self._choose(Selection("node", now[len(wanted)][0], wanted))
            return
        with self._changing():
            self._viewpoint.open(wanted)
            self._picked_fold = self._focus = None

    @command
    def _search(self, query: str, index: int | None) -> Json:
        """Go to the match at `index`, if one is given, and say which boxes of the scene hold matches."""
        matches = search(self._viewpoint.root, query)
        if matches and index is not None:
            index %= len(matches)
            self._choose(matches[index])
        with self._lock:
            boxes = self._viewpoint.boxes_of(matches)
            return {"count": len(matches), "index": index, "boxes": boxes, "version": self._version}

    @command
    def _next_fault(self) -> None:
        faults, selection = self._faults(), self._document.selection
        if faults:
            self._choose(faults[(faults.index(selection) + 1) % len(faults) if selection in faults else 0])

    @command
    def _show_position(self) -> None:
        if (position := self._document.position) is not None:
            self._choose(position.node)

    @command
    def _ask_stepper(self, request: Request, name: str, path: Sequence[Sequence[str]]) -> None:
        self._document.request(request, Selection("node", name, as_graph_path(path)))

    @command
    def _set_editing(self, editing: bool) -> None:
        if self._document.editing is not None:
            self._document.editing = editing

    @command
    def _hide_notice(self) -> None:
        with self._changing():
            self._left_work = ""

    @command
    def _resend(self) -> None:
        with self._lock:
            self.send_state()

    def _choose(self, selection: Selection | None) -> None:
        if selection != self._document.selection:
            self._document.selection = selection
            return
        with self._changing():
            self._go_to(selection)

    @property
    def _is_hidden(self) -> bool:
        """A workbench shows either its graph view or its canvas. The other draws nothing until its turn."""
        return bool(self._document.editing) != self._edits

    def _arrangement(self) -> Arrangement | None:
        return None

    def _root(self) -> Analysis:
        """The run's shapes, unless an edit has outdated them. A net that was never edited needs no other analysis."""
        document, analysis = self._document, self._document.analysis
        if analysis is not None and not document.trait_has_value("edition"):
            return analysis
        net = document.edition.net
        return replace(analysis, net=net) if analysis and same_model(analysis.net, net) else document.edition

    def _take_root(self) -> None:
        root = self._root()
        if not same_model(root.net, self._viewpoint.root.net):
            self._viewpoint.hold_still()
            self._picked_fold = None
        self._viewpoint.root = root

    def _follow(self, change: traitlets.Bunch) -> None:
        document = self._document
        if self._is_hidden:
            self._left_work = ""
            return
        # A step moves the position and then the selection, and the browser should draw once.
        with self._lock if document.selection_follows else self._changing():
            if change.name in ("analysis", "edition", "editing"):
                self._take_root()
            if change.name in ("highlights", "editing"):
                self._sent = None
            if change.name in ("selection", "editing"):
                self._go_to(document.selection)
            elif change.name == "position" and document.position is not None and not document.position.unasked:
                self._go_to(document.position.node)

    def _opening_target(self) -> Selection | None:
        """A run's first node may prepare a weight far down the graph, so the view does not open there."""
        position, nodes = self._document.position, self._viewpoint.root.net.nodes
        if position and nodes and not position.done and position.node == Selection("node", nodes[0].name):
            return None
        return self._document.selection or (position.node if position else None)

    def _go_to(self, target: Selection | None) -> None:
        self._picked_fold, self._focus = None, target
        if target is not None:
            self._viewpoint.reveal(target)
            self._focus_count += 1

    def _pick_fold_at(self, position: int | None) -> None:
        self._picked_fold = position
        if position is not None:
            node = self._viewpoint.graph.net.nodes[position]
            self._focus = Selection("node", node.name, self._viewpoint.path)
            self._focus_count += 1

    def _faults(self) -> list[Selection]:
        graphs = self._viewpoint.root.everywhere()
        return [Selection("node", name, path) for path, graph in graphs for name in graph.problems]

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Change the view's state inside, and the browser gets the outcome as one message."""
        with self._lock:
            yield
            self._draw()

    def _draw(self) -> None:
        viewpoint = self._viewpoint
        fold = None if self._picked_fold is None else viewpoint.fold_holding(self._picked_fold)
        details: Details = fold[1] if fold else self._details_of(self._document.selection)
        with self.hold_sync():
            if viewpoint.scene is not self._sent:
                self._sent = viewpoint.scene
                self._version += 1
                self._patch = self._patcher.patch(self._scene_data())
                self._scene = self._patcher.base
            self._marks = self._marks_data(fold[0] if fold else None)
            self._details = asdict(details)

    def _details_of(self, selection: Selection | None) -> Details:
        return self._viewpoint.details(selection)

    def _scene_data(self) -> Json:
        viewpoint = self._viewpoint
        scene = highlighted(viewpoint, self._document.highlights)
        return {
            "version": self._version,
            "name": self.net.name,
            "path": viewpoint.path,
            "boxes": scene.boxes,
            "edges": scene.edges,
            "legend": scene.legend,
            "arrangement": viewpoint.scene.arrangement,
            "levels": viewpoint.levels,
            "depth": viewpoint.depth,
            "faults": len(self._faults()),
        }

    def _marks_data(self, fold: int | None) -> Json:
        viewpoint, document = self._viewpoint, self._document
        selection, position = document.selection, document.position
        marks: Json = {
            "selected": fold,
            "tensor": None,
            "readers": [],
            "focus": self._focus and viewpoint.box_of(self._focus),
            "focusCount": self._focus_count,
            "breakpoints": viewpoint.boxes_of(document.breakpoints),
            "canRun": document.on_request is not None,
            "editing": document.editing,
            "leftWork": self._left_work,
            "run": None,
        }
        if fold is None and selection is not None and selection.path == viewpoint.path:
            if selection.kind == "tensor":
                marks["tensor"] = selection.name
                marks["readers"] = viewpoint.readers_of_weight(selection.name)
            else:
                marks["selected"] = viewpoint.box_of(selection)
        if position is not None:
            marks["run"] = {
                "box": viewpoint.box_of(position.node),
                "position": viewpoint.position_of(position.node),
                "done": position.done and position.node.path == viewpoint.path,
                "error": position.error,
            }
        return marks

    def _text(self) -> str:
        self._document.catch_up()
        with self._lock:
            return graph_text(self._viewpoint, self._document.selection)

    def _picture(self) -> Image:
        with self._lock:
            return graph_picture(highlighted(self._viewpoint, self._document.highlights), self._marks)
