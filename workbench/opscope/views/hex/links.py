"""Between the bytes of a file and the nodes and tensors of its graph."""

from opscope.state.document import GraphPath, Selection, exists
from opscope.views.graph.palette import OTHER, tint_of
from opscope_engine.formats.byte_map.byte_map import ByteMap, Owner
from opscope_engine.graph import Analysis
from opscope_engine.graph.scope import FUNCTION_BODY


class ByteLinks:
    """A file holds a function's body once, under the function's name; a graph has it inside each caller.

    `root` is `None` where there is no net: the owners are then tensors of a `Scope`, or parts of a damaged file.
    """

    def __init__(self, found: ByteMap, root: Analysis | None) -> None:
        self._found, self._root = found, root
        self._insides: dict[GraphPath, GraphPath] = {(): ()}
        self._families: dict[str, str] = {}
        for path, graph in root.everywhere() if root else ():
            for node in graph.net.nodes:
                self._families[node.op] = graph.families[node.name]
            nodes = {node.name: node for node in graph.net.nodes} if graph.bodies else {}
            for name, body in graph.bodies:
                called = ((nodes[name].op, FUNCTION_BODY),)
                inside = called if graph.scope.is_call(nodes[name]) else (*self._insides[path], (name, body))
                self._insides[(*path, (name, body))] = inside

    def selection_of(self, owner: Owner | None, near: Selection | None = None) -> Selection | None:
        """Of a function's callers, the one that holds `near` is preferred."""
        if owner is None:
            return None
        paths = [path for path, inside in self._insides.items() if inside == owner.inside]
        if not paths:
            return None
        path = near.path if near is not None and near.path in paths else paths[0]
        selection = Selection("node" if owner.kind == "node" else "tensor", owner.name, path)
        # A file may still describe a tensor that its graph has lost.
        return selection if self._root is None or exists(self._root, selection) else None

    def owner_of(self, target: Selection) -> Owner | None:
        """A tensor may belong to an outer graph. One of which the file says nothing is found at its producer."""
        for depth in range(len(target.path), -1, -1):
            path = target.path[:depth]
            if path not in self._insides:
                return None
            owner = Owner(target.kind, target.name, self._insides[path])
            if owner in self._found.sizes.by_node or owner in self._found.sizes.by_tensor:
                return owner
            if target.kind == "node" or self._root is None:
                return None
            for node in self._root.inside(path).net.nodes:
                if target.name in node.outputs:
                    return self.owner_of(Selection("node", node.name, path))
        return None

    def colour_of(self, op: str) -> str:
        """As on the graph."""
        return (tint_of(self._families[op]) if op in self._families else OTHER).colour
