"""What each byte of an ONNX file means."""

from collections import defaultdict

import numpy as np
from onnx import ModelProto, helper

from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.decoding import TEXT, Elements
from opscope_engine.formats.byte_map import protobuf
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.graph import Node
from opscope_engine.graph.order import with_unique_names
from opscope_engine.ops.protos import dtype_of
from opscope_engine.tensors import MAX_RANK

_NUMBER_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")


def annotate(annotations: Annotations) -> None:
    protobuf.annotate(annotations, ModelProto.DESCRIPTOR)
    for kind, keys in annotations.tables("TensorProto", "AttributeProto"):
        if kind == "TensorProto":
            _annotate_weights(annotations, keys)
        # Protobuf calls these bytes, but to ONNX they are text.
        for field in ("string_data",) if kind == "TensorProto" else ("s", "strings"):
            for inner in [(*keys, field), *annotations.listed((*keys, field))]:
                if (annotation := annotations.by_keys.get(inner)) and annotation.kind == "vector":
                    annotation.kind, annotation.decoding = "string", TEXT


def _annotate_weights(annotations: Annotations, tensor: Keys) -> None:
    packed = annotations.value((*tensor, "dims"), np.ndarray)
    shape = tuple(annotations.values((*tensor, "dims"), int, 0) if packed is None else packed[: MAX_RANK + 1].tolist())
    number = annotations.value((*tensor, "data_type"), int, 0)
    for field in _NUMBER_FIELDS:
        annotation = annotations.by_keys.get((*tensor, field))
        if annotation is None or annotation.kind != "vector":
            continue
        annotation.kind = "weights"
        if isinstance(annotation.decoding, Elements):
            annotation.decoding = Elements(annotation.decoding.dtype, shape=shape)
        elif field == "raw_data" and (elements := raw_elements(number, shape)):
            annotation.decoding = elements


def raw_elements(number: int, shape: tuple[int, ...]) -> Elements | None:
    """How to show the raw data of a tensor of ONNX's dtype `number`."""
    if number not in helper.get_all_tensor_dtypes():
        return None
    dtype = dtype_of(number)
    # Types of under a byte are packed, so their bytes are shown as they are.
    is_whole = dtype.kind != "O" and not dtype.name.lstrip("u").startswith(("int2", "int4", "float4", "float6"))
    return Elements(dtype, shape=shape) if is_whole else Elements(np.dtype(np.uint8))


def owners(annotations: Annotations) -> Owners:
    found, nodes = Owners(), _nodes(annotations)
    kinds = ("FunctionProto", "GraphProto", "NodeProto", "TensorProto", "SparseTensorProto", "ValueInfoProto")
    for kind, keys in annotations.tables(*kinds):
        name = annotations.text((*keys, "name"))
        if kind == "FunctionProto":
            found.add_function(keys, name)
        elif kind == "GraphProto":
            found.add_subgraph(keys, annotations.text((*keys[:-1], "name")))
        elif kind == "NodeProto" and keys in nodes:
            found.add_node(keys, nodes[keys].name, nodes[keys].op, nodes[keys].inputs)
        elif kind == "NodeProto":
            found.add_mention(keys, "tensor", annotations.text((*keys, "output", 0)))
        elif keys[-2] == "sparse_initializer":
            found.add_mention(keys, "tensor", annotations.text((*keys, "values", "name")))
        elif kind == "ValueInfoProto" or keys[-2] == "initializer":
            found.add_mention(keys, "tensor", name)
    return found


def _nodes(annotations: Annotations) -> dict[Keys, Node]:
    """The nodes under the names that the reader gives them. A `Constant` is a tensor, and so not among them."""
    by_graph: dict[Keys, dict[Keys, Node]] = defaultdict(dict)
    for _, keys in annotations.tables("NodeProto"):
        name, op = (annotations.text((*keys, field)) for field in ("name", "op_type"))
        inputs, outputs = (tuple(annotations.values((*keys, field), str, "")) for field in ("input", "output"))
        if op != "Constant" or (*keys, "attribute", 0, "ref_attr_name") in annotations.by_keys:
            by_graph[keys[:-2]][keys] = Node(name, op, inputs, outputs)
    named: dict[Keys, Node] = {}
    for nodes in by_graph.values():
        named.update(zip(nodes, with_unique_names(list(nodes.values())), strict=True))
    return named
