"""ONNX's ops as MNN's. Tensors keep their names and shapes; between image ops they stay in NC4HW4."""

from collections.abc import Mapping
from dataclasses import replace

from opscope_engine.errors import FormatError, OpscopeError, placed
from opscope_engine.formats.mnn.blobs import type_name
from opscope_engine.formats.mnn.husk import DOMAIN
from opscope_engine.formats.mnn.layouts import PLAIN
from opscope_engine.formats.mnn.lowering import arithmetic, images, movement  # noqa: F401
from opscope_engine.formats.mnn.lowering.emitter import RULES, Emitter, Target
from opscope_engine.formats.mnn.notes import USUAL_OPSETS
from opscope_engine.graph import Analysis, Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.structure import copied, names_in_use, parts_of, reading
from opscope_engine.tensors import frozen_copy

_DTYPES = ("float32", "int32", "int64", "uint8", "int8", "bool")
"""Within the net, int64 and bool can be int32."""


def lowered(net: Net, layouts: Mapping[str, str]) -> tuple[Net, dict[str, str]]:
    """The net in MNN's ops, and its tensors' layouts. Where a tensor leaves the ONNX ops, it has the one given."""
    analysis, result = current_analysis(net), copied(net, nodes=[])
    parts = parts_of(result)
    parts.opsets = USUAL_OPSETS | parts.opsets
    target = Target(parts, dict(layouts), analysis.values, names_in_use(net) | {node.name for node in net.nodes}, {})
    leaving = {*parts.outputs, *(name for node in net.nodes if node.domain == DOMAIN for name in node.inputs)}
    was_read = {name for node in net.nodes for name in node.inputs}
    for node in net.nodes:
        if node.domain == DOMAIN:
            parts.nodes.append(node)
            continue
        if node.op == "Dropout" and was_read.isdisjoint(node.outputs[1:]) and leaving.isdisjoint(node.outputs[1:]):
            node = replace(node, outputs=node.outputs[:1])
        try:
            _check(node, analysis, leaving)
            if not _fold(node, target, leaving):
                emitter = Emitter(target, node, analysis.calls[node.name])
                _lower(emitter, target, {name: layouts[name] for name in node.outputs if name in leaving})
        except OpscopeError as error:
            raise (error if error.node else placed(FormatError(str(error)), node.name, node.op)) from None
    is_read = {name for node in parts.nodes for name in node.inputs}
    for name in was_read - is_read - set(parts.outputs):
        parts.constants.pop(name, None)
    return copied(result), target.layouts


def _check(node: Node, analysis: Analysis, leaving: set[str]) -> None:
    if node.domain not in ("", "ai.onnx") or node.op not in RULES:
        raise FormatError("MNN has no counterpart for this op" + (f" of {node.domain!r}" if node.domain else ""))
    if node.name in analysis.problems:
        raise placed(FormatError(f"it cannot work: {analysis.problems[node.name]}"), node.name, node.op)
    for name in filter(None, (*node.inputs, *node.outputs)):
        dtype = analysis.values[name].dtype
        if dtype is None or dtype.name not in _DTYPES or (name in leaving and name in node.outputs):
            type_name(dtype, f"tensor {name!r}")


def _fold(node: Node, target: Target, leaving: set[str]) -> bool:
    """Sizes that are computed from fixed shapes become constants, which is what most of MNN's ops need."""
    values = {name: target.values[name] for name in node.outputs if name}
    for name, value in values.items():
        if name in leaving or value.data is None or value.data.dtype == object:
            return False
    for name, value in values.items():
        assert value.data is not None
        target.parts.constants[name], target.layouts[name] = frozen_copy(value.data), PLAIN
    return True


def _lower(emitter: Emitter, target: Target, wanted_layouts: Mapping[str, str]) -> None:
    """The last op that is no conversion gets the node's name, and the results those of its outputs."""
    node, nodes = emitter.node, target.parts.nodes
    start = len(nodes)
    found = RULES[node.op](emitter)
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
