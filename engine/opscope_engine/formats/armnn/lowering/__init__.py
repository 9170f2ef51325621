"""ONNX ops as Arm NN layers, so that a net from the canvas can be saved."""

from collections.abc import Sequence

from opscope_engine.formats.armnn.lowering import arithmetic, movement, products, windows  # noqa: F401
from opscope_engine.formats.armnn.lowering.site import RULES, Site
from opscope_engine.formats.lowering.making import Lowering, blaming
from opscope_engine.graph import Net, Node
from opscope_engine.ops.armnn.table import DOMAIN


def lowered(net: Net, foreign: Sequence[Node]) -> Net:
    """The net with layers in the place of the `foreign` nodes. The last layer for each has its name and outputs."""
    lowering = Lowering(net, "Arm NN", overridable=[], functions={})
    parts, made = lowering.parts, {}
    for node in foreign:
        with blaming(node):
            made[node] = _layers_for(node, lowering)
    parts.nodes = [layer for node in net.nodes for layer in made.get(node, [node])]
    parts.opsets = {"": parts.opsets[""], DOMAIN: 1} if any(not node.domain for node in parts.nodes) else {DOMAIN: 1}
    return lowering.checked(made)


def _layers_for(node: Node, lowering: Lowering) -> list[Node]:
    lowering.check(node)
    if lowering.fold(node):
        return []
    rule = lowering.rule_for(node, RULES)
    site = Site(node, lowering)
    return site.finish(rule(site))
