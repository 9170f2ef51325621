"""What each byte of a TFLite file means."""

from opscope_engine import flat
from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Annotation, Annotations
from opscope_engine.flat.decoding import BYTES, TEXT, Decoding, Elements, Stated
from opscope_engine.flat.flexbuffers import read_map
from opscope_engine.formats import metadata
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.tflite.operators import op_of
from opscope_engine.formats.tflite.passthrough import Source
from opscope_engine.formats.tflite.reader import Reader
from opscope_engine.formats.tflite.signatures import chosen
from opscope_engine.formats.tflite.tensors import PACKED_BITS, tensor_names
from opscope_engine.formats.tflite.trailer import find_archive
from opscope_engine.graph.order import with_unique_names
from opscope_engine.graph.structure import Node, Parts, subgraphs
from opscope_engine.ops.tflite.control import INDEX_SUFFIX
from opscope_engine.ops.tflite.options import DTYPES, OPTION_UNIONS, enum_of, schema


def annotate(annotations: Annotations) -> None:
    flat.annotate_and_read(annotations, schema(), lambda _: _opened(annotations))
    for buffer in annotations.listed(("buffers",)):
        _annotate_outside(annotations, buffer, "offset", "size", "data")
    for _, operator in annotations.tables("Operator"):
        _annotate_outside(
            annotations, operator, "large_custom_options_offset", "large_custom_options_size", "custom_options"
        )
        stored = annotations.content((*operator, "custom_options"))
        if stored and (options := read_map(bytes(annotations.raw(stored)))):
            stored.decoding = Stated(options)
    for _, tensor in reversed(annotations.tables("Tensor")):
        if stored := _contents(annotations, tensor):
            stored.kind, stored.decoding = "weights", _decoding(annotations, tensor)
    for entry in annotations.listed(("metadata",)):
        is_text = annotations.text((*entry, "name")) in (metadata.KEY, "min_runtime_version")
        if is_text and (stored := _contents(annotations, entry)):
            stored.decoding = TEXT
    _annotate_archive(annotations)


def _opened(annotations: Annotations, signature: str | None = None) -> dict[int, Parts]:
    """By index. The signature's own subgraph is the last."""
    reader = Reader(Source.of(annotations.data, flat.root_of(annotations.data, schema())))
    reader.parts(chosen(reader.model, signature)[0])
    return reader.opened


def _buffer_of(annotations: Annotations, table: Keys) -> Keys:
    return "buffers", annotations.value((*table, "buffer"), int, 0)


def _contents(annotations: Annotations, table: Keys) -> Annotation | None:
    stored = annotations.content((*_buffer_of(annotations, table), "data"))
    return stored if stored and stored.target is None else None


def _annotate_outside(annotations: Annotations, table: Keys, offset: str, size: str, field: str) -> None:
    """Bytes that lie after the FlatBuffer."""
    start, length = (annotations.value((*table, name), int, 0) for name in (offset, size))
    if start > 1 and start + length <= len(annotations.data):
        annotations.by_keys[(*table, offset)].target = start
        annotations.add(start, length, "vector", (*table, field), BYTES)


def _decoding(annotations: Annotations, tensor: Keys) -> Decoding:
    dtype = DTYPES.get(annotations.value((*tensor, "type"), str | int, "FLOAT32"))
    if dtype is None or dtype.kind == "O" or dtype in PACKED_BITS:
        return BYTES
    return Elements(dtype, shape=annotations.shape((*tensor, "shape")))


def _annotate_archive(annotations: Annotations) -> None:
    archive = find_archive(annotations.data)
    if archive is None:
        return
    for index, member in enumerate(archive.members):
        keys = ("zip", "members", index)
        annotations.add(member.header, member.contents - member.header, "field", (*keys, "header"), Stated(member.name))
        annotations.add(member.contents, member.size, "vector", (*keys, "contents"), BYTES)
    annotations.add(archive.directory, archive.end_record - archive.directory, "vector", ("zip", "directory"), BYTES)
    annotations.add(archive.end_record, len(annotations.data) - archive.end_record, "field", ("zip", "end"), BYTES)


def owners(annotations: Annotations, signature: str | None = None) -> Owners:
    found, opened = Owners(), {} if annotations.damage else _opened(annotations, signature)
    waiting = list(opened)[-1:] or [0]
    seen = set(waiting)
    for index in waiting:
        graph = ("subgraphs", index)
        tensors, operators = (list(annotations.listed((*graph, field))) for field in ("tensors", "operators"))
        names = tensor_names(annotations.value((*tensor, "name"), str) for tensor in tensors)
        for tensor, name in zip(tensors, names, strict=True):
            owner = found.add_mention(tensor, "tensor", name)
            if (buffer := _buffer_of(annotations, tensor))[-1]:
                found.by_keys.setdefault(buffer, owner)
        nodes = opened[index].nodes if opened else _nodes_as_annotated(annotations, operators, names)
        for keys, node in zip(operators, nodes, strict=True):
            found.add_node(keys, node.name, node.op, node.inputs)
            for name in subgraphs(node):
                callee = max(annotations.value((*keys, union, name + INDEX_SUFFIX), int, 0) for union in OPTION_UNIONS)
                if callee not in seen:
                    found.add_subgraph(("subgraphs", callee), name, caller=keys)
                    seen.add(callee)
                    waiting.append(callee)
    return found


def _nodes_as_annotated(annotations: Annotations, operators: list[Keys], names: list[str]) -> list[Node]:
    """For a file that the reader refuses."""
    nodes = []
    for keys in operators:
        inputs, outputs = (annotations.picked((*keys, side), names) for side in ("inputs", "outputs"))
        nodes.append(Node("", _op(annotations, keys), inputs, outputs))
    return with_unique_names(nodes)


def _op(annotations: Annotations, operator: Keys) -> str:
    keys = ("operator_codes", annotations.value((*operator, "opcode_index"), int, 0))
    builtin = annotations.value((*keys, "builtin_code"), str | int, 0)
    code = {
        "deprecated_builtin_code": annotations.value((*keys, "deprecated_builtin_code"), int, 0),
        "builtin_code": enum_of("OperatorCode", "builtin_code").numbers.get(builtin, builtin),
        "custom_code": annotations.text((*keys, "custom_code")),
    }
    return op_of(code)
