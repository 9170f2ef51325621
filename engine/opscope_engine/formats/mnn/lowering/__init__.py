"""ONNX's ops as MNN's. Tensors keep their names and shapes; between image ops they stay in NC4HW4."""

from collections.abc import Mapping
from dataclasses import replace

from opscope_engine.formats.lowering.making import blaming
from opscope_engine.formats.mnn.blobs import type_name
from opscope_engine.formats.mnn.layouts import PLAIN
from opscope_engine.formats.mnn.lowering import arithmetic, images, movement  # noqa: F401
from opscope_engine.formats.mnn.lowering.emitter import RULES, Emitter, Target
from opscope_engine.formats.mnn.passthrough import DOMAIN, USUAL_OPSETS
from opscope_engine.graph import Analysis, Net, Node
from opscope_engine.graph.structure import reading

_DTYPES = ("float32", "int32", "int64", "uint8", "int8", "bool")
"""Within the net, int64 and bool can be int32."""


def lowered(net: Net, layouts: Mapping[str, str]) -> tuple[Net, dict[str, str]]:
    """The net in MNN's ops, and its tensors' layouts. Where a tensor leaves the ONNX ops, it has the one given."""
    target = Target(net, layouts)
    parts = target.parts
    parts.opsets = USUAL_OPSETS | parts.opsets
    leaving = {*parts.outputs, *(name for node in net.nodes if node.domain == DOMAIN for name in node.inputs)}
    for node in net.nodes:
        if node.domain == DOMAIN:
            parts.nodes.append(node)
            continue
        if node.op == "Dropout" and not any(map(target.is_used, node.outputs[1:])):
            node = replace(node, outputs=node.outputs[:1])
        with blaming(node):
            target.check(node)
            _check_dtypes(node, target.analysis, leaving)
            if leaving.isdisjoint(node.outputs) and target.fold(node):
                target.layouts |= dict.fromkeys(node.outputs, PLAIN)
            else:
                _lower(node, target, {name: layouts[name] for name in node.outputs if name in leaving})
    return target.finished(), target.layouts


def _check_dtypes(node: Node, analysis: Analysis, leaving: set[str]) -> None:
    for name in filter(None, (*node.inputs, *node.outputs)):
        dtype = analysis.values[name].dtype
        if dtype is None or dtype.name not in _DTYPES or (name in leaving and name in node.outputs):
            type_name(dtype, f"tensor {name!r}")


def _lower(node: Node, target: Target, wanted_layouts: Mapping[str, str]) -> None:
    """The last op that is no conversion gets the node's name, and the results those of its outputs."""
    rule, nodes = target.rule_for(node, RULES), target.parts.nodes
    emitter, start = Emitter(node, target), len(nodes)
    found = rule(emitter)
    results, main = (found,) if isinstance(found, str) else found, len(nodes) - 1
    emitter.require(not any(node.outputs[len(results) :]), f"its output {len(results)}")
    names = {}
    for position, (result, name) in enumerate(zip(results, node.outputs, strict=False)):
        if name in wanted_layouts:
            result = emitter.in_layout(result, wanted_layouts[name], len(emitter.output_shape(position) or ()))
        if name:
            names[result], target.layouts[name] = name, target.layouts[result]
    for position in range(start, len(nodes)):
        made = reading(nodes[position], names)
        outputs = tuple(names.get(name, name) for name in made.outputs)
        nodes[position] = replace(made, name=node.name if position == main else made.name, outputs=outputs)
