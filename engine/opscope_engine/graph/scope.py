"""What a node's op name refers to, at its place in a net."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from opscope_engine import ops
from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.graph.functions import instantiate
from opscope_engine.graph.structure import (
    Function,
    FunctionKey,
    Graph,
    Node,
    function_key,
    parts_of,
    stated_info,
    subgraphs,
)
from opscope_engine.ops.call import Body, Call, Value
from opscope_engine.ops.runners import RUNNERS
from opscope_engine.tensors import Quantization, TensorInfo

MAX_NESTING = 32
"""Subgraphs and function calls within each other. Real models need a handful."""

FUNCTION_BODY = "body"
FUNCTION_FAMILY = "Control"
UNKNOWN_FAMILY = "Unknown"


@dataclass(frozen=True)
class Scope:
    opsets: Mapping[str, int]
    functions: Mapping[FunctionKey, Function]
    callers: tuple[FunctionKey, ...] = ()
    depth: int = 0

    @classmethod
    def of(cls, graph: Graph) -> "Scope":
        return cls(parts_of(graph).opsets, parts_of(graph).functions)

    def is_call(self, node: Node) -> bool:
        return function_key(node) in self.functions

    def bodies(self, node: Node) -> tuple[dict[str, Graph], "Scope"]:
        """A node's subgraphs, or the body of the function that it calls, and the scope inside them."""
        key = function_key(node)
        function = self.functions.get(key)
        if function is None and not subgraphs(node):
            return {}, self
        if self.depth == MAX_NESTING:
            raise UnsupportedError(f"subgraphs and functions are nested more than {MAX_NESTING} deep")
        if function is None:
            return subgraphs(node), replace(self, depth=self.depth + 1)
        if key in self.callers:
            raise InvalidError("its function calls itself")
        inner = Scope({**self.opsets, **function.body.opsets}, self.functions, (*self.callers, key), self.depth + 1)
        return {FUNCTION_BODY: instantiate(function, node)}, inner

    def declaration(self, node: Node) -> ops.Declaration:
        if node.domain not in self.opsets:
            raise UnsupportedError(f"the net imports no version of the op domain {node.domain!r}")
        return ops.declaration(node.domain, node.op, self.opsets[node.domain])

    def call(self, graph: Graph, node: Node, inputs: Sequence[Value | None], as_body: Callable[[str], Body]) -> Call:
        """The node with checked attributes. `as_body` gives the stand-in for a subgraph attribute, by its name."""
        declaration = self.declaration(node)
        attrs = declaration.complete({**node.attrs, **{name: as_body(name) for name in subgraphs(node)}})
        wanted = tuple(map(bool, node.outputs))
        stated = stated_around(graph, node) if declaration.expand or (node.domain, node.op) in RUNNERS else ((), ())
        return Call(node.op, node.domain, self.opsets[node.domain], attrs, tuple(inputs), node.inputs, wanted, *stated)


def stated_around(graph: Graph, node: Node) -> tuple[tuple[Quantization | None, ...], tuple[TensorInfo, ...]]:
    """A call's `quantizations` and `stated`: other formats keep on tensors what ONNX gives as inputs and attributes."""
    return (
        tuple(stated_info(graph, name).quantization for name in node.inputs),
        tuple(stated_info(graph, name) for name in node.outputs),
    )


def missing_tensor(name: str) -> InvalidError:
    return InvalidError(f"it reads {name!r}, which is no input, no constant and no output of an earlier node")
