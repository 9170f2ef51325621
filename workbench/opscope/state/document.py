"""The net on screen, and the state that all its views share."""

import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import traitlets

from opscope_engine.data.model_labels import stated_class_names
from opscope_engine.graph import Analysis, Net
from opscope_engine.graph.editing import current_analysis, frozen, observe
from opscope_engine.graph.structure import Graph, parts_of

BURST_EDITS = 20
BURST_GAP_SECONDS = 0.1
"""A loop in a cell may make thousands of edits. Views draw the first few, and then the last once they pause."""

GraphPath: TypeAlias = tuple[tuple[str, str], ...]
"""The way down to a subgraph, as (node, attribute) pairs. It is empty at the top level."""


@dataclass(frozen=True)
class Selection:
    """A node or tensor. `path` leads to its subgraph, as in `Step.path`."""

    kind: Literal["node", "tensor"]
    name: str
    path: GraphPath = ()


@dataclass(frozen=True)
class Position:
    """Where a run stands: at `node`, in its before half or, if `done`, its after half.

    Nodes run in order, so those ahead of `node` in its graph have finished. `error` says why the run failed here.
    An `unasked` position is the start of a run that waits while the net is edited. Views do not go there.
    """

    node: Selection
    done: bool = False
    error: str | None = None
    unasked: bool = False


@dataclass(frozen=True)
class Highlight:
    """A node's colour, a `tag` of a word or two on its box, a `note` for its tooltip, and its entry in the legend."""

    colour: str
    tag: str
    note: str = ""
    legend: str = ""


Request: TypeAlias = Literal["toggle_breakpoint", "run_to"]


class Document(traitlets.HasTraits):
    """One net and what its views share. Views observe the traits, which any thread may set.

    - `edition`: the analysis of an unchanging copy of the net, made anew after each edit or move.
    - `editing`: whether a workbench shows its canvas. It is `None` where there is no canvas to show.
    - `file`: the path that the canvas last opened, saved or recovered the net as, or `None`.
    - `selection`: what the user picked. Any view sets it.
    - `position`: where the run stands, or `None` outside a run. The stepper sets it, and the graph follows it.
    - `breakpoints`: a frozenset of node `Selection`s. The stepper sets it, and the graph marks them.
    - `analysis`: the net analysed with the run's concrete input shapes, so that edges show real sizes. The stepper
      sets it. While it is `None`, the graph shows the shapes that the net declares.
    - `labels`: the class names that the user has given, by number, or `None`. Views show `class_names`.
    - `highlights`: a dict from `Selection` to `Highlight`, the most important first. The graph shows these colours
      instead of its op families, and the other nodes in grey. `None` brings the families back.

    The graph asks for `"toggle_breakpoint"` and `"run_to"` through `request`. It offers them only once a stepper
    has set `on_request` to a function of the request and the node.
    """

    edition = traitlets.Instance(Analysis)
    editing = traitlets.Bool(None, allow_none=True)
    file = traitlets.Instance(Path, allow_none=True)
    selection = traitlets.Instance(Selection, allow_none=True)
    position = traitlets.Instance(Position, allow_none=True)
    breakpoints = traitlets.Instance(frozenset, args=())
    analysis = traitlets.Instance(Analysis, allow_none=True)
    highlights = traitlets.Instance(dict, allow_none=True)
    labels = traitlets.Instance(dict, allow_none=True)
    on_request = traitlets.Callable(None, allow_none=True)

    def __init__(self, net: Net) -> None:
        super().__init__()
        self.net = net
        self._publishing = threading.RLock()
        self._moving = threading.local()
        self._behind = False
        self._burst, self._heard_at = 0, 0.0
        self._timer: threading.Timer | None = None
        # The net may outlive its views, and must not keep them alive.
        hear = weakref.WeakMethod(self._hear_edit)
        weakref.finalize(self, observe(net, lambda: None if (method := hear()) is None else method()))

    @traitlets.default("edition")
    def _current_edition(self) -> Analysis:
        return current_analysis(frozen(self.net))

    @property
    def class_names(self) -> dict[int, str]:
        """The user's, or else those in the model's metadata."""
        return stated_class_names(self.edition.net) if self.labels is None else dict(self.labels)

    def catch_up(self) -> None:
        """Bring the views up to date now, if a burst of edits has left them behind."""
        with self._publishing:
            if self._behind:
                self._behind = False
                self.edition = self._current_edition()
                if self.selection and not exists(self.edition, self.selection):
                    self.selection = None

    def _hear_edit(self) -> None:
        self._behind = True
        self._burst = self._burst + 1 if time.monotonic() - self._heard_at < BURST_GAP_SECONDS else 1
        if self._burst <= BURST_EDITS:
            self.catch_up()
        self._heard_at = time.monotonic()
        if self._behind and self._timer is None:
            self._await_pause()

    def _await_pause(self) -> None:
        self._timer = None
        if time.monotonic() - self._heard_at >= BURST_GAP_SECONDS:
            self.catch_up()
            return
        self._timer = timer = threading.Timer(BURST_GAP_SECONDS, self._await_pause)
        timer.daemon = True
        timer.start()

    def move(self, position: Position, selection: Selection) -> None:
        """Set both. Observers of `position` may leave their drawing to the selection, if `selection_follows`."""
        self._moving.selection = selection
        try:
            self.position = position
        finally:
            self._moving.selection = None
        self.selection = selection

    @property
    def selection_follows(self) -> bool:
        """Whether this thread is about to change the selection."""
        return getattr(self._moving, "selection", None) not in (None, self.selection)

    def request(self, request: Request, node: Selection) -> None:
        """Pass a view's request on to the stepper, if there is one."""
        handler: Callable[[Request, Selection], None] | None = self.on_request
        if handler is not None:
            handler(request, node)


def outermost_node(net: Graph, target: Selection) -> str | None:
    """The node of the outermost graph that is the target, holds it, or writes it."""
    if target.path or target.kind == "node":
        return target.path[0][0] if target.path else target.name
    return next((node.name for node in net.nodes if target.name in node.outputs), None)


def exists(root: Analysis, target: Selection) -> bool:
    try:
        graph = root.inside(target.path)
    except KeyError:
        return False
    if target.kind == "node":
        return target.name in graph.families
    return graph.find(target.name) is not None or target.name in parts_of(graph.net).outputs


def as_graph_path(path: Sequence[Sequence[str]]) -> GraphPath:
    """The browser sends a path as lists."""
    return tuple((node, body) for node, body in path)
