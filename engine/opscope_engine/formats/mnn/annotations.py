"""What each byte of an MNN file means."""

from contextlib import suppress

import numpy as np

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Annotation, Annotations
from opscope_engine.flat.decoding import Elements
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.mnn.nodes import usual_weight_name
from opscope_engine.formats.mnn.packing import HALF
from opscope_engine.formats.mnn.reader import SOURCES, Reader, tensor_names
from opscope_engine.graph.order import with_unique_names
from opscope_engine.graph.structure import Node
from opscope_engine.ops.mnn.control import BODIES
from opscope_engine.ops.mnn.parameters import FieldPath, schema, weight_fields

_VALUES = ("uint8s", "int8s", "int32s", "int64s", "float32s")
_PACKED = [("quanParameter", field) for field in ("buffer", "alpha", "alphaFp16", "index")]
_HALVES = np.dtype("<f2")


def annotate(annotations: Annotations) -> None:
    # A weight file that is out of reach is no damage.
    with suppress(FormatError):
        flat.annotate_and_read(annotations, schema(), lambda root: Reader(root, None).parts())
    for _, blob in annotations.tables("Blob"):
        is_half = annotations.value((*blob, "dataType"), str) == "DT_HALF"
        for field in _VALUES:
            _annotate_weights(annotations.content((*blob, field)), is_half, annotations.shape((*blob, "dims")))
    for _, op in annotations.tables("Op"):
        is_half = annotations.value((*op, "main", "quanParameter", "type"), int) == HALF
        for path in _weight_paths(annotations, op):
            _annotate_weights(annotations.content((*op, "main", *path)), is_half and path[-1] == "buffer", None)


def _weight_paths(annotations: Annotations, op: Keys) -> list[FieldPath]:
    table = annotations.value((*op, "main_type"), str, "NONE")
    return [*dict.fromkeys((*weight_fields("", table), *weight_fields("ConvInt8", table))), *_PACKED]


def _annotate_weights(annotation: Annotation | None, is_half: bool, shape: tuple[int, ...] | None) -> None:
    if annotation is not None and annotation.kind == "vector" and isinstance(annotation.decoding, Elements):
        dtype = _HALVES if is_half and annotation.size % 2 == 0 else annotation.decoding.dtype
        annotation.kind, annotation.decoding = "weights", Elements(dtype, shape=shape)


def owners(annotations: Annotations) -> Owners:
    found = Owners()
    for keys in annotations.listed(("outputName",)):
        found.add_mention(keys, "tensor", annotations.text(keys))
    unseen = {annotations.text((*graph, "name")): graph for graph in annotations.listed(("subgraphs",))}
    waiting: list[tuple[Keys, Keys]] = [(("tensorName",), ("oplists",))]
    for tensors, ops in waiting:
        for keys, node in _add_graph(annotations, found, tensors, ops).items():
            for attribute in BODIES.get(node.op, ()):
                if graph := unseen.pop(annotations.text((*keys, "main", attribute)), None):
                    found.add_subgraph(graph, attribute, caller=keys)
                    waiting.append(((*graph, "tensors"), (*graph, "nodes")))
    return found


def _add_graph(annotations: Annotations, found: Owners, tensors: Keys, ops: Keys) -> dict[Keys, Node]:
    names = tensor_names(list(annotations.values(tensors, str, "")))
    for index, name in enumerate(names):
        found.add_mention((*tensors, index), "tensor", name)
    nodes = {}
    for keys in annotations.listed(ops):
        op = str(annotations.value((*keys, "type"), str | int, "AbsVal"))
        inputs, outputs = (annotations.picked((*keys, field), names) for field in ("inputIndexes", "outputIndexes"))
        if op not in SOURCES:
            nodes[keys] = Node(annotations.text((*keys, "name")), op, inputs, outputs)
        elif outputs:
            found.add_mention(keys, "tensor", outputs[0])
    for keys, node in zip(nodes, with_unique_names(list(nodes.values())), strict=True):
        held = {
            (*keys, "main", *path): usual_weight_name(node.name, "weight" if path in _PACKED else path[-1])
            for path in _weight_paths(annotations, keys)
            if (*keys, "main", *path) in annotations.by_keys
        }
        found.add_node(keys, node.name, node.op, (*node.inputs, *held.values()))
        for place, name in held.items():
            found.add_mention(place, "tensor", name)
    return nodes
