"""A net from an MNN file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.formats import metadata
from opscope_engine.formats.content import Content
from opscope_engine.formats.metadata import Metadata, NodeMetadata, TensorFields
from opscope_engine.formats.mnn import external
from opscope_engine.formats.mnn.blobs import MOST_AXES, take_array
from opscope_engine.formats.mnn.layouts import GROUPED, PLAIN, layout_attrs, propagated
from opscope_engine.formats.mnn.nodes import Read, op_name, read_node, usual_weight_name
from opscope_engine.formats.mnn.passthrough import (
    EXTRA,
    LAYOUTS,
    SUBGRAPH_KEY,
    UNKNOWN,
    USUAL_OPSETS,
    Fields,
    packed,
    take_texts,
    unpacked,
)
from opscope_engine.formats.mnn.steps import handed_on, int8_range, quantization_of
from opscope_engine.formats.mnn.subgraphs import has_bodies, with_bodies
from opscope_engine.formats.node_limit import check_listed_nodes
from opscope_engine.formats.weight_files import WeightFileError
from opscope_engine.graph import Net
from opscope_engine.graph.diff import array_change
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.order import in_run_order, with_unique_names
from opscope_engine.graph.structure import Node, Parts, from_parts, unused_name
from opscope_engine.ops.mnn.parameters import dtype_named, schema
from opscope_engine.tensors import Array, TensorInfo

SOURCES = ("Input", "Const", "TrainableParam")
"""The ops that become tensors."""

_DEEPEST = 16
_MOST_UNFOLDED = 20_000
"""Subgraphs can call each other many times over, so a tiny file could unfold to billions."""


def read(content: Content) -> Net:
    check_listed_nodes(content.data, schema(), ["oplists"])
    check_listed_nodes(content.data, schema(), ["subgraphs", "nodes"])
    return from_parts(Net, Reader(flat.view(content.data, schema()), content.path).parts())


def tensor_names(listed: list[str]) -> list[str]:
    """A nameless tensor, or one whose name an earlier one has, gets another."""
    taken = set(listed)
    names: dict[str, None] = {}
    for index, name in enumerate(listed):
        if not name or name in names:
            name = unused_name(name or f"tensor_{index}", taken, start=index)
            taken.add(name)
        names[name] = None
    return list(names)


def input_info(main: Fields) -> TensorInfo:
    """A size of −1, or from older converters 0, is left to the feed."""
    sizes, dtype = np.asarray(main.get("dims", ()), np.int64).tolist(), dtype_named(main.get("dtype", "DT_FLOAT"))
    if dtype is None or len(sizes) > MOST_AXES:
        raise FormatError(f"no input can have {len(sizes)} axes of {main.get('dtype', 'DT_FLOAT')}")
    return TensorInfo(tuple(size if size > 0 else None for size in sizes), dtype)


@contextmanager
def _blaming(table: flat.Table, field: str, what: str) -> Iterator[None]:
    """Gives a cause its place in the file."""
    try:
        yield
    except WeightFileError as error:
        raise FormatError(f"{what}: {error}") from None
    except flat.DamageError:
        raise
    except FormatError as error:
        raise table.refusal(field, f"{what}: {error}") from None


def _put_tensor(parts: Parts, name: str, fields: TensorFields) -> None:
    """Our metadata only refines the file: if another tool has changed an input since, the file wins."""
    stated = TensorInfo(**fields)
    if name not in parts.inputs:
        parts.declared[name] = stated
    elif compatible(stated, parts.inputs[name]):
        parts.inputs[name] = replace(stated, dtype=parts.inputs[name].dtype)


class _Subgraphs:
    """Those of one file, each read once."""

    def __init__(self, root: flat.Table, path: Path | None) -> None:
        self._tables, self._path = {table["name"]: table for table in root.listed("subgraphs")}, path
        self.texts: dict[str, str] = {}
        """Our metadata, by its key."""
        self.opened: dict[str, tuple[Net, int]] = {}
        """With the number of subgraphs that each unfolds to."""
        self.are_still_named = False
        """Whether a node names a subgraph that it does not hold."""
        self._callers: list[str] = []
        self._unfolded = 0

    def body(self, name: str) -> Net:
        if name not in self._tables or name in self._callers:
            raise FormatError(f"its subgraph {name!r} {'calls it' if name in self._callers else 'is not in the file'}")
        if len(self._callers) > _DEEPEST or self._unfolded > _MOST_UNFOLDED:
            raise FormatError("its subgraphs call each other too deeply, or too often")
        before = self._unfolded
        if name not in self.opened:
            self._callers.append(name)
            parts = Reader(self._tables[name], self._path, self).subgraph(self.texts.get(SUBGRAPH_KEY + name, "{}"))
            self.opened[self._callers.pop()] = from_parts(Net, parts), 1 + self._unfolded - before
        body, size = self.opened[name]
        self._unfolded = before + size
        return body


class Reader:
    def __init__(self, root: flat.Table, path: Path | None, subgraphs: _Subgraphs | None = None) -> None:
        """With `subgraphs`, `root` is one of them."""
        self._root, self._path, self._subgraphs = root, path, subgraphs or _Subgraphs(root, path)
        name, names = ("name", "tensors") if subgraphs else ("bizCode", "tensorName")
        self._parts = Parts(root[name] or "net", opsets=dict(USUAL_OPSETS), nested=subgraphs is not None)
        self._names = tensor_names(root.listed(names))
        self._taken = set(self._names)
        self._layouts: dict[str, str] = {}
        self._written: set[str] = set()
        self._sources: list[Fields] = []

    def parts(self) -> Parts:
        root, parts = self._root, self._parts
        unknown = [f"field {number} of the net" for number in root.unknown_fields()]
        present = [name for name in root.type.fields if root.position(name) is not None and name != "oplists"]
        passthrough = {name: unpacked(root[name], unknown) for name in present}
        with _blaming(root, "extraInfo", "the net"), metadata.damage_in():
            parts.metadata = take_texts(passthrough)
            found = metadata.decoded(parts.metadata.pop(metadata.KEY, "{}"))
        if not root.listed("oplists"):
            raise root.refusal("oplists", "the net has no ops")
        ours = [key for key in parts.metadata if key.startswith(SUBGRAPH_KEY)]
        self._subgraphs.texts = {key: parts.metadata.pop(key) for key in ours}
        self._add_ops(root["oplists"], passthrough, found, unknown)
        if not self._subgraphs.are_still_named:
            left = [
                graph for graph in passthrough.get("subgraphs", ()) if graph.get("name") not in self._subgraphs.opened
            ]
            passthrough["subgraphs"] = left or None
        parts.outputs = self._outputs(passthrough.pop("outputName", []))
        with _blaming(root, "extraInfo", "the net"), metadata.damage_in():
            metadata.restore(found, parts, _put_tensor)
        return self._with_extras(passthrough, unknown)

    def subgraph(self, text: str) -> Parts:
        """Its extra is a net's, so that one writer serves both."""
        root, parts = self._root, self._parts
        unknown = [f"field {number} of subgraph {parts.name!r}" for number in root.unknown_fields()]
        passthrough = {"extraTensorDescribe": unpacked(root.listed("extraTensorDescribe"), unknown)}
        with metadata.damage_in():
            found = metadata.decoded(text)
        self._add_ops(root.listed("nodes"), passthrough, found, unknown)
        inputs, parts.outputs = self._tensors(root, "inputs"), self._tensors(root, "outputs")
        if len(inputs) != len(set(inputs)) or not parts.inputs.keys() >= set(inputs):
            raise root.refusal("inputs", f"each input of subgraph {parts.name!r} must be that of one Input op")
        parts.inputs = {name: parts.inputs[name] for name in inputs}
        with metadata.damage_in():
            metadata.restore(found, parts, _put_tensor)
        return self._with_extras(passthrough, unknown)

    def _add_ops(self, tables: list[flat.Table], passthrough: Fields, found: Metadata, unknown: list[str]) -> None:
        reads = [read for table in tables if (read := self._read_op(table, unknown))]
        self._add_nodes(reads, found, self._quant_infos(passthrough, [read.node for read in reads]))

    def _with_extras(self, passthrough: Fields, unknown: list[str]) -> Parts:
        parts = self._parts
        parts.extras[EXTRA] = packed(
            schema().root, {**passthrough, "oplists": self._sources, "tensorName": self._names}
        )
        if unknown:
            parts.extras[UNKNOWN] = unknown[0].encode()
        return parts

    def _tensors(self, table: flat.Table, field: str) -> list[str]:
        """An input of −1 is left out."""
        indices, lowest = table.listed(field), -1 if field == "inputIndexes" else 0
        for index in indices:
            if not lowest <= index < len(self._names):
                raise table.refusal(field, f"there is no tensor {index}; the net has {len(self._names)}")
        return [self._names[index] if index >= 0 else "" for index in indices]

    def _read_op(self, table: flat.Table, unknown_in_net: list[str]) -> Read | None:
        inputs, outputs = self._tensors(table, "inputIndexes"), self._tensors(table, "outputIndexes")
        for name in outputs:
            if name in self._written:
                raise table.refusal("outputIndexes", f"tensor {name!r} is written twice")
            self._written.add(name)
        unknown: list[str] = []
        op = unpacked(table, unknown)
        with _blaming(table, "main", f"op {op.get('name') or next(iter(outputs), '')!r} ({op_name(op)})"):
            external.take_in(op, self._path)
            if op_name(op) not in SOURCES:
                read = read_node(op, inputs, outputs, unknown)
                if has_bodies(read.node):
                    return replace(read, node=with_bodies(read.node, self._subgraphs.body))
                self._subgraphs.are_still_named |= any(name.endswith("_graph") for name in read.node.attrs)
                return read
            unknown_in_net += unknown
            self._add_source(op, outputs)
        return None

    def _add_source(self, op: Fields, outputs: list[str]) -> None:
        expected = "Input" if op["type"] == "Input" else "Blob"
        if len(outputs) != 1 or op.get("main_type") != expected or "main" not in op:
            raise FormatError(f"it must have one output, and a parameter table of the kind {expected}")
        name, main = outputs[0], op["main"]
        if expected == "Input":
            self._parts.inputs[name], self._layouts[name] = input_info(main), str(main.get("dformat", GROUPED))
        else:
            self._parts.constants[name], self._layouts[name] = take_array(main), str(main.get("dataFormat", PLAIN))
        self._sources.append(op)

    def _quant_infos(self, passthrough: Fields, nodes: list[Node]) -> dict[str, Fields]:
        infos = {}
        for described in passthrough.get("extraTensorDescribe", ()):
            if not 0 <= (index := described.get("index", 0)) < len(self._names):
                raise self._root.refusal("extraTensorDescribe", f"there is no tensor {index}")
            infos[self._names[index]] = described.get("quantInfo", {})
        infos = handed_on(nodes, infos)
        for name, info in infos.items():
            if quantization := quantization_of(info):
                stated = self._parts.inputs if name in self._parts.inputs else self._parts.declared
                stated[name] = replace(stated.get(name, TensorInfo()), quantization=quantization)
        return infos

    def _add_nodes(self, reads: list[Read], found: Metadata, infos: dict[str, Fields]) -> None:
        parts, nodes = self._parts, []
        for read, node in zip(reads, with_unique_names([read.node for read in reads]), strict=True):
            stated = found.nodes.get(node.name, NodeMetadata())
            attrs = {name: value for name, value in node.attrs.items() if name not in stated.unset}
            attrs |= int8_range(node, read.is_packed, infos)
            attrs |= {"inputFormat": stated.input_format} if stated.input_format else {}
            outputs = tuple("" if name in stated.unused else name for name in node.outputs)
            nodes.append(replace(node, inputs=self._with_weights(node, read, stated), outputs=outputs, attrs=attrs))
        parts.nodes = in_run_order(nodes)
        layouts = propagated(parts, self._layouts)
        parts.nodes = [replace(node, attrs={**node.attrs, **layout_attrs(node, layouts)}) for node in parts.nodes]
        parts.extras[LAYOUTS] = json.dumps(layouts, separators=(",", ":")).encode()

    def _with_weights(self, node: Node, read: Read, stated: NodeMetadata) -> tuple[str, ...]:
        names = []
        for position, (field, array) in enumerate(read.weights):
            name = "".join(stated.weights[position : position + 1]) if stated.weights else None
            if array is None or (name == "" and not array.any()):
                names.append("")
            else:
                names.append(self._weight(name or usual_weight_name(node.name, field), array))
        inputs = [*node.inputs[:1], *names, *node.inputs[1:]]
        while names and inputs and not inputs[-1]:
            inputs.pop()
        return tuple(inputs)

    def _weight(self, wish: str, array: Array) -> str:
        """Several ops may hold a copy of what is one constant in the net."""
        constants = self._parts.constants
        if wish in constants and not array_change(constants[wish], array):
            return wish
        name = unused_name(wish, self._taken)
        self._taken.add(name)
        constants[name] = array
        return name

    def _outputs(self, named: list[str]) -> list[str]:
        """Old files name none. Theirs are the tensors that nothing reads."""
        if "" in named:
            raise self._root.refusal("outputName", "an output has no name")
        nodes = self._parts.nodes
        read = {name for node in nodes for name in node.inputs}
        unread = [name for node in nodes for name in node.outputs if name and name not in read]
        return list(dict.fromkeys(named)) or unread
