"""From an ONNX model to a `Net`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from google.protobuf.message import Message
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto

from opscope_engine.errors import FormatError, placed
from opscope_engine.formats import metadata
from opscope_engine.formats.content import Content
from opscope_engine.formats.node_limit import check_node_count
from opscope_engine.formats.onnx.tensors import info_of, take_array, take_sparse_array, value_info
from opscope_engine.formats.onnx.wire import parse, text
from opscope_engine.graph import Net, Node
from opscope_engine.graph.diff import array_change
from opscope_engine.graph.functions import constant_of
from opscope_engine.graph.order import in_run_order, with_unique_names
from opscope_engine.graph.structure import (
    AttributeReference,
    Function,
    FunctionKey,
    OpaqueAttribute,
    Parts,
    from_parts,
)
from opscope_engine.tensors import TensorInfo

EXTRA, MODEL_EXTRA = "onnx", "onnx.model"

OVERRIDES_SINCE_IR = 4
"""Before this version every initializer had to be listed as an input, and the listing meant nothing."""


def read(content: Content) -> Net:
    return net_of(parse(content), content.path)


def net_of(model: ModelProto, path: Path | None) -> Net:
    """`path` is that of the model's file, beside which its external data lies."""
    reader = _Reader(path, _opsets(model.opset_import), {})
    for function in model.functions:
        key = (_domain(function.domain), text(function.name), text(function.overload))
        if key in reader.functions:
            raise FormatError(f"it defines the function {key[1]!r} twice")
        reader.functions[key] = replace(reader, opsets=_opsets(function.opset_import)).function(function)
    parts = reader.graph(model.graph, nested=False)
    if model.ir_version < OVERRIDES_SINCE_IR:
        parts.overridable.clear()
    parts.metadata = {text(entry.key): text(entry.value) for entry in model.metadata_props}
    parts.extras[MODEL_EXTRA] = _passthrough(model, "graph", "opset_import", "functions", "metadata_props")
    return from_parts(Net, parts)


@dataclass(frozen=True)
class _Reader:
    path: Path | None
    opsets: dict[str, int]
    functions: dict[FunctionKey, Function]

    def graph(self, graph: GraphProto, nested: bool) -> Parts:
        parts = Parts(text(graph.name), opsets=dict(self.opsets), functions=self.functions, nested=nested)
        dense = [(tensor.name, take_array(tensor, self.path)) for tensor in graph.initializer]
        sparse = [(tensor.values.name, take_sparse_array(tensor, self.path)) for tensor in graph.sparse_initializer]
        for name, array in dense + sparse:
            # Some exporters write a shared weight once for each reader.
            if array_change(parts.constants.setdefault(text(name), array), array):
                raise FormatError(f"graph {parts.name!r} has two different initializers named {name!r}")
        for value in graph.input:
            if value.name in parts.constants:
                parts.overridable.append(value.name)
            elif value.name in parts.inputs or not value.name:
                raise FormatError(f"graph {parts.name!r} has an input without a name of its own: {value.name!r}")
            else:
                parts.inputs[text(value.name)] = info_of(value)
        parts.outputs = [text(value.name) for value in graph.output]
        parts.declared = {text(value.name): info_of(value) for value in (*graph.value_info, *graph.output)}
        self._add_nodes(parts, graph.node)
        _take_metadata(graph, parts)

        # Only messages that say more than the net knows are worth keeping.
        _keep(graph.initializer, lambda tensor: len(tensor.ListFields()) > 1)
        for values in (graph.input, graph.output, graph.value_info):
            _keep(values, lambda value: value != value_info(value.name, info_of(value)))
        parts.extras[EXTRA] = _passthrough(graph, "name", "node", "sparse_initializer")
        return parts

    def function(self, function: FunctionProto) -> Function:
        parts = Parts(text(function.name), opsets=dict(self.opsets), functions=self.functions)
        parts.inputs = dict.fromkeys(map(text, function.input), TensorInfo())
        parts.outputs = list(map(text, function.output))
        self._add_nodes(parts, function.node)
        attributes = dict.fromkeys(map(text, function.attribute)) | self._attributes(function.attribute_proto, "")
        handled = ("name", "domain", "overload", "input", "output", "attribute", "node", "opset_import")
        parts.extras[EXTRA] = _passthrough(function, *handled)
        return Function(from_parts(Net, parts), attributes)

    def _add_nodes(self, parts: Parts, protos: Collection[NodeProto]) -> None:
        check_node_count(len(protos))
        defined = {*parts.inputs, *parts.constants}
        nodes = []
        for node in map(self._node, protos):
            for name in filter(None, node.outputs):
                if name in defined:
                    raise FormatError(f"node {node.name!r} ({node.op}) writes tensor {name!r}, which already exists")
                defined.add(name)
            if (constant := constant_of(node)) is None:
                nodes.append(node)
            else:
                parts.constants[node.outputs[0]] = constant
        parts.nodes = in_run_order(with_unique_names(nodes))

    def _node(self, proto: NodeProto) -> Node:
        name, op = text(proto.name), text(proto.op_type)
        try:
            attrs = self._attributes(proto.attribute, op)
        except FormatError as error:
            raise placed(error, name or next(iter(proto.output), ""), op) from None
        inputs, outputs = tuple(map(text, proto.input)), tuple(map(text, proto.output))
        domain, overload = _domain(proto.domain), text(proto.overload)
        passthrough = _passthrough(proto, "name", "op_type", "domain", "overload", "input", "output")
        return Node(name, op, inputs, outputs, attrs, domain, overload, {EXTRA: passthrough} if passthrough else {})

    def _attributes(self, protos: Any, op: str) -> dict[str, Any]:
        attrs = {}
        for proto in protos:
            if proto.name in attrs:
                raise FormatError(f"it has the attribute {proto.name!r} twice")
            attrs[text(proto.name)] = self._attribute(proto, op)

        def says_more(proto: AttributeProto) -> bool:
            value = attrs[proto.name]
            has_no_kind = isinstance(value, AttributeReference | OpaqueAttribute) or (
                isinstance(value, tuple) and not value
            )
            return has_no_kind or bool(proto.doc_string)

        _keep(protos, says_more)
        return attrs

    def _attribute(self, proto: AttributeProto, op: str) -> Any:
        if proto.ref_attr_name:
            return AttributeReference(text(proto.ref_attr_name))
        value: Any
        match proto.type:
            case AttributeProto.FLOAT:
                value = proto.f
            case AttributeProto.INT:
                value = proto.i
            case AttributeProto.STRING:
                value = _string(proto.s)
            case AttributeProto.FLOATS:
                value = tuple(proto.floats)
            case AttributeProto.INTS:
                value = tuple(proto.ints)
            case AttributeProto.STRINGS:
                value = tuple(map(_string, proto.strings))
            case AttributeProto.TENSOR:
                value = take_array(proto.t, self.path)
            case AttributeProto.TENSORS:
                value = tuple(take_array(tensor, self.path) for tensor in proto.tensors)
            case AttributeProto.SPARSE_TENSOR if op == "Constant":
                value = take_sparse_array(proto.sparse_tensor, self.path)
            case AttributeProto.GRAPH:
                value = from_parts(Net, self.graph(proto.g, nested=True))
            case _:
                return OpaqueAttribute(AttributeProto.AttributeType.Name(proto.type).lower())
        _passthrough(proto, "f", "i", "s", "floats", "ints", "strings", "t", "tensors", "sparse_tensor", "g")
        return value


def _string(value: bytes) -> str:
    """A string attribute may hold any bytes. Those that are not UTF-8 survive as lone surrogates."""
    return value.decode("utf-8", "surrogateescape")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _keep(messages: Any, worth_keeping: Any) -> None:
    for position in reversed(range(len(messages))):
        if not worth_keeping(messages[position]):
            del messages[position]


def _take_metadata(graph: GraphProto, parts: Parts) -> None:
    keys = [entry.key for entry in graph.metadata_props]
    if metadata.KEY in keys:
        with metadata.damage_in(f"the metadata {metadata.KEY!r} of graph {parts.name!r}"):
            metadata.restore(metadata.decoded(graph.metadata_props.pop(keys.index(metadata.KEY)).value), parts)


def _passthrough(message: Message, *handled: str) -> bytes:
    for field in handled:
        message.ClearField(field)
    return message.SerializeToString()
