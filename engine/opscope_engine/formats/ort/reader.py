"""From an .ort file to ONNX's messages, which ONNX's reader makes a net of."""

from dataclasses import dataclass
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, TensorProto, TypeProto, ValueInfoProto

from opscope_engine import flat
from opscope_engine.flat import Table
from opscope_engine.formats.content import Content
from opscope_engine.formats.node_limit import check_listed_nodes
from opscope_engine.formats.onnx.reader import net_of
from opscope_engine.graph import Net

_NEWEST_VERSION = 6
_ATTRIBUTE_TYPES = [kind + many for kind in ("FLOAT", "INT", "STRING", "TENSOR", "GRAPH") for many in ("", "S")]
_MOST_NESTING = 24
"""Of graphs and of types. Protobuf reads messages 100 deep, and a subgraph takes three levels."""


def schema() -> flat.Schema:
    return flat.bundled_schema("ort")


def read(content: Content) -> Net:
    check_listed_nodes(content.data, schema(), ["model", "graph", "nodes"])
    return net_of(model_of(flat.view(content.data, schema()), len(content.data)), None)


def model_of(root: Table, size: int) -> ModelProto:
    """`size` is the file's."""
    version = root["ort_version"] or ""
    if version not in map(str, range(1, _NEWEST_VERSION + 1)):
        cause = f"it is in version {version[:20]!r} of the .ort format; opscope reads 1 to {_NEWEST_VERSION}"
        raise root.refusal("ort_version", cause)
    model = _required(root, "model")
    proto = ModelProto(
        **_fields(model, "ir_version", "producer_name", "producer_version", "domain", "model_version", "doc_string")
    )
    for opset in model.listed("opset_import"):
        proto.opset_import.add(**_fields(opset, "domain", "version"))
    for entry in model.listed("metadata_props"):
        proto.metadata_props.add(**_fields(entry, "key", "value"))
    proto.graph.MergeFrom(GraphProto(doc_string=model["graph_doc_string"] or None))
    _Reader(size).graph(proto.graph, _required(model, "graph"), "main", 0)
    return proto


def _required(table: Table, name: str) -> Table:
    if table[name] is None:
        raise table.refusal(name, "it is missing")
    return table[name]


def _fields(table: Table, *names: str) -> dict[str, Any]:
    """Those that say something, of the fields that ONNX has under the same name."""
    return {name: table[name] for name in names if table[name]}


@dataclass
class _Reader:
    room: int
    """For weights. A file that points at the same bytes again and again must not fill the memory."""

    def graph(self, proto: GraphProto, graph: Table, name: str, depth: int) -> None:
        proto.name = name
        for tensor in graph.listed("initializers"):
            self._tensor(proto.initializer.add(), tensor)
        for sparse in graph.listed("sparse_initializers"):
            target = proto.sparse_initializer.add(dims=sparse.listed("dims"))
            self._tensor(target.values, _required(sparse, "values"))
            self._tensor(target.indices, _required(sparse, "indices"))
        for node in graph.listed("nodes"):
            sides = {"input": node.listed("inputs"), "output": node.listed("outputs")}
            added = proto.node.add(**sides, **_fields(node, "name", "doc_string", "domain", "op_type"))
            for attribute in node.listed("attributes"):
                self._attribute(added.attribute.add(), attribute, depth)
        types = {value["name"]: value for value in graph.listed("node_args")}
        outputs = graph.listed("outputs")
        inner = dict.fromkeys(name for node in proto.node for name in node.output if name and name not in outputs)
        for values, names in (
            (proto.input, graph.listed("inputs")),
            (proto.output, outputs),
            (proto.value_info, inner),
        ):
            values.extend(_value_info(name, types.get(name)) for name in names)

    def _tensor(self, proto: TensorProto, tensor: Table) -> None:
        if tensor["external_data_offset"] >= 0:
            raise tensor.refusal("external_data_offset", "the values lie in another file, as only a checkpoint's do")
        proto.MergeFrom(TensorProto(dims=tensor.listed("dims"), **_fields(tensor, "name", "doc_string", "data_type")))
        proto.string_data.extend(text.encode() for text in tensor.listed("string_data"))
        if (raw := tensor["raw_data"]) is not None:
            self.room -= len(raw)
            if self.room < 0:
                raise tensor.refusal("raw_data", "the tensors hold more bytes than the file does")
            proto.raw_data = raw.tobytes()

    def _attribute(self, proto: AttributeProto, attribute: Table, depth: int) -> None:
        kind = attribute.enum_name("type")
        if kind is None or kind not in _ATTRIBUTE_TYPES:
            raise attribute.refusal("type", f"an attribute cannot have the type {kind or attribute['type']}")
        proto.MergeFrom(AttributeProto(type=kind, **_fields(attribute, "name", "doc_string")))
        if kind.startswith("GRAPH") and depth == _MOST_NESTING:
            raise attribute.refusal("type", f"subgraphs are nested more than {_MOST_NESTING} deep")
        match kind:
            case "FLOAT":
                proto.f = attribute["f"]
            case "INT":
                proto.i = attribute["i"]
            case "STRING":
                proto.s = (attribute["s"] or "").encode()
            case "TENSOR":
                self._tensor(proto.t, _required(attribute, "t"))
            case "GRAPH":
                self.graph(proto.g, _required(attribute, "g"), proto.name, depth + 1)
            case "FLOATS":
                proto.floats.extend(attribute.listed("floats"))
            case "INTS":
                proto.ints.extend(attribute.listed("ints"))
            case "STRINGS":
                proto.strings.extend(text.encode() for text in attribute.listed("strings"))
            case "TENSORS":
                for tensor in attribute.listed("tensors"):
                    self._tensor(proto.tensors.add(), tensor)
            case "GRAPHS":
                for graph in attribute.listed("graphs"):
                    self.graph(proto.graphs.add(), graph, proto.name, depth + 1)


def _value_info(name: str, value: Table | None) -> ValueInfoProto:
    proto = ValueInfoProto(name=name, **({} if value is None else _fields(value, "doc_string")))
    if value is not None:
        _put_type(proto.type, value["type"], 0)
    return proto


def _put_type(proto: TypeProto, info: Table | None, depth: int) -> None:
    if info is None or (kind := info["value"]) is None:
        return
    if depth == _MOST_NESTING:
        raise info.refusal("value", f"the type is nested more than {_MOST_NESTING} deep")
    proto.MergeFrom(TypeProto(**_fields(info, "denotation")))
    if "key_type" in kind.type.fields:
        proto.map_type.key_type = kind["key_type"]
        _put_type(proto.map_type.value_type, kind["value_type"], depth + 1)
    elif "shape" not in kind.type.fields:
        _put_type(proto.sequence_type.elem_type, kind["elem_type"], depth + 1)
    else:
        proto.tensor_type.elem_type = kind["elem_type"]
        if kind["shape"] is not None:
            proto.tensor_type.shape.SetInParent()
            for dim in kind["shape"].listed("dim"):
                proto.tensor_type.shape.dim.add(**_size(dim["value"]), **_fields(dim, "denotation"))


def _size(size: Table | None) -> dict[str, Any]:
    field = size and {"VALUE": "dim_value", "PARAM": "dim_param"}.get(size.enum_name("dim_type") or "")
    return {field: size[field]} if size and field else {}
