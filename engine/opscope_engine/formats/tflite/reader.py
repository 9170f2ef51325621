"""From a TFLite file to a `Net`: a signature's subgraph, with those that it calls. All else travels in the extras."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from opscope_engine import flat
from opscope_engine.flat import Table
from opscope_engine.flat.damage import path_text
from opscope_engine.formats import metadata
from opscope_engine.formats.content import Content
from opscope_engine.formats.node_limit import check_listed_nodes
from opscope_engine.formats.tflite.operators import op_of
from opscope_engine.formats.tflite.passthrough import EXTRA, PLACE, UNKNOWN_FIELD, VACANT, VERSION, Source, file_bytes
from opscope_engine.formats.tflite.signatures import chosen
from opscope_engine.formats.tflite.subgraph_reader import SubgraphReader, blaming, restore
from opscope_engine.formats.tflite.tensors import Fields, lacks_quantised_axis
from opscope_engine.formats.tflite.trailer import moved_archive
from opscope_engine.graph import Net, Node, signatures
from opscope_engine.graph.order import in_run_order, with_unique_names
from opscope_engine.graph.structure import Parts, from_parts
from opscope_engine.ops.tflite.control import BODIES, INDEX_SUFFIX
from opscope_engine.ops.tflite.options import OPTION_UNIONS

_DEEPEST = 16
_MOST_UNFOLDED = 20_000
"""Subgraphs can call each other many times over, so a tiny file could unfold to billions."""


def read(content: Content) -> Net:
    check_listed_nodes(content.data, flat.bundled_schema("tflite"), ["subgraphs", "operators"])
    reader = Reader(Source.of(content.data))
    index, found = chosen(reader.model, content.signature)
    parts = reader.parts(index)
    for warning in reader.warnings():
        warnings.warn(warning, stacklevel=5)
    parts.extras[EXTRA] = reader.passthrough(index)
    if index:
        parts.extras[PLACE] = str(index).encode()
    if found.keys:
        parts.extras[signatures.EXTRA] = found.encoded()
    if place := next(_unknown_fields(reader.source.model), None):
        parts.extras[UNKNOWN_FIELD] = place.encode()
    return _net(parts)


def _net(parts: Parts) -> Net:
    return from_parts(Net, replace(parts, nodes=in_run_order(parts.nodes)))


class Reader:
    def __init__(self, source: Source) -> None:
        if (version := source.model["version"]) != VERSION:
            raise source.model.refusal("version", f"it is in version {version} of TFLite's format; expected {VERSION}")
        self.source, self.model, self._tables = source, source.whole(), source.model["subgraphs"]
        self.opened: dict[int, Parts] = {}
        """By the index of the subgraph, callers last. The nodes are in the file's order."""
        self._kept: dict[int, Fields] = {}
        self._bodies: dict[int, tuple[Net, int]] = {}
        self._unfolded = 0

    def parts(self, index: int = 0, callers: tuple[int, ...] = ()) -> Parts:
        reader = SubgraphReader(self._tables[index], self.model["subgraphs"][index])
        parts = reader.parts()
        for table, entry in zip(self.source.model.listed("metadata"), self.model["metadata"], strict=True):
            if entry.get("name") == metadata.KEY:
                with blaming(table, "buffer", ""), metadata.damage_in():
                    restore(metadata.decoded(entry["buffer"].tobytes(), index), parts)
        tables = self._tables[index].listed("operators")
        nodes = [self._with_bodies(*pair, (*callers, index)) for pair in zip(parts.nodes, tables, strict=True)]
        parts.nodes, parts.nested = with_unique_names(nodes), bool(callers)
        self.opened[index], self._kept[index] = parts, reader.passthrough(parts)
        return parts

    def _with_bodies(self, node: Node, table: Table, callers: tuple[int, ...]) -> Node:
        attrs = dict(node.attrs)
        for name in BODIES.get(node.op, ()):
            if (index := attrs.pop(name + INDEX_SUFFIX, None)) is None:
                continue
            if not 0 <= index < len(self._tables) or index in callers:
                cause = "which calls it" if index in callers else f"but the file has {len(self._tables)}"
                raise table.refusal("opcode_index", f"{node.op} names subgraph {index} as its {name}, {cause}")
            if len(callers) > _DEEPEST or self._unfolded > _MOST_UNFOLDED:
                raise table.refusal("opcode_index", "its subgraphs call each other too deeply, or too often")
            attrs[name] = self._body(index, callers)
        return replace(node, attrs=attrs) if node.op in BODIES else node

    def _body(self, index: int, callers: tuple[int, ...]) -> Net:
        before = self._unfolded
        if index not in self._bodies:
            parts = self.parts(index, callers)
            parts.extras[EXTRA] = file_bytes({"subgraphs": [self._kept[index]]})
            self._bodies[index] = _net(parts), 1 + self._unfolded - before
        body, size = self._bodies[index]
        self._unfolded = before + size
        return body

    def passthrough(self, own: int) -> bytes:
        """A subgraph that nodes now hold leaves its place vacant, unless something still refers to it by index."""
        pinned = {entry.get("subgraph_index", 0) for entry in self.model.get("signature_defs", ())}
        has_others = bool(own or pinned - {0})
        pinned |= {0, own}
        for index, graph in enumerate(self.model["subgraphs"]):
            for operator in graph["operators"]:
                if index not in self.opened or op_of(operator["opcode_index"]) not in BODIES:
                    pinned.update(_called_by(operator))
        vacated = self.opened.keys() - pinned
        while called := vacated & {
            callee
            for index in self.opened.keys() - vacated - {own}
            for operator in self.model["subgraphs"][index]["operators"]
            for callee in _called_by(operator)
        }:
            vacated -= called
        graphs = [VACANT if index in vacated else graph for index, graph in enumerate(self.model["subgraphs"])]
        graphs[own] = self._kept[own]
        model = {
            **self.model,
            "subgraphs": graphs,
            # Our own entry stays for the sake of the other signatures.
            "metadata": [entry for entry in self.model["metadata"] if has_others or entry.get("name") != metadata.KEY],
        }
        return file_bytes(model, moved_archive(self.source.data, 0))

    def warnings(self) -> Iterator[str]:
        tensors = [tensor for passthrough in self._kept.values() for tensor in passthrough["tensors"]]
        if odd := [tensor["name"] for tensor in tensors if lacks_quantised_axis(tensor)]:
            yield (
                f"{len(odd)} one-dimensional tensors, such as {odd[0]!r}, name a quantized_dimension that they lack. "
                "LiteRT refuses such a file; opscope takes axis 0, and saves that."
            )


def _called_by(operator: Fields) -> Iterator[int]:
    for union in OPTION_UNIONS:
        for name, value in (operator.get(union) or {}).items():
            if "subgraph" in name or name == "called_computations":
                yield from value if isinstance(value, list) else [value]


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
