"""From a `Net` to an ONNX model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, EncodeError
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError, OpscopeError, placed
from opscope_engine.formats import metadata
from opscope_engine.formats.descriptor import Chunks
from opscope_engine.formats.onnx.external import WeightFile
from opscope_engine.formats.onnx.inline import InlineWeights
from opscope_engine.formats.onnx.reader import EXTRA, MODEL_EXTRA, OVERRIDES_SINCE_IR
from opscope_engine.formats.onnx.tensors import info_of, put_array, value_info
from opscope_engine.graph import Net, Node
from opscope_engine.graph.inference import completed
from opscope_engine.graph.scope import Scope
from opscope_engine.graph.structure import (
    AttributeReference,
    Function,
    FunctionKey,
    Graph,
    OpaqueAttribute,
    Parts,
    parts_of,
    subgraphs,
)
from opscope_engine.ops import FORMAT_DOMAINS
from opscope_engine.ops.protos import attribute_proto
from opscope_engine.tensors import TensorInfo

_TENSOR = (None, "tensor_type")
_MOST_WEIGHT_BYTES = 2**31 - 2**26
"""Protobuf's limit of 2 GB, less room for the graph."""

_TOO_LARGE = "one ONNX file cannot hold this net, which passes 2 GB"


def write(net: Net) -> Chunks:
    if sum(_weight_sizes(net)) > _MOST_WEIGHT_BYTES:
        raise FormatError("the weights pass the 2 GB that one ONNX file can hold; opscope.save puts them beside it")
    weights = InlineWeights()
    chunks = weights.spliced(_encoded(_model(net, weights)))
    if sum(map(len, chunks)) >= 2**31:
        raise FormatError(_TOO_LARGE)
    return chunks


def save(net: Net, path: Path, external_data: bool) -> None:
    if not external_data and sum(_weight_sizes(net)) <= _MOST_WEIGHT_BYTES:
        chunks = write(net)
        with replacing(path) as file:
            file.writelines(chunks)
        return
    weights = WeightFile()
    model = _model(net, weights)
    with replacing(path) as file:
        weights.write(path)
        file.write(_encoded(model))


def _encoded(model: ModelProto) -> bytes:
    try:
        return model.SerializeToString(deterministic=True)
    except EncodeError as error:
        raise FormatError(f"{_TOO_LARGE}, or the memory that is free: {error}") from None


def _weight_sizes(graph: Graph) -> Iterator[int]:
    yield from (array.nbytes for array in graph.constants.values())
    for node in graph.nodes:
        for body in subgraphs(node).values():
            yield from _weight_sizes(body)


def _model(net: Net, weights: WeightFile | InlineWeights) -> ModelProto:
    # An ONNX file may name any domain, and is saved as it came.
    for node in () if MODEL_EXTRA in parts_of(net).extras else net.nodes:
        if node.domain in FORMAT_DOMAINS:
            cause = f"it is an op of the domain {node.domain!r}, which no ONNX runtime has. Save the net as .opsn."
            raise placed(FormatError(cause), node.name, node.op)
    try:
        return _filled_model(net, weights)
    except DecodeError:
        # Passthrough fields are bytes to other formats, so they come back from those unchecked.
        raise FormatError("the doc strings and other extras that the net kept of its ONNX file are damaged") from None


def _filled_model(net: Net, weights: WeightFile | InlineWeights) -> ModelProto:
    parts = parts_of(net)
    imports = [helper.make_opsetid(domain, number) for domain, number in parts.opsets.items()]
    if MODEL_EXTRA in parts.extras:
        model = ModelProto.FromString(parts.extras[MODEL_EXTRA])
    else:
        model = ModelProto(producer_name="opscope", producer_version=version("opscope"))
        model.ir_version = helper.find_min_ir_version_for(imports, ignore_unknown=True)
    model.ir_version = max(model.ir_version, OVERRIDES_SINCE_IR)
    model.opset_import.extend(imports)
    try:
        for key, value in parts.metadata.items():
            if not isinstance(key, str) or not isinstance(value, str):
                raise FormatError(f"ONNX's metadata is text, and cannot hold {key!r}: {value!r}")
            model.metadata_props.add(key=key, value=value)
        _Writer(Scope.of(net), weights).graph(model.graph, net)
        for name, function in parts.functions.items():
            _Writer(Scope.of(function.body), weights).function(model.functions.add(), name, function)
    except UnicodeEncodeError as error:
        raise FormatError(f"ONNX cannot hold the name {error.object!r}, which is not valid Unicode") from None
    return model


@dataclass(frozen=True)
class _Writer:
    scope: Scope
    weights: WeightFile | InlineWeights

    def graph(self, graph: GraphProto, net: Net) -> None:
        parts = parts_of(net)
        graph.MergeFromString(parts.extras.get(EXTRA, b""))
        kept = GraphProto()
        kept.CopyFrom(graph)
        for field in ("initializer", "input", "output", "value_info"):
            graph.ClearField(field)
        graph.name = parts.name
        _put_metadata(graph, parts)

        described = {tensor.name: tensor for tensor in kept.initializer}
        for name, array in parts.constants.items():
            tensor = graph.initializer.add(name=name)
            if name in described:
                tensor.MergeFrom(described[name])
            put_array(tensor, array, self.weights)

        defaults = [
            (name, TensorInfo(net.constants[name].shape, net.constants[name].dtype)) for name in parts.overridable
        ]
        _refuse_lost_types(parts.inputs, kept.input)
        graph.input.extend(_value_infos([*parts.inputs.items(), *defaults], kept.input))
        inferred = net.outputs
        outputs = [
            (name, completed(parts.declared.get(name, inferred[name]), inferred[name])) for name in parts.outputs
        ]
        graph.output.extend(_value_infos(outputs, kept.output))
        typed = {value.name for value in kept.value_info}
        others = [
            (name, info)
            for name, info in parts.declared.items()
            if name not in inferred and (info.dtype is not None or info.shape is not None or name in typed)
        ]
        graph.value_info.extend(_value_infos(others, kept.value_info))
        for node in parts.nodes:
            self._node(graph.node.add(), node)

    def function(self, proto: FunctionProto, key: FunctionKey, function: Function) -> None:
        parts = parts_of(function.body)
        proto.MergeFromString(parts.extras.get(EXTRA, b""))
        proto.domain, proto.name, overload = key
        if overload:
            proto.overload = overload
        proto.input.extend(parts.inputs)
        proto.output.extend(parts.outputs)
        proto.opset_import.extend(helper.make_opsetid(domain, number) for domain, number in parts.opsets.items())
        proto.attribute.extend(name for name, default in function.attributes.items() if default is None)
        defaults = {name: default for name, default in function.attributes.items() if default is not None}
        self._attributes(proto.attribute_proto, defaults, {})
        # A function has no initializers.
        constants = [Node("", "Constant", (), (name,), {"value": array}) for name, array in parts.constants.items()]
        for node in (*constants, *parts.nodes):
            self._node(proto.node.add(), node)

    def _node(self, proto: NodeProto, node: Node) -> None:
        proto.MergeFromString(node._extras.get(EXTRA, b""))
        proto.name, proto.op_type = node.name, node.op
        if node.domain:
            proto.domain = node.domain
        if node._overload:
            proto.overload = node._overload
        proto.input.extend(node.inputs)
        proto.output.extend(node.outputs)
        try:
            kinds = {name: attribute.kind for name, attribute in self.scope.declaration(node).attributes.items()}
        except OpscopeError:
            kinds = {}
        try:
            self._attributes(proto.attribute, node.attrs, kinds)
        except OpscopeError as error:
            raise placed(FormatError(error), node.name, node.op) from None

    def _attributes(self, protos: Any, attrs: Mapping[str, Any], kinds: Mapping[str, str]) -> None:
        kept = {proto.name: proto.SerializeToString() for proto in protos}
        del protos[:]
        for name, value in attrs.items():
            proto = protos.add(name=name)
            proto.MergeFromString(kept.get(name, b""))
            if isinstance(value, Net):
                proto.type = AttributeProto.GRAPH
                self.graph(proto.g, value)
            elif isinstance(value, np.ndarray):
                proto.type = AttributeProto.TENSOR
                put_array(proto.t, value, self.weights)
            elif isinstance(value, AttributeReference | OpaqueAttribute):
                if name not in kept:
                    raise FormatError(f"ONNX cannot hold attribute {name!r}, which came from another format")
            elif not (isinstance(value, tuple) and not value and name in kept):
                # The passthrough fields of an empty list have its kind, which is all there is to it.
                proto.MergeFrom(attribute_proto(name, value, kinds.get(name)))


def _put_metadata(graph: GraphProto, parts: Parts) -> None:
    infos = sorted((parts.declared | parts.inputs).items())
    stated = metadata.Metadata(
        binding_ids={name: info.binding_id for name, info in infos if info.binding_id is not None},
        quantization={name: info.quantization for name, info in infos if info.quantization},
        positions=parts.positions,
    )
    if text := metadata.encoded(stated):
        graph.metadata_props.add(key=metadata.KEY, value=text)


def _refuse_lost_types(inputs: Mapping[str, TensorInfo], kept: Sequence[ValueInfoProto]) -> None:
    """A type that opscope does not know is kept under the name that the file gave it."""
    known = {old.name for old in kept}
    untyped = [name for name, info in inputs.items() if info.dtype is None and name not in known]
    for old in kept:
        if untyped and old.name not in inputs and old.type.WhichOneof("value") not in _TENSOR:
            raise FormatError(
                f"input {untyped[0]!r} would have no type. If it was {old.name!r}, give it that name again: "
                "a map, or a sequence of other things than tensors, cannot be renamed"
            )


def _value_infos(infos: Iterable[tuple[str, TensorInfo]], kept: Iterable[ValueInfoProto]) -> Iterator[ValueInfoProto]:
    """A type that has not changed is written as it was read, with its denotations, or as a sequence or map."""
    described = {old.name: old for old in kept}
    for name, info in infos:
        fresh, old = value_info(name, info), described.get(name)
        # An .opsn file of version 1 has the type of a sequence only among its passthrough fields.
        is_unstated = old is not None and info.dtype is None and old.type.WhichOneof("value") not in _TENSOR
        if old is not None and not is_unstated and info_of(old) != info_of(fresh):
            old.type.CopyFrom(fresh.type)
        yield fresh if old is None else old
