"""From a net to an .armnn file."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opscope_engine import flat
from opscope_engine.errors import FormatError, placed
from opscope_engine.formats.armnn.attributes import completed_attributes, descriptor_values
from opscope_engine.formats.armnn.header import schema
from opscope_engine.formats.armnn.layers import PARAMS, UNKNOWN_PREFIX, Place
from opscope_engine.formats.armnn.lowering import lowered
from opscope_engine.formats.armnn.metadata_table import BINDING_ID, MetadataTable, metadata_fields
from opscope_engine.formats.armnn.naming import usual_name
from opscope_engine.formats.armnn.passthrough import NetPassthrough, NodePassthrough, unpacked
from opscope_engine.formats.armnn.storage import connected, plan_storage, slot_inputs
from opscope_engine.formats.armnn.tensors import as_stored, info_table, tensor_table, to_old_depthwise
from opscope_engine.formats.descriptor import Chunks
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import copied, parts_of
from opscope_engine.ops.armnn.coding import is_quantised
from opscope_engine.ops.armnn.descriptors import descriptor_table, layer_tables
from opscope_engine.ops.armnn.table import DOMAIN
from opscope_engine.tensors import Quantization, TensorInfo


def write(net: Net) -> Chunks:
    aliases = _aliases(net)
    foreign = [node for node in net.nodes if node.domain != DOMAIN and node not in aliases]
    if foreign:
        net = lowered(net, foreign)
    return flat.build(schema(), _Writer(net, aliases, is_exact=not foreign).root()).chunks()


def _aliases(net: Net) -> list[Node]:
    """The Identity nodes that the reader makes for an output whose source has a name of its own."""
    read, outputs = {name for node in net.nodes for name in node.inputs}, net.outputs
    return [
        node
        for node in net.nodes
        if (node.domain, node.op, node.outputs, len(node.inputs)) == ("", "Identity", (node.name,), 1)
        and node.name in outputs.keys() - read
    ]


def _binding_ids(infos: Mapping[str, TensorInfo], fixed: Mapping[str, int]) -> dict[str, int]:
    """An input or output without an id gets the lowest that is free."""
    stated = {name: fixed.get(name, info.binding_id) for name, info in infos.items()}
    given = [number for number in stated.values() if number is not None]
    if len(set(given)) < len(given):
        raise FormatError("an input that is an output too has another output's binding id; give it another")
    free = (number for number in itertools.count() if number not in given)
    return {name: next(free) if number is None else number for name, number in stated.items()}


class _Writer:
    """`is_exact` says that the file is to give this very net back, with the gaps that Arm NN needs filled."""

    def __init__(self, net: Net, aliases: Sequence[Node], is_exact: bool) -> None:
        self._net, self._is_exact = net, is_exact
        self._infos = {**net.tensors, **net.outputs}
        self._parts = parts = parts_of(copied(net, nodes=[node for node in net.nodes if node not in aliases]))
        self._sources = {node.name: node.inputs[0] for node in aliases}
        self._passthrough = unpacked(NetPassthrough, parts.extras)
        self._storage = plan_storage(replace(parts, outputs=self._output_sources()), self._passthrough.versions)
        self._metadata = MetadataTable(
            name=parts.name, opsets=dict(parts.opsets), metadata=parts.metadata, positions=parts.positions
        )
        self._layers: list[dict[str, Any]] = []

        # Layers are numbered by their position, which some releases take for granted.
        makers: list[tuple[str, ...]] = [(name,) for name in (*parts.inputs, *self._storage.constant_layers)]
        makers += [node.outputs for node in parts.nodes]
        self._slots = {name: (index, slot) for index, names in enumerate(makers) for slot, name in enumerate(names)}
        uses = Counter([*self._slots, *(name for held in self._storage.inline.values() for name in held.values())])
        self._always_named = {name for name, count in uses.items() if count > 1} | {*self._sources.values()}
        self._implied: dict[str, Quantization] = {}

    def _output_sources(self) -> list[str]:
        return [self._sources.get(name, name) for name in self._parts.outputs]

    def root(self) -> dict[str, Any]:
        parts, outputs = self._parts, self._net.outputs
        input_ids = _binding_ids(parts.inputs, {})
        output_ids = _binding_ids(outputs, input_ids)
        listed_inputs = [self._add_binding_layer("Input", name, number, []) for name, number in input_ids.items()]
        for name in self._storage.constant_layers:
            base = self._base("Constant", name, [], [name])
            self._add(
                "Constant", base=base, input=tensor_table(parts.constants[name], base["outputSlots"][0]["tensorInfo"])
            )
        for node in parts.nodes:
            try:
                self._add_node(node)
            except FormatError as error:
                raise placed(error, node.name, node.op) from None
        listed_outputs = [
            self._add_binding_layer("Output", name, number, [self._sources.get(name, name)])
            for name, number in output_ids.items()
        ]
        return {
            "layers": self._layers,
            "inputIds": listed_inputs,
            "outputIds": listed_outputs,
            "featureVersions": self._storage.versions,
            "opscopeNotes": metadata_fields(self._metadata),
        }

    def _add(self, tag: str | int, **fields: Any) -> None:
        self._layers.append({"layer_type": tag, "layer": fields})

    def _add_binding_layer(self, op: str, name: str, binding_id: int, sources: list[str]) -> int:
        """Returns the number by which the root lists it."""
        index, base = len(self._layers), self._base(op, name, sources, [] if sources else [name])
        self._add(op, base={"base": base, BINDING_ID: binding_id})
        if self._is_exact and self._infos[name].binding_id is None:
            self._metadata.unset[index] = [BINDING_ID]
        return binding_id if self._storage.versions["bindingIdsScheme"] else index

    def _base(self, op: str, name: str, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, Any]:
        index, slots = len(self._layers), []
        for number, source in enumerate(inputs):
            if not source or source not in self._slots:
                raise FormatError(f"nothing computes input {number} of {name!r}, and Arm NN holds no loose ends")
            layer, slot = self._slots[source]
            slots.append({"index": number, "connection": {"sourceLayerIndex": layer, "outputSlotIndex": slot}})
        if not all(outputs):
            raise FormatError("one of its outputs is left out, but a layer of Arm NN has them all")
        for output in outputs if inputs else ():
            # As in a run, a result without a scale of its own has that of the first input.
            if pairs := self._infos[inputs[0]].quantization or self._implied.get(inputs[0]):
                self._implied[output] = pairs
        infos = [self._info((index, str(at)), name, output, self._infos[output]) for at, output in enumerate(outputs)]
        return {
            "index": index,
            "layerName": name,
            "layerType": op,
            "inputSlots": slots,
            "outputSlots": [{"index": number, "tensorInfo": info} for number, info in enumerate(infos)],
        }

    def _info(self, place: Place, layer: str, name: str, info: TensorInfo) -> dict[str, Any]:
        """A tensor's table. What that cannot say goes into our metadata."""
        is_named_by_its_output = name in self._parts.outputs and place[1].isdecimal()
        if name in self._always_named or (name != usual_name(layer, place[1]) and not is_named_by_its_output):
            self._metadata.names[place] = name
        if info.quantization and as_stored(info.quantization.scale) != info.quantization.scale:
            self._metadata.scales[place] = info.quantization.scale
        if is_quantised(info.dtype) and info.quantization is None:
            info = replace(info, quantization=self._implied.get(name, Quantization(1)))
            self._metadata.unscaled.add(place)
        return info_table(name, info, self._passthrough.types.get(name))

    def _add_node(self, node: Node) -> None:
        index, inline = len(self._layers), self._storage.inline[node.name]
        tag = _tag(node)
        passthrough = unpacked(NodePassthrough, node._extras)
        base = self._base(node.op, node.name, slot_inputs(node, inline), node.outputs)
        base.update(passthrough.base)
        if "isOverridden" in node.attrs:
            node = replace(node, attrs={name: value for name, value in node.attrs.items() if name != "isOverridden"})
            for slot in base["inputSlots"]:
                if override := passthrough.overrides.get(str(slot["index"])):
                    slot |= {"isOverridden": True, "overriddenTensorInfo": override}
        attrs = completed_attributes(node, [self._infos[name].shape for name in connected(node)])
        if self._is_exact and (unset := [name for name in attrs if name not in node.attrs]):
            self._metadata.unset[index] = unset
        fields = {field: self._inline_tensor(node, field, name) for field, name in inline.items()}
        if node.op in layer_tables() and PARAMS in layer_tables()[node.op].fields:
            fields = {PARAMS: fields}
        if table := descriptor_table(node.op):
            fields["descriptor"] = descriptor_values(table, attrs)
            # Building it alone lets a value that does not fit be blamed on its node.
            flat.build(flat.Schema(table), fields["descriptor"])
        self._add(tag, base=base, **fields)

    def _inline_tensor(self, node: Node, field: str, name: str) -> dict[str, Any]:
        array, info = self._parts.constants[name], self._infos[name]
        if (node.op, field, self._storage.versions["weightsLayoutScheme"]) == ("DepthwiseConvolution2d", "weights", 0):
            if array.ndim != 4 or len(array) != 1 or not array.size:
                raise FormatError(f"its weights {name!r} must be [1, H, W, I × M]")
            array, info = to_old_depthwise(array, info, self._depthwise_channels(node, array.shape[3]))
        return tensor_table(array, self._info((len(self._layers), field), node.name, name, info))

    def _depthwise_channels(self, node: Node, outputs: int) -> int:
        """If the node is faulty, any divisor gives the same weights back."""
        shape = self._infos[node.inputs[0]].shape or ()
        channels = shape[3 if node.attrs.get("dataLayout") == "NHWC" else 1] if len(shape) == 4 else None
        return channels if isinstance(channels, int) and channels and outputs % channels == 0 else outputs


def _tag(node: Node) -> str | int:
    if unknown := re.fullmatch(UNKNOWN_PREFIX + r"(\d{1,3})", node.op):
        if node.attrs:
            raise FormatError("its kind of layer is newer than opscope's schema, so its fields could not be read")
        return int(unknown[1])
    if node.op not in layer_tables().keys() - {"Input", "Output", "Constant"}:
        raise FormatError("Arm NN has no such layer")
    if node.op == "DetectionPostProcess" and len(node.outputs) != 4:
        raise FormatError("it must have all four outputs")
    return node.op
