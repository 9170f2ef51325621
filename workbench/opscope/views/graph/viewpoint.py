"""Which graph of a net a view looks at, and which of its scopes are folded."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from opscope.state.document import GraphPath, Selection
from opscope.views.editor.placement.arranged_scene import arranged_scene
from opscope.views.editor.placement.arrangement import Arrangement
from opscope.views.graph.details import Details, fold_details, graph_details, node_details, tensor_details
from opscope.views.graph.diagram import diagram_of
from opscope.views.graph.folding import Scopes, scopes_of
from opscope.views.graph.scene import Scene, scene_of
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Analysis, Node
from opscope_engine.graph.structure import parts_of, tensors_read


class _Index:
    """By name, the position in run order of each node, and of the node at which each tensor is drawn."""

    def __init__(self, nodes: Sequence[Node], folds: bool) -> None:
        self._nodes = nodes
        self.nodes = {node.name: position for position, node in enumerate(nodes)}
        self.scopes: list[Scopes] = scopes_of([node.name for node in nodes]) if folds else [()] * len(nodes)

    @cached_property
    def tensors(self) -> dict[str, int]:
        tensors: dict[str, int] = {}
        for position, node in enumerate(self._nodes):
            for name in (*tensors_read(node), *node.outputs):
                tensors.setdefault(name, position)
        return tensors


class Viewpoint:
    """Its scene is made on demand, and stays the same object until something in it changes.

    A canvas gives its own `arrangement`, and folds nothing.
    """

    def __init__(self, root: Analysis, arrangement: Arrangement | None = None) -> None:
        self._folds = arrangement is None
        self._arrangement = arrangement
        self.path: GraphPath = ()
        self._root = root
        self._folded: dict[GraphPath, frozenset[str]] = defaultdict(frozenset)
        self._indexes: dict[GraphPath, _Index] = {}
        self._drawn: tuple[Analysis, frozenset[str], Scene] | None = None

    @property
    def root(self) -> Analysis:
        return self._root

    @root.setter
    def root(self, root: Analysis) -> None:
        if root is not self._root:
            self._root = root
            self._indexes.clear()
            while not self._exists(self.path):
                self.path = self.path[:-1]

    @property
    def graph(self) -> Analysis:
        return self._root.inside(self.path)

    @property
    def scene(self) -> Scene:
        graph, folded = self.graph, self._folded[self.path]
        if self._drawn is None or self._drawn[:2] != (graph, folded):
            if parts_of(self._root.net).positions:
                self._arrangement = self._arrangement or Arrangement()
            if self._arrangement and not self.path and not folded:
                scene = arranged_scene(graph, self._arrangement)
            else:
                scene = scene_of(graph, diagram_of(graph, self._index.scopes, folded))
            self._drawn = graph, folded, scene
        return self._drawn[2]

    def hold_still(self) -> None:
        """Call this before an edit's `root`: from now on, boxes stay where the layout has put them."""
        if self._arrangement is None:
            self._arrangement = Arrangement()
            arranged_scene(self._root, self._arrangement)

    @property
    def levels(self) -> int:
        """How deep this graph's scopes nest."""
        return max(map(len, self._index.scopes), default=0)

    @property
    def depth(self) -> int | None:
        """The depth to which all scopes are folded: `levels` if none is, and `None` if they differ."""
        folded = self._folded[self.path]
        return next((depth for depth in range(self.levels + 1) if self._scopes_from(depth) == folded), None)

    def open(self, path: GraphPath) -> None:
        if not self._exists(path):
            raise InvalidError(f"the net has no subgraph at {path!r}")
        self.path = path

    def fold(self, scope: str, folded: bool) -> None:
        now = self._folded[self.path]
        self._folded[self.path] = now | {scope} if folded else now - {scope}

    def fold_to(self, depth: int) -> None:
        """Leave `depth` levels of scopes open. Those inside a fold are folded too, so it opens a level at a time."""
        self._folded[self.path] = self._scopes_from(depth)

    def reveal(self, target: Selection) -> None:
        """Go to the target's graph, and unfold what hides it."""
        if not self._exists(target.path):
            return
        self.path = target.path
        if not self._folded[self.path]:
            return
        index = self._index
        position = (index.nodes if target.kind == "node" else index.tensors).get(target.name)
        hidden = target.kind == "node" or not self._is_on_an_edge(target.name)
        if position is not None and hidden:
            self._folded[self.path] -= set(index.scopes[position])

    def box_of(self, target: Selection) -> int | None:
        """The box that is the target or holds it, be it a fold or a node with subgraphs."""
        diagram = self.scene.diagram
        if target.path == self.path:
            return (diagram.box_of_node if target.kind == "node" else diagram.box_of_tensor).get(target.name)
        if target.path[: len(self.path)] == self.path:
            return diagram.box_of_node.get(target.path[len(self.path)][0])
        return None

    def boxes_of(self, targets: Iterable[Selection]) -> list[int]:
        return sorted({box for box in map(self.box_of, targets) if box is not None})

    def readers_of_weight(self, name: str) -> list[int]:
        """A weight has no box and no edge, so the boxes that read it stand for it."""
        graph = self.graph
        if name not in graph.net.constants:
            return []
        readers = (node for node in graph.net.nodes if name in tensors_read(node))
        return self.boxes_of(Selection("node", node.name, self.path) for node in readers)

    def position_of(self, node: Selection) -> int | None:
        """The place in this graph's run order of a node, or of the node that it is inside."""
        if node.path[: len(self.path)] != self.path:
            return None
        return self._index.nodes.get(node.name if node.path == self.path else node.path[len(self.path)][0])

    def details(self, target: Selection | None) -> Details:
        """Of the target, or of this graph as a whole if the target is elsewhere."""
        graph, index = self.graph, self._index
        if target is not None and target.path == self.path:
            if target.kind == "tensor":
                return tensor_details(graph, target.name)
            if (position := index.nodes.get(target.name)) is not None:
                return node_details(graph, graph.net.nodes[position], index.scopes[position])
        return graph_details(graph)

    def fold_holding(self, position: int) -> tuple[int, Details] | None:
        """The box and the details of the fold that hides the node at `position`, if one does."""
        diagram = self.scene.diagram
        number = diagram.box_of_node[self.graph.net.nodes[position].name]
        box, scopes = diagram.boxes[number], self._index.scopes[position]
        if box.kind != "fold":
            return None
        return number, fold_details(self.graph, box, scopes[: scopes.index(box.name)])

    def member_of(self, scope: str, preferred: Selection | None) -> int | None:
        """The position of a node in a scope: `preferred` if it is one of them, else the first."""
        members = [position for position, around in enumerate(self._index.scopes) if scope in around]
        position = None if preferred is None else self.position_of(preferred)
        return position if position in members else next(iter(members), None)

    @property
    def _index(self) -> _Index:
        if self.path not in self._indexes:
            self._indexes[self.path] = _Index(self.graph.net.nodes, self._folds)
        return self._indexes[self.path]

    def _scopes_from(self, depth: int) -> frozenset[str]:
        return frozenset(scope for around in self._index.scopes for scope in around[depth:])

    def _is_on_an_edge(self, tensor: str) -> bool:
        return any(tensor in carried for carried in self.scene.diagram.links.values())

    def _exists(self, path: GraphPath) -> bool:
        try:
            self._root.inside(path)
        except KeyError:
            return False
        return True
