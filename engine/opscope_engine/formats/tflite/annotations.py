"""What each byte of a TFLite file means."""

import numpy as np

from opscope_engine import flat
from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Marks
from opscope_engine.flat.decoding import BYTES, TEXT, Decoding, Elements, Stated
from opscope_engine.flat.flexbuffers import read_map
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.tflite import metadata as notes
from opscope_engine.formats.tflite.operators import op_of
from opscope_engine.formats.tflite.passthrough import Source
from opscope_engine.formats.tflite.reader import Reader
from opscope_engine.formats.tflite.tensors import NIBBLES, tensor_names
from opscope_engine.formats.tflite.trailer import find_archive
from opscope_engine.graph.order import with_unique_names
from opscope_engine.graph.structure import Node, Parts, subgraphs
from opscope_engine.ops.tflite.control import INDEX_SUFFIX
from opscope_engine.ops.tflite.options import DTYPES, OPTION_UNIONS, enum_of, schema


def survey(marks: Marks) -> None:
    """The first damage is the reader's own refusal."""
    flat.survey(marks, schema())
    if not marks.damage:
        try:
            _opened(marks)
        except flat.DamageError as error:
            marks.damage.append(error.damage)
    for buffer in marks.listed(("buffers",)):
        _mark_outside(marks, buffer, "offset", "size", "data")
    for _, operator in marks.tables("Operator"):
        _mark_outside(marks, operator, "large_custom_options_offset", "large_custom_options_size", "custom_options")
        if (mark := marks.content((*operator, "custom_options"))) and (options := read_map(bytes(marks.raw(mark)))):
            mark.decoding = Stated(options)
    for _, tensor in reversed(marks.tables("Tensor")):
        if (mark := marks.content((*_buffer_of(marks, tensor), "data"))) and mark.target is None:
            mark.kind, mark.decoding = "weights", _decoding(marks, tensor)
    for entry in marks.listed(("metadata",)):
        mark = marks.content((*_buffer_of(marks, entry), "data"))
        if mark and mark.target is None and marks.value((*entry, "name"), str) in (notes.NAME, "min_runtime_version"):
            mark.decoding = TEXT
    _mark_archive(marks)


def _opened(marks: Marks) -> dict[int, Parts]:
    model = flat.Table(marks.data, int.from_bytes(marks.data[:4], "little"), schema().root, ())
    reader = Reader(Source.of(marks.data, model))
    reader.parts()
    return reader.opened


def _buffer_of(marks: Marks, table: Keys) -> Keys:
    return "buffers", marks.value((*table, "buffer"), int, 0)


def _mark_outside(marks: Marks, table: Keys, offset: str, size: str, field: str) -> None:
    """Bytes that lie after the FlatBuffer."""
    start, length = (marks.value((*table, name), int, 0) for name in (offset, size))
    if start > 1 and start + length <= len(marks.data):
        marks.by_keys[(*table, offset)].target = start
        marks.add(start, length, "vector", (*table, field), BYTES)


def _decoding(marks: Marks, tensor: Keys) -> Decoding:
    dtype = DTYPES.get(marks.value((*tensor, "type"), str | int, "FLOAT32"))
    if dtype is None or dtype.kind == "O" or dtype in NIBBLES:
        return BYTES
    return Elements(dtype, shape=tuple(_numbers(marks, (*tensor, "shape"))[:65]))


def _numbers(marks: Marks, keys: Keys) -> list[int]:
    return list(marks.value(keys, np.ndarray, np.empty(0)).tolist())


def _mark_archive(marks: Marks) -> None:
    archive = find_archive(marks.data)
    if archive is None:
        return
    for index, member in enumerate(archive.members):
        keys = ("zip", "members", index)
        marks.add(member.header, member.contents - member.header, "field", (*keys, "header"), Stated(member.name))
        marks.add(member.contents, member.size, "vector", (*keys, "contents"), BYTES)
    marks.add(archive.directory, archive.end_record - archive.directory, "vector", ("zip", "directory"), BYTES)
    marks.add(archive.end_record, len(marks.data) - archive.end_record, "field", ("zip", "end"), BYTES)


def owners(marks: Marks) -> Owners:
    found, opened = Owners(), {} if marks.damage else _opened(marks)
    waiting, seen = [0], {0}
    for index in waiting:
        graph = ("subgraphs", index)
        tensors, operators = (list(marks.listed((*graph, field))) for field in ("tensors", "operators"))
        names = tensor_names(marks.value((*tensor, "name"), str) for tensor in tensors)
        for tensor, name in zip(tensors, names, strict=True):
            owner = found.add_mention(tensor, "tensor", name)
            if (buffer := _buffer_of(marks, tensor))[-1]:
                found.by_keys.setdefault(buffer, owner)
        nodes = opened[index].nodes if opened else _nodes_as_marked(marks, operators, names)
        for keys, node in zip(operators, nodes, strict=True):
            found.add_node(keys, node.name, node.op, node.inputs)
            for name in subgraphs(node):
                callee = max(marks.value((*keys, union, name + INDEX_SUFFIX), int, 0) for union in OPTION_UNIONS)
                if callee not in seen:
                    found.add_subgraph(("subgraphs", callee), name, caller=keys)
                    seen.add(callee)
                    waiting.append(callee)
    return found


def _nodes_as_marked(marks: Marks, operators: list[Keys], names: list[str]) -> list[Node]:
    """For a file that the reader refuses."""

    def listed(keys: Keys) -> tuple[str, ...]:
        return tuple(names[index] for index in _numbers(marks, keys) if 0 <= index < len(names))

    return with_unique_names(
        [Node("", _op(marks, keys), listed((*keys, "inputs")), listed((*keys, "outputs"))) for keys in operators]
    )


def _op(marks: Marks, operator: Keys) -> str:
    keys = ("operator_codes", marks.value((*operator, "opcode_index"), int, 0))
    builtin = marks.value((*keys, "builtin_code"), str | int, 0)
    code = {
        "deprecated_builtin_code": marks.value((*keys, "deprecated_builtin_code"), int, 0),
        "builtin_code": enum_of("OperatorCode", "builtin_code").numbers.get(builtin, builtin),
        "custom_code": marks.value((*keys, "custom_code"), str, ""),
    }
    return op_of(code)
