"""ONNX nodes as their Paddle-Lite counterparts, where they have one. Only ops with a kernel for x86 are used."""

import numpy as np

from opscope_engine.errors import FormatError, placed
from opscope_engine.formats.paddle.lowering import elementwise, layers, movement  # noqa: F401 - they enter their rules
from opscope_engine.formats.paddle.lowering.draft import RULES, Draft
from opscope_engine.graph import Analysis, Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.structure import Parts, copied, from_parts, names_in_use, parts_of
from opscope_engine.ops.paddle.table import DOMAIN, OPSET
from opscope_engine.tensors import Array

_COMPUTED_DTYPES = tuple(map(np.dtype, ("float32", "int32", "int64", "bool")))


def lowered(net: Net) -> Net:
    """The net with Paddle-Lite's ops only. Its inputs and outputs keep their names, shapes and layout."""
    foreign = [node for node in net.nodes if node.domain != DOMAIN]
    if not foreign:
        return net
    analysis, taken = current_analysis(net), names_in_use(net) | {node.name for node in net.nodes}
    parts = parts_of(copied(net, nodes=[], opsets={DOMAIN: OPSET}, functions={}))
    parts.declared |= {name: info for name, info in net.outputs.items() if name not in parts.inputs}
    for node in net.nodes:
        if node.domain == DOMAIN:
            parts.nodes.append(node)
            continue
        try:
            _lower(node, analysis, parts, taken)
        except FormatError as error:
            raise placed(error, node.name, node.op) from None
    still_read = {*parts.outputs, *(name for node in parts.nodes for name in node.inputs)}
    for name in {name for node in foreign for name in node.inputs} - still_read:
        parts.constants.pop(name, None)
    result = from_parts(Net, parts)
    for name, problem in result.problems.items():
        if name not in analysis.problems:
            raise FormatError(f"a node's counterpart in Paddle-Lite would not work: {problem}")
    return result


def _lower(node: Node, analysis: Analysis, parts: Parts, taken: set[str]) -> None:
    if node.domain not in ("", "ai.onnx"):
        raise FormatError(f"a .nb file cannot hold an op of the domain {node.domain!r}")
    if node.name in analysis.problems:
        raise FormatError(f"it cannot work, so it has no counterpart in Paddle-Lite: {analysis.problems[node.name]}")
    if node.op not in RULES and node.op != "Constant":
        raise FormatError("it has no counterpart in a .nb file")
    results = [analysis.values[name] for name in node.outputs if name]
    if node.op == "Constant":
        parts.constants[node.outputs[0]] = _constant(node, results[0].data)
        return
    call = analysis.calls[node.name]
    for value in (*call.inputs, *results):
        if value and value.dtype is not None and value.dtype not in _COMPUTED_DTYPES:
            raise FormatError(f"Paddle-Lite has no counterpart for {value.dtype.name} tensors")
    RULES[node.op](Draft(node, call, results, parts, taken))


def _constant(node: Node, data: Array | None) -> Array:
    array = node.attrs.get("value", data)
    if not isinstance(array, np.ndarray):
        raise FormatError("a .nb file cannot hold its value")
    return array
