"""What a net is made of. Nothing here checks anything: a net may hold nodes that cannot work."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias, TypeVar

from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array, TensorInfo

Extras: TypeAlias = Mapping[str, bytes]
"""By format, what a file held that means nothing to a run. That format's writer puts it back."""

FunctionKey: TypeAlias = tuple[str, str, str]
"""Domain, name and overload."""

Place: TypeAlias = tuple[str, str]
"""Something on the canvas: its kind ("node", "input", "output" or "constant") and its name."""

_UNSTATED = TensorInfo()


class Attributes(dict[str, Any]):
    """Copies of a net, its sessions and its undo steps share their nodes, so a node must not change in place."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidError("a node's attrs are read-only; change them with net.set_attrs(node, name=value)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Attributes, (dict(self),)


@dataclass(frozen=True, eq=False)
class Node:
    """One op. An empty name in `inputs` or `outputs` is a slot that is left out."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    domain: str = ""
    _overload: str = field(default="", repr=False)
    _extras: Extras = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "attrs", Attributes(self.attrs))

    # Every edit asks these of every node several times.
    @cached_property
    def _subgraphs(self) -> Mapping[str, "Graph"]:
        return {name: value for name, value in self.attrs.items() if isinstance(value, Graph)}

    @cached_property
    def _captures(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for body in self._subgraphs.values() for name in free_names(body)))

    @cached_property
    def _tensors_read(self) -> tuple[str, ...]:
        return tuple(filter(None, dict.fromkeys((*self.inputs, *self._captures))))


@dataclass(frozen=True)
class AttributeReference:
    """In a function's body: the value that the calling node gives its attribute `name`."""

    name: str


@dataclass(frozen=True)
class OpaqueAttribute:
    """An attribute of a kind that only its own format understands. The node's extras hold it."""

    kind: str


@dataclass(frozen=True, eq=False)
class Function:
    """An op that the file itself defines. `attributes` maps each name to its default, or to `None`."""

    body: "Graph"
    attributes: Mapping[str, Any]


@dataclass(eq=False)
class Parts:
    """The contents of a net, as readers assemble them and writers take them apart."""

    name: str = "net"
    inputs: dict[str, TensorInfo] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    """A subgraph may give the same tensor twice."""
    constants: dict[str, Array] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    opsets: dict[str, int] = field(default_factory=dict)
    functions: dict[FunctionKey, Function] = field(default_factory=dict)
    declared: dict[str, TensorInfo] = field(default_factory=dict)
    """What the file or the user says of tensors other than inputs. Shapes here may be stale; inferred ones win."""
    overridable: list[str] = field(default_factory=list)
    """Constants that a feed may stand in for."""
    positions: dict[Place, tuple[float, float]] = field(default_factory=dict)
    """Where the user has put things on the canvas. Anything else is laid out."""
    metadata: dict[str, str] = field(default_factory=dict)
    extras: dict[str, bytes] = field(default_factory=dict)
    nested: bool = False
    """Whether this is a subgraph, which may read tensors of the nets around it."""


class Graph:
    """The structure of a `Net`, which is all that inference and the runtime need of it."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    @property
    def name(self) -> str:
        return self._parts.name

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        """The tensors that a run must be fed."""
        return dict(self._parts.inputs)

    @property
    def constants(self) -> Mapping[str, Array]:
        """Weights and other fixed tensors, as read-only arrays."""
        return MappingProxyType(self._parts.constants)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """In run order."""
        return tuple(self._parts.nodes)

    @property
    def opsets(self) -> Mapping[str, int]:
        """The version of each op domain. ONNX's own domain is the empty string."""
        return MappingProxyType(self._parts.opsets)

    @property
    def metadata(self) -> dict[str, str]:
        """Free text that is saved with the net."""
        return self._parts.metadata


G = TypeVar("G", bound=Graph)


def parts_of(graph: Graph) -> Parts:
    return graph._parts


def from_parts(kind: type[G], parts: Parts) -> G:
    graph = kind.__new__(kind)
    Graph.__init__(graph, parts)
    return graph


def copied(graph: G, **changes: Any) -> G:
    """A copy that later changes to `graph` do not reach. Arrays and nodes are immutable, so they are shared."""
    parts = parts_of(graph)
    containers = {name: value.copy() for name, value in vars(parts).items() if isinstance(value, dict | list)}
    return from_parts(type(graph), replace(parts, **{**containers, **changes}))


def stated_info(graph: Graph, name: str) -> TensorInfo:
    """What the file or the user says of a tensor, which may be nothing."""
    parts = graph._parts
    return parts.inputs.get(name) or parts.declared.get(name) or _UNSTATED


def function_key(node: Node) -> FunctionKey:
    return node.domain, node.op, node._overload


def subgraphs(node: Node) -> dict[str, Graph]:
    return dict(node._subgraphs)


def with_subgraphs(node: Node, change: Callable[[Graph], Graph]) -> Node:
    changed = {name: change(body) for name, body in subgraphs(node).items()}
    return replace(node, attrs={**node.attrs, **changed}) if changed else node


def defined_names(graph: Graph) -> set[str]:
    parts = parts_of(graph)
    return {*parts.inputs, *parts.constants, *(name for node in parts.nodes for name in node.outputs if name)}


def free_names(graph: Graph) -> tuple[str, ...]:
    """The tensors that a graph reads but does not define."""
    parts, defined = parts_of(graph), defined_names(graph)
    read = [name for node in parts.nodes for name in (*node.inputs, *captures(node))] + parts.outputs
    return tuple(dict.fromkeys(name for name in read if name and name not in defined))


def captures(node: Node) -> tuple[str, ...]:
    """The outer tensors that a node's subgraphs read."""
    return node._captures


def tensors_read(node: Node) -> tuple[str, ...]:
    """A node's inputs and what its subgraphs take from around them, each once."""
    return node._tensors_read


def reading(node: Node, names: Mapping[str, str]) -> Node:
    """The node with other tensors in the place of those that it, or its subgraphs, read."""

    def rename_captured(body: Graph) -> Graph:
        free = {name: names[name] for name in free_names(body) if name in names}
        return renamed(body, free) if free else body

    if not names.keys().isdisjoint(node.inputs):
        node = replace(node, inputs=tuple(names.get(name, name) for name in node.inputs))
    return with_subgraphs(node, rename_captured) if node._captures else node


def renamed(graph: G, names: Mapping[str, str]) -> G:
    """A copy in which tensors have new names, also where subgraphs read them."""

    def new(name: str) -> str:
        return names.get(name, name)

    def rename_node(node: Node) -> Node:
        if any(name in names for name in node.outputs):
            node = replace(node, outputs=tuple(map(new, node.outputs)))
        return reading(node, names)

    parts = parts_of(graph)
    return copied(
        graph,
        inputs={new(name): info for name, info in parts.inputs.items()},
        outputs=list(map(new, parts.outputs)),
        constants={new(name): array for name, array in parts.constants.items()},
        declared={new(name): info for name, info in parts.declared.items()},
        overridable=list(map(new, parts.overridable)),
        positions={(kind, name if kind == "node" else new(name)): at for (kind, name), at in parts.positions.items()},
        nodes=list(map(rename_node, parts.nodes)),
    )


def unused_name(wish: str, taken: Container[str], start: int = 1) -> str:
    """`wish`, or `wish_N` for the first free N from `start` on."""
    name = wish
    while name in taken:
        name, start = f"{wish}_{start}", start + 1
    return name


def names_in_use(graph: Graph) -> set[str]:
    """Every tensor name that a graph mentions, in its subgraphs too. A name outside this set is safe to give."""
    names = {*defined_names(graph), *parts_of(graph).outputs}
    for node in parts_of(graph).nodes:
        names.update(node.inputs)
        for body in node._subgraphs.values():
            names |= names_in_use(body)
    return names
