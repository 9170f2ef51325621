"""From an .armnn file to a net."""

from dataclasses import replace
from typing import Any

from opscope_engine import flat
from opscope_engine.flat import Keys
from opscope_engine.formats.armnn.attributes import read_attributes
from opscope_engine.formats.armnn.header import schema, stored_fields
from opscope_engine.formats.armnn.layers import (
    PARAMS,
    Layer,
    Place,
    binding_layers,
    read_layers,
    required,
    tensor_fields,
)
from opscope_engine.formats.armnn.metadata_table import BINDING_ID, read_metadata
from opscope_engine.formats.armnn.naming import name_tensors
from opscope_engine.formats.armnn.passthrough import NetPassthrough, NodePassthrough, packed
from opscope_engine.formats.armnn.tensors import as_stored, from_old_depthwise, read_array, read_info, usual_type
from opscope_engine.formats.content import Content
from opscope_engine.formats.metadata import restore
from opscope_engine.formats.node_limit import check_listed_nodes
from opscope_engine.graph import Net, Node
from opscope_engine.graph.diff import array_change
from opscope_engine.graph.net import DEFAULT_OPSET
from opscope_engine.graph.order import in_run_order, with_unique_names
from opscope_engine.graph.structure import Parts, from_parts
from opscope_engine.ops.armnn.table import DOMAIN
from opscope_engine.tensors import Array, Quantization, TensorInfo

_VERSIONS = ("bindingIdsScheme", "weightsLayoutScheme", "constantTensorsAsInputs")


def read(content: Content) -> Net:
    check_listed_nodes(content.data, schema(), ["layers"])
    return from_parts(Net, Reading(content.data, flat.view(content.data, schema())).parts)


class Reading:
    """The parts of a net, and which table of the file each node and tensor is from."""

    def __init__(self, data: flat.Buffer, root: flat.Table) -> None:
        self._data, self._metadata, self._types = data, read_metadata(root["opscopeNotes"]), dict[str, str]()
        stated = root["featureVersions"]
        self._versions = {name: 0 if stated is None else stated[name] for name in _VERSIONS}
        layers = read_layers(root)
        inputs, outputs = (
            binding_layers(root, layers, op, self._versions["bindingIdsScheme"] > 0) for op in ("Input", "Output")
        )
        self._names = name_tensors(layers, inputs, outputs, self._metadata.names)
        self.parts = Parts()
        restore(self._metadata, self.parts)
        self.tensors: dict[Keys, str] = {}

        for layer in inputs:
            name, info = self._tensor((layer.index, "0"), layer.outputs[0])
            self.parts.inputs[name] = replace(info, binding_id=self._binding_id(layer))
            self.tensors[layer.table.keys[:2]] = name
        for layer in layers:
            if layer.op == "Constant":
                self._add_constant_layer(layer)
        computing = [layer for layer in layers if layer.op not in ("Input", "Output", "Constant")]
        nodes = [self._node(layer) for layer in computing]
        nodes = with_unique_names([*nodes, *filter(None, map(self._add_output, outputs))])
        self.nodes = {layer.table.keys[:2]: node for layer, node in zip(computing, nodes, strict=False)}
        self.parts.nodes = in_run_order(nodes)
        for node in nodes:
            self.parts.opsets.setdefault(node.domain, 1 if node.domain else DEFAULT_OPSET)
        self.parts.extras = packed(NetPassthrough(self._versions, self._types))

    def _binding_id(self, layer: Layer) -> int | None:
        return None if BINDING_ID in self._metadata.unset.get(layer.index, ()) else layer.binding_id

    def _tensor(self, place: Place, table: flat.Table) -> tuple[str, TensorInfo]:
        name, info = self._names.tensors[place], read_info(table)
        if (type_name := table.enum_name("dataType")) and type_name != usual_type(info):
            self._types[name] = type_name
        self.tensors[table.keys[:-1]] = name
        pairs, exact = info.quantization, self._metadata.scales.get(place, ())
        if pairs and as_stored(exact) == pairs.scale:
            info = replace(info, quantization=Quantization(exact, pairs.zero_point, pairs.axis))
        return name, replace(info, quantization=None) if place in self._metadata.unscaled else info

    def _add_constant_layer(self, layer: Layer) -> None:
        """Its readers go by the slot's TensorInfo, not by the tensor's own."""
        name, info = self._tensor((layer.index, "0"), layer.outputs[0])
        tensor = required(layer.table, "input")
        self._add_constant(name, read_array(tensor, info), info, tensor)
        self.tensors[layer.table.keys[:2]] = name

    def _add_inline(self, layer: Layer, field: str) -> str:
        tensor = layer.inline[field]
        name, info = self._tensor((layer.index, field), required(tensor, "info"))
        array = read_array(tensor, info)
        if (layer.op, field, self._versions["weightsLayoutScheme"]) == ("DepthwiseConvolution2d", "weights", 0):
            if array.ndim != 4:
                raise tensor.refusal("info", "depthwise weights must be [M, I, H, W]")
            array, info = from_old_depthwise(array, info)
        self._add_constant(name, array, info, tensor)
        return name

    def _add_constant(self, name: str, array: Array, info: TensorInfo, tensor: flat.Table) -> None:
        if array_change(self.parts.constants.setdefault(name, array), array):
            raise tensor.refusal("data", f"two different constants are named {name!r}")
        if info.quantization:
            self.parts.declared[name] = TensorInfo(quantization=info.quantization)

    def _node(self, layer: Layer) -> Node:
        outputs = dict(self._tensor((layer.index, str(slot)), table) for slot, table in enumerate(layer.outputs))
        self.parts.declared |= outputs
        inputs = [self._names.tensors[source] for source in layer.sources]
        if layer.inline and PARAMS not in layer.table.type.fields:
            # Only the last of these may be absent: otherwise the rest would move to other inputs.
            for field in tensor_fields(layer.table.type)[: len(layer.inline)]:
                required(layer.table, field)
        inputs += [self._add_inline(layer, field) for field in layer.inline]
        overrides = {
            str(slot["index"]): flat.plain(required(slot, "overriddenTensorInfo"))
            for slot in layer.inputs
            if slot["isOverridden"]
        }
        base = {} if layer.base.enum_name("layerType") == layer.op else {"layerType": layer.base["layerType"]}
        attrs = self._attributes(layer) | ({"isOverridden": tuple(map(int, overrides))} if overrides else {})
        extras = packed(NodePassthrough(list(layer.inline), base, overrides))
        return Node(layer.name, layer.op, tuple(inputs), tuple(outputs), attrs, DOMAIN, _extras=extras)

    def _attributes(self, layer: Layer) -> dict[str, Any]:
        """A field of a newer release becomes an attribute that no op knows, which marks the node."""
        descriptor = layer.table["descriptor"] if "descriptor" in layer.table.type.fields else None
        unset = self._metadata.unset.get(layer.index, ())
        attrs = {name: value for name, value in read_attributes(descriptor).items() if name not in unset}
        for label, table in (("unknownLayerFields", layer.table), ("unknownDescriptorFields", descriptor)):
            if table and (strangers := stored_fields(self._data, table.at) - set(range(len(table.type.fields)))):
                attrs[label] = tuple(sorted(strangers))
        return attrs

    def _add_output(self, layer: Layer) -> Node | None:
        """The Identity that is needed if the source has a name of its own."""
        parts, source, name = self.parts, self._names.tensors[layer.sources[0]], self._names.outputs[layer.index]
        parts.outputs.append(name)
        self.tensors[layer.table.keys[:2]] = name
        if name not in parts.inputs:
            info = parts.inputs.get(source) or parts.declared.get(source, TensorInfo())
            parts.declared[name] = replace(info, binding_id=self._binding_id(layer))
        return None if name == source else Node(name, "Identity", (source,), (name,))
