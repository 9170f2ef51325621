"""Where a file keeps its weights: within their layers, as older releases need them, or in Constant layers."""

from collections.abc import Mapping
from dataclasses import dataclass

from opscope_engine.errors import FormatError, placed
from opscope_engine.formats.armnn.layers import PARAMS, tensor_fields
from opscope_engine.formats.armnn.passthrough import NodePassthrough, unpacked
from opscope_engine.graph import Node
from opscope_engine.graph.structure import Parts
from opscope_engine.ops.armnn.descriptors import layer_tables

_EITHER_WAY = ("Convolution2d", "DepthwiseConvolution2d", "FullyConnected")
_NEWEST = {"bindingIdsScheme": 1, "weightsLayoutScheme": 1, "constantTensorsAsInputs": 1}


@dataclass(frozen=True)
class Storage:
    versions: Mapping[str, int]
    inline: Mapping[str, Mapping[str, str]]
    """By node, the constant that lies in each field. These are the node's last inputs."""
    constant_layers: list[str]


def connected(node: Node) -> list[str]:
    """The inputs, without optional ones at the end that are left out."""
    names = list(node.inputs)
    while names and not names[-1]:
        names.pop()
    return names


def plan_storage(parts: Parts, versions: Mapping[str, int]) -> Storage:
    """A net keeps the feature versions of its file while it can. Another gets those that the most releases read."""
    is_new = not versions
    versions = {**_NEWEST, "constantTensorsAsInputs": 0, **versions}
    either = [node for node in parts.nodes if node.op in _EITHER_WAY]
    held = [node for node in either if not versions["constantTensorsAsInputs"] or _passthrough(node).inline]
    if any(name not in parts.constants for node in held for name in connected(node)[1:]):
        versions, held = _NEWEST, []
    in_slots = {*either} - {*held}
    inline = {node.name: {} if node in in_slots else _inline(node, parts) for node in parts.nodes}

    within = {name for fields in inline.values() for name in fields.values()}
    wired = {name for node in parts.nodes for name in slot_inputs(node, inline[node.name])} | {*parts.outputs}
    constant_layers = [name for name in parts.constants if name in wired or name not in within]
    if is_new and not constant_layers and any(node.op == "DepthwiseConvolution2d" for node in held):
        # Older releases know only this layout. Newer ones read it too, but then reorder every Constant layer.
        versions = {**versions, "weightsLayoutScheme": 0}
    return Storage(versions, inline, constant_layers)


def slot_inputs(node: Node, inline: Mapping[str, str]) -> list[str]:
    names = connected(node)
    return names[: len(names) - len(inline)]


def _passthrough(node: Node) -> NodePassthrough:
    return unpacked(NodePassthrough, node._extras)


def _inline(node: Node, parts: Parts) -> dict[str, str]:
    table, names = layer_tables().get(node.op), connected(node)
    if table is None:
        return {}
    if PARAMS in table.fields:
        fields = _passthrough(node).inline
        first = max(0, len(names) - len(fields))
    else:
        fields = tensor_fields(table)
        first = 2 if node.op == "DetectionPostProcess" else 1
    inline = dict(zip(fields, names[first:], strict=False))
    if fields and len(inline) < len(names[first:]):
        raise placed(FormatError(f"it has {len(names)} inputs, which is more than the layer holds"), node.name, node.op)
    for field, name in inline.items():
        if name not in parts.constants:
            raise placed(
                FormatError(f"Arm NN holds its {field} in the layer, so {name!r} must be a constant"),
                node.name,
                node.op,
            )
    return inline
