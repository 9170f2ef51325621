"""Which node or tensor of a net each part of its file describes."""

from collections.abc import Iterable
from dataclasses import dataclass

from opscope_engine.flat import Keys
from opscope_engine.graph import Path
from opscope_engine.graph.scope import FUNCTION_BODY


@dataclass(frozen=True)
class Owner:
    """A "node" or a "tensor". `inside` leads to its subgraph, or is `((function's name, "body"),)`."""

    kind: str
    name: str
    inside: Path = ()


class Owners:
    """A format adds what it finds, outer things first."""

    def __init__(self) -> None:
        self.by_keys: dict[Keys, Owner] = {}
        self._graphs: dict[Keys, Path] = {}
        self._ops: dict[Owner, str] = {}
        self._first_readers: dict[Owner, str] = {}

    def add_function(self, keys: Keys, name: str) -> None:
        self._graphs[keys] = ((name, FUNCTION_BODY),)

    def add_subgraph(self, keys: Keys, attribute: str, caller: Keys | None = None) -> None:
        """`caller` is the node, where the subgraph does not lie within it."""
        if node := self.of(caller or keys):
            self._graphs[keys] = (*node.inside, (node.name, attribute))

    def add_node(self, keys: Keys, name: str, op: str, inputs: Iterable[str]) -> None:
        node = self.add_mention(keys, "node", name)
        self._ops[node] = op
        for tensor in inputs:
            for depth in range(len(node.inside) + 1):
                self._first_readers.setdefault(Owner("tensor", tensor, node.inside[:depth]), op)

    def add_mention(self, keys: Keys, kind: str, name: str) -> Owner:
        inside = next((self._graphs[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self._graphs), ())
        owner = self.by_keys[keys] = Owner(kind, name, inside)
        return owner

    def of(self, keys: Keys) -> Owner | None:
        """The innermost owner of the value at `keys`."""
        for length in range(len(keys), 0, -1):
            if owner := self.by_keys.get(keys[:length]):
                return owner
        return None

    def op(self, owner: Owner) -> str:
        """A node's op, or that of the first node that reads a tensor; empty if there is none."""
        return self._ops.get(owner) or self._first_readers.get(owner, "")
