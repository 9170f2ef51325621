"""ONNX ops as Arm NN layers, so that a net from the canvas can be saved."""

from collections.abc import Sequence

from opscope_engine.errors import FormatError, placed
from opscope_engine.formats.armnn.lowering import arithmetic, movement, products, windows  # noqa: F401
from opscope_engine.formats.armnn.lowering.site import RULES, Site
from opscope_engine.graph import Analysis, Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.structure import Parts, copied, from_parts, names_in_use, parts_of
from opscope_engine.ops.armnn.table import DOMAIN
from opscope_engine.tensors import frozen_copy


def lowered(net: Net, foreign: Sequence[Node]) -> Net:
    """The net with layers in the place of the `foreign` nodes. The last layer for each has its name and outputs."""
    analysis, parts = current_analysis(net), parts_of(copied(net, nodes=[], overridable=[], functions={}))
    taken, made, to_lower = names_in_use(net) | {node.name for node in net.nodes}, {}, set(foreign)
    for node in net.nodes:
        if node not in to_lower:
            parts.nodes.append(node)
            continue
        try:
            made[node] = _layers_for(node, analysis, parts, taken)
        except FormatError as error:
            raise placed(error, node.name, node.op) from None
        parts.nodes += made[node]
    parts.opsets = {"": parts.opsets[""], DOMAIN: 1} if any(not node.domain for node in parts.nodes) else {DOMAIN: 1}
    spent = {name for node in foreign for name in (*node.inputs, *node.outputs)}
    spent -= {*parts.outputs, *(name for node in parts.nodes for name in node.inputs)}
    parts.constants = {name: array for name, array in parts.constants.items() if name not in spent}
    result = from_parts(Net, parts)
    _check(result, net, made)
    return result


def _layers_for(node: Node, analysis: Analysis, parts: Parts, taken: set[str]) -> list[Node]:
    if node.domain not in ("", "ai.onnx"):
        raise FormatError(f"it is an op of the domain {node.domain!r}, which Arm NN cannot hold")
    if node.name in analysis.problems:
        raise FormatError(f"it cannot work, so it has no counterpart in Arm NN: {analysis.problems[node.name]}")
    known = {name: analysis.values[name].data for name in node.outputs if name}
    fixed = {name: frozen_copy(data) for name, data in known.items() if data is not None and data.dtype.kind != "O"}
    if fixed and len(fixed) == len(known):
        parts.constants |= fixed
        return []
    if node.op not in RULES or node.name not in analysis.calls:
        raise FormatError("Arm NN has no counterpart of this op")
    site = Site(node, analysis, parts, taken)
    return site.finish(RULES[node.op](site))


def _check(result: Net, net: Net, made: dict[Node, list[Node]]) -> None:
    """Layers that do not give their node's shapes and dtypes are never written."""
    problems = result.problems
    for node, layers in made.items():
        causes = [problems[layer.name] for layer in layers if layer.name in problems]
        for name in filter(result.tensors.__contains__, node.outputs):
            if str(result.tensors[name]) != str(net.tensors[name]):
                causes.append(f"they give {result.tensors[name]}, not {net.tensors[name]}")
        if causes:
            raise placed(FormatError(f"Arm NN's layers cannot stand in for it: {causes[0]}"), node.name, node.op)
