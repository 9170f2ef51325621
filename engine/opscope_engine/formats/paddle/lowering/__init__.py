"""ONNX nodes as their Paddle-Lite counterparts, where they have one. Only ops with a kernel for x86 are used."""

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.making import Lowering, blaming
from opscope_engine.formats.paddle.lowering import elementwise, layers, movement  # noqa: F401 - they enter their rules
from opscope_engine.formats.paddle.lowering.draft import RULES, Draft
from opscope_engine.graph import Net, Node
from opscope_engine.ops.paddle.table import DOMAIN, OPSET

_COMPUTED_DTYPES = tuple(map(np.dtype, ("float32", "int32", "int64", "bool")))


def lowered(net: Net) -> Net:
    """The net with Paddle-Lite's ops only. Its inputs and outputs keep their names, shapes and layout."""
    if all(node.domain == DOMAIN for node in net.nodes):
        return net
    lowering = Lowering(net, "Paddle-Lite", opsets={DOMAIN: OPSET}, functions={})
    parts, made = lowering.parts, {}
    parts.declared |= {name: info for name, info in net.outputs.items() if name not in parts.inputs}
    for node in net.nodes:
        if node.domain != DOMAIN:
            with blaming(node):
                made[node] = _ops_for(node, lowering)
    parts.nodes = [op for node in net.nodes for op in made.get(node, [node])]
    return lowering.checked(made)


def _ops_for(node: Node, lowering: Lowering) -> list[Node]:
    lowering.check(node)
    # A .nb file takes inputs of any size, so what is computed from their shapes is no constant.
    if node.op == "Constant" and lowering.fold(node):
        return []
    rule = lowering.rule_for(node, RULES)
    draft = Draft(node, lowering)
    for value in (*draft.call.inputs, *draft.results):
        if value and value.dtype is not None and value.dtype not in _COMPUTED_DTYPES:
            raise FormatError(f"Paddle-Lite has no counterpart for {value.dtype.name} tensors")
    rule(draft)
    return draft.made
