"""What each byte of an .ort file means."""

from collections import defaultdict

from onnx import TensorProto

from opscope_engine import flat
from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Annotations
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.onnx.annotations import raw_elements
from opscope_engine.formats.ort.reader import model_of, schema
from opscope_engine.graph import Node
from opscope_engine.graph.order import with_unique_names


def annotate(annotations: Annotations) -> None:
    flat.annotate_and_read(annotations, schema(), lambda root: model_of(root, len(annotations.data)))
    for _, keys in annotations.tables("Tensor"):
        kind = annotations.value((*keys, "data_type"), str | int, 0)
        number = TensorProto.DataType.Value(kind) if isinstance(kind, str) else kind
        elements = raw_elements(number, annotations.shape((*keys, "dims")))
        vector = annotations.content((*keys, "raw_data"))
        if elements and vector and vector.size % elements.dtype.itemsize == 0:
            annotations.set_weights((*keys, "raw_data"), elements)


def owners(annotations: Annotations) -> Owners:
    found, nodes = Owners(), _nodes(annotations)
    for kind, keys in annotations.tables("Graph", "Node", "Tensor", "SparseTensor", "ValueInfo"):
        if kind == "Graph":
            found.add_subgraph(keys, annotations.text((*keys[:-1], "name")))
        elif kind == "Node":
            found.add_node(keys, nodes[keys].name, nodes[keys].op, nodes[keys].inputs)
        elif kind == "SparseTensor":
            found.add_mention(keys, "tensor", annotations.text((*keys, "values", "name")))
        elif keys[-2] in ("initializers", "node_args"):
            found.add_mention(keys, "tensor", annotations.text((*keys, "name")))
    return found


def _nodes(annotations: Annotations) -> dict[Keys, Node]:
    """Under the names that the reader gives them."""
    by_graph: dict[Keys, dict[Keys, Node]] = defaultdict(dict)
    for _, keys in annotations.tables("Node"):
        name, op = (annotations.text((*keys, field)) for field in ("name", "op_type"))
        inputs, outputs = (tuple(annotations.values((*keys, field), str, "")) for field in ("inputs", "outputs"))
        by_graph[keys[:-2]][keys] = Node(name, op, inputs, outputs)
    named: dict[Keys, Node] = {}
    for nodes in by_graph.values():
        named.update(zip(nodes, with_unique_names(list(nodes.values())), strict=True))
    return named
