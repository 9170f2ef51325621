"""A subgraph and the net around it. ONNX gives them one set of opsets, and lets no inner node reuse an outer name."""

from collections.abc import Collection

from onnx import defs

from opscope_engine.errors import InvalidError
from opscope_engine.graph.inference import Analysis
from opscope_engine.graph.structure import (
    Graph,
    Node,
    copied,
    names_in_use,
    renamed,
    subgraphs,
    unused_name,
    with_subgraphs,
)


def inner_names(analysis: Analysis) -> set[str]:
    """The tensors that a graph's subgraphs define."""
    return {name for path, graph in analysis.everywhere() if path for name in graph.values}


def kept_apart(body: Graph, outer: Collection[str]) -> Graph:
    """The subgraph with new names for those results of its nodes, at any depth, that are among `outer`."""
    taken, names = {*outer, *names_in_use(body)}, {}
    for name in (name for node in body.nodes for name in node.outputs if name in outer):
        names[name] = unused_name(name, taken)
        taken.add(names[name])
    body = renamed(body, names)
    return copied(body, nodes=[with_bodies_apart(node, outer) for node in body.nodes])


def with_bodies_apart(node: Node, outer: Collection[str]) -> Node:
    return with_subgraphs(node, lambda body: kept_apart(body, outer))


def check_opset(body: Graph, opset: int) -> None:
    """Refuse a subgraph whose ops would mean something else under the outer net's version of ONNX's ops."""
    own = body.opsets.get("", opset)
    for node in body.nodes if own != opset else ():
        if not node.domain and _revision(node.op, own) != _revision(node.op, opset):
            raise InvalidError(
                f"subgraph {body.name!r} has opset {own} and the net has {opset}, and {node.op} differs between them. "
                "Build the subgraph with opscope.Net(outer=net)."
            )
        for inner in subgraphs(node).values():
            check_opset(inner, opset)


def _revision(op: str, opset: int) -> int | None:
    return defs.get_schema(op, opset).since_version if defs.has(op, opset) else None
