"""ONNX's ops as TFLite's, so that a net from the canvas can be saved. Its ends keep their names and layout."""

from opscope_engine.formats.lowering.making import Lowering, blaming
from opscope_engine.formats.tflite.lowering import elementwise, movement, products, windows  # noqa: F401
from opscope_engine.formats.tflite.lowering.site import RULES, Site
from opscope_engine.graph import Net, Node
from opscope_engine.ops.tflite.options import DOMAIN


def lowered(net: Net) -> Net:
    """A net of TFLite's ops alone. Of those that stand for a node, the last that does its work has its name."""
    if all(node.domain == DOMAIN for node in net.nodes):
        return net
    lowering = Lowering(net, "TFLite", overridable=[], functions={}, opsets={DOMAIN: 1})
    twins: dict[str, str] = {}
    made: dict[Node, list[Node]] = {}
    for node in net.nodes:
        if node.domain != DOMAIN:
            with blaming(node):
                made[node] = _ops_for(node, lowering, twins)

    # Drop the transposes back from channels-last that nothing came to need.
    parts, needed = lowering.parts, set(net.outputs)
    for node in reversed(net.nodes):
        for op in reversed(made.get(node, [node])):
            if op.name == node.name or not needed.isdisjoint(op.outputs):
                parts.nodes.append(op)
                needed.update(op.inputs)
    parts.nodes.reverse()
    return lowering.checked(made)


def _ops_for(node: Node, lowering: Lowering, twins: dict[str, str]) -> list[Node]:
    lowering.check(node)
    if lowering.fold(node):
        return []
    rule = lowering.rule_for(node, RULES)
    return Site(node, lowering, twins).apply(rule)
