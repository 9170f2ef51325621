"""From a TFLite file to a `Net`: its first subgraph. All else travels along in the extras."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opscope_engine import flat
from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.flat import Table
from opscope_engine.flat.damage import path_text
from opscope_engine.formats.tflite import notes, tensors
from opscope_engine.formats.tflite.header import VERSION
from opscope_engine.formats.tflite.husk import EXTRA, NO_BYTES, UNKNOWN_FIELD, Source, file_bytes
from opscope_engine.formats.tflite.operators import attrs_of, op_of
from opscope_engine.formats.tflite.tensors import Fields
from opscope_engine.formats.tflite.trailer import moved_archive
from opscope_engine.graph import Net, Node
from opscope_engine.graph.order import in_run_order, with_unique_names
from opscope_engine.graph.structure import OpaqueAttribute, Parts, from_parts
from opscope_engine.ops.tflite.options import DOMAIN, OPTION_UNIONS


def read(data: flat.Buffer) -> Net:
    reader = Reader(Source.of(data))
    parts = reader.parts()
    for warning in reader.warnings():
        warnings.warn(warning, stacklevel=4)
    parts.nodes = in_run_order(parts.nodes)
    parts.extras[EXTRA] = reader.husk(parts)
    if place := next(_unknown_fields(reader.source.model), None):
        parts.extras[UNKNOWN_FIELD] = place.encode()
    return from_parts(Net, parts)


@contextmanager
def _blaming(table: Table, field: str, subject: str) -> Iterator[None]:
    try:
        yield
    except (FormatError, UnsupportedError) as error:
        raise table.refusal(field, f"{subject}{error}") from None


class Reader:
    def __init__(self, source: Source) -> None:
        if (version := source.model["version"]) != VERSION:
            raise source.model.refusal("version", f"it is in version {version} of TFLite's format; expected {VERSION}")
        self.source, self._model = source, source.whole()
        self._table, self._graph = source.model["subgraphs"][0], self._model["subgraphs"][0]
        self._tensors: list[Fields] = self._graph["tensors"]
        self.names = tensors.tensor_names(tensor.get("name") for tensor in self._tensors)

    def parts(self) -> Parts:
        """The nodes are in the file's order."""
        inputs = self._listed(self._table, "inputs")
        parts = Parts(self._graph.get("name", "main"), opsets=dict(notes.USUAL_OPSETS))
        parts.outputs = self._listed(self._table, "outputs")
        written = set(inputs)
        for table, operator in zip(self._table.listed("operators"), self._graph["operators"], strict=True):
            parts.nodes.append(node := self._node(table, operator))
            for name in filter(None, node.outputs):
                if name in written:
                    raise table.refusal("outputs", f"{node.op} writes the tensor {name!r}, which already exists")
                written.add(name)
        used = {*written, *parts.outputs, *(name for node in parts.nodes for name in node.inputs)}
        for name, table, tensor in zip(self.names, self._table.listed("tensors"), self._tensors, strict=True):
            if name in used or len(tensor["buffer"]):
                with _blaming(table, "shape", f"tensor {name!r}: "):
                    parts.declared[name] = tensors.info_of(tensor, name, name in inputs)
                    if name not in written:
                        _add_constant(parts, name, tensor)
        parts.inputs = {name: parts.declared.pop(name) for name in dict.fromkeys(inputs)}
        for table, entry in zip(self.source.model.listed("metadata"), self._model["metadata"], strict=True):
            if entry.get("name") == notes.NAME:
                with _blaming(table, "buffer", ""):
                    notes.apply_notes(entry["buffer"].tobytes(), parts)
        parts.nodes = with_unique_names(parts.nodes)
        return parts

    def _indices(self, table: Table, field: str, lowest: int = 0) -> list[int]:
        for index in (indices := table.listed(field)):
            if not lowest <= index < len(self.names):
                raise table.refusal(field, f"there is no tensor {index}; the subgraph has {len(self.names)}")
        return indices

    def _listed(self, table: Table, field: str, lowest: int = 0) -> list[str]:
        return ["" if index < 0 else self.names[index] for index in self._indices(table, field, lowest)]

    def _node(self, table: Table, operator: Fields) -> Node:
        op = op_of(operator["opcode_index"])
        attrs = attrs_of(op, operator)
        for union in OPTION_UNIONS:
            for number in table[union].unknown_fields() if table[union] else ():
                attrs[f"field_{number}"] = OpaqueAttribute("option of a newer TFLite")
        inner = [self._tensors[index] for index in self._indices(table, "intermediates")]
        kept = {key: value for key, value in operator.items() if key not in ("inputs", "outputs", "intermediates")}
        extra = file_bytes({"subgraphs": [{"tensors": inner, "operators": [kept]}]})
        inputs, outputs = (tuple(self._listed(table, field, lowest=-1)) for field in ("inputs", "outputs"))
        return Node("", op, inputs, outputs, attrs, DOMAIN, _extras={EXTRA: extra})

    def husk(self, parts: Parts) -> bytes:
        kept = [
            {**tensor, "name": name, "buffer": NO_BYTES if name in parts.constants else tensor["buffer"]}
            for name, tensor in zip(self.names, self._tensors, strict=True)
        ]
        model = {
            **self._model,
            "subgraphs": [{**self._graph, "tensors": kept, "operators": []}, *self._model["subgraphs"][1:]],
            "metadata": [entry for entry in self._model["metadata"] if entry.get("name") != notes.NAME],
        }
        return file_bytes(model, moved_archive(self.source.data, 0))

    def warnings(self) -> Iterator[str]:
        pairs = zip(self.names, self._tensors, strict=True)
        if odd := [name for name, tensor in pairs if tensors.lacks_quantised_axis(tensor)]:
            yield (
                f"{len(odd)} one-dimensional tensors, such as {odd[0]!r}, name a quantized_dimension that they lack. "
                "LiteRT refuses such a file; opscope takes axis 0, and saves that."
            )
        signatures = self._model.get("signature_defs", ())
        if others := [entry.get("signature_key", "") for entry in signatures if entry.get("subgraph_index")]:
            yield f"only the first subgraph is opened. The signatures {others} are kept for saving, but cannot be run."


def _add_constant(parts: Parts, name: str, tensor: Fields) -> None:
    """A tensor of an unknown type, or whose contents lie in another file, stays undefined. That marks its readers."""
    info = parts.declared[name]
    if info.dtype is None or tensor.get("external_buffer"):
        return
    if len(tensor["buffer"]) or tensor.get("sparsity") or 0 in tensor.get("shape", ()):
        parts.constants[name] = tensors.array_of(tensor, tensor["buffer"])
    elif tensor.get("is_variable") and info.dtype.kind != "O":
        parts.constants[name] = tensors.initial_state(name, tensors.stored_shape(tensor), info)


def _unknown_fields(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _unknown_fields(item)
    elif isinstance(value, Table):
        yield from (f"field {number} of {path_text(value.keys) or 'the model'}" for number in value.unknown_fields())
        for name in value.type.fields:
            if value.position(name) is not None:
                if value[name] is None:
                    yield f"the type of {path_text((*value.keys, name))}"
                yield from _unknown_fields(value[name])
