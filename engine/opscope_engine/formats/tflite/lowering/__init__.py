"""ONNX's ops as TFLite's, so that a net from the canvas can be saved. Its ends keep their names and layout."""

from opscope_engine.errors import FormatError, placed
from opscope_engine.formats.tflite.lowering import elementwise, movement, products, windows  # noqa: F401
from opscope_engine.formats.tflite.lowering.site import RULES, Lowering, Site
from opscope_engine.graph import Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import copied, from_parts, names_in_use, parts_of
from opscope_engine.ops.tflite.options import DOMAIN


def lowered(net: Net) -> Net:
    """A net of TFLite's ops alone. Of those that stand for a node, the last that does its work has its name."""
    if all(node.domain == DOMAIN for node in net.nodes):
        return net
    parts = parts_of(copied(net, nodes=[], overridable=[], functions={}, opsets={DOMAIN: 1}))
    read = {name for node in net.nodes for name in node.inputs if name}
    taken = names_in_use(net) | {node.name for node in net.nodes}
    lowering = Lowering(current_analysis(net), parts, taken, {*read, *parts.outputs})
    origins: dict[Node, Node] = {}
    for node in net.nodes:
        try:
            made = [node] if node.domain == DOMAIN else _ops_for(node, lowering)
        except FormatError as error:
            raise placed(error, node.name, node.op) from None
        origins |= dict.fromkeys(made, node)

    # Drop the transposes back from channels-last that nothing came to need, and the weights that were rearranged.
    needed = set(parts.outputs)
    for node in reversed(origins):
        if node.name == origins[node].name or not needed.isdisjoint(node.outputs):
            parts.nodes.append(node)
            needed.update(node.inputs)
    parts.nodes.reverse()
    idle = net.constants.keys() - read
    parts.constants = {name: array for name, array in parts.constants.items() if name in needed or name in idle}
    result = from_parts(Net, parts)
    _check(result, net, origins)
    return result


def _ops_for(node: Node, lowering: Lowering) -> list[Node]:
    analysis = lowering.analysis
    if node.domain not in ("", "ai.onnx") or analysis.scope.is_call(node):
        raise FormatError(f"it is an op of the domain {node.domain!r}, which TFLite cannot hold")
    if node.name in analysis.problems:
        raise FormatError(f"it has no counterpart in TFLite, since it cannot work: {analysis.problems[node.name]}")
    known = {name: analysis.values[name].data for name in node.outputs if name}
    fixed = {name: data for name, data in known.items() if data is not None and data.dtype != object}
    if len(fixed) == len(known):
        lowering.parts.constants |= fixed
        return []
    if node.op not in RULES:
        raise FormatError("TFLite has no counterpart of this op")
    return Site(node, lowering).apply(RULES[node.op])


def _check(result: Net, net: Net, origins: dict[Node, Node]) -> None:
    """Ops that do not give their node's shapes and dtypes are never written."""
    problems = result.problems
    for made in result.nodes:
        node, cause = origins[made], problems.get(made.name)
        for name in filter(net.tensors.__contains__, made.outputs):
            if not compatible(result.tensors[name], net.tensors[name]):
                cause = f"they give {result.tensors[name]}, not {net.tensors[name]}"
        if cause and made is not node:
            raise placed(FormatError(f"TFLite's ops cannot stand in for it: {cause}"), node.name, node.op)
