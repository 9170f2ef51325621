"""An MNN file from a net. All weights go into that one file."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from opscope_engine import flat
from opscope_engine.errors import FormatError, placed
from opscope_engine.formats import metadata
from opscope_engine.formats.descriptor import Chunks
from opscope_engine.formats.metadata import Metadata, NodeMetadata, TensorFields
from opscope_engine.formats.mnn.blobs import blob_of, type_name
from opscope_engine.formats.mnn.layouts import PLAIN, agrees, demanded, layout_attrs, propagated, remembered
from opscope_engine.formats.mnn.lowering import lowered
from opscope_engine.formats.mnn.nodes import write_node
from opscope_engine.formats.mnn.passthrough import (
    DOMAIN,
    EXTRA,
    SUBGRAPH_KEY,
    UNKNOWN,
    USUAL_OPSETS,
    Fields,
    opened,
    put_texts,
)
from opscope_engine.formats.mnn.reader import input_info
from opscope_engine.formats.mnn.steps import handed_on, int8_range, quant_infos, quantization_of
from opscope_engine.formats.mnn.subgraphs import without_bodies
from opscope_engine.graph import Net
from opscope_engine.graph.structure import Graph, Node, Parts, free_names, names_in_use, parts_of, unused_name
from opscope_engine.ops.mnn.parameters import dtype_named, schema
from opscope_engine.tensors import TensorInfo


def write(net: Net) -> Chunks:
    parts = parts_of(net)
    if parts.functions or parts.nested:
        raise FormatError("MNN cannot hold local functions, or a subgraph on its own")
    if not parts.outputs:
        raise FormatError("the net has no outputs, and MNN would take every unread tensor for one")
    subgraphs = _Subgraphs(opened(schema().root, parts.extras.get(EXTRA)))
    fields, text = _fields(net, subgraphs)
    for key in parts.metadata:
        if key == metadata.KEY or key.startswith(SUBGRAPH_KEY):
            raise FormatError(f"the metadata key {key!r} is taken in an MNN file")
    put_texts(fields, parts.metadata | ({metadata.KEY: text} if text else {}) | subgraphs.texts)
    return flat.build(schema(), {**fields, "subgraphs": subgraphs.tables or None}).chunks()


class _Subgraphs:
    """Those of the file that is being written. MNN wants each before any that calls it."""

    def __init__(self, passthrough: Fields) -> None:
        _check_subgraphs(passthrough)
        self.tables: list[Fields] = list(passthrough.get("subgraphs", ()))
        self.texts: dict[str, str] = {}
        self._names: dict[Graph, str] = {}

    def add(self, body: Graph) -> str:
        """Its name in the file."""
        assert isinstance(body, Net)
        if body not in self._names:
            if outer := free_names(body):
                raise FormatError(f"its subgraph reads {outer[0]!r} from outside, which MNN can only pass as an input")
            fields, text = _fields(body, self)
            name = self._names[body] = unused_name(body.name, {table.get("name", "") for table in self.tables})
            indices = {tensor: index for index, tensor in enumerate(fields["tensorName"])}
            sides = {side: [indices[each] for each in getattr(parts_of(body), side)] for side in ("inputs", "outputs")}
            contents = {"tensors": fields["tensorName"], "nodes": fields["oplists"]}
            self.tables.append(
                {"name": name, **sides, **contents, "extraTensorDescribe": fields["extraTensorDescribe"]}
            )
            self.texts |= {SUBGRAPH_KEY + name: text} if text else {}
        return self._names[body]


def _fields(net: Net, subgraphs: _Subgraphs) -> tuple[Fields, str]:
    """The table of a net, and our metadata on it."""
    parts = parts_of(net)
    if UNKNOWN in parts.extras:
        raise FormatError(f"{parts.extras[UNKNOWN].decode(errors='replace')} is from a newer MNN, and would be lost")
    layouts = _layouts(parts)
    if any(node.domain != DOMAIN for node in parts.nodes):
        net, layouts = lowered(net, layouts)
    return _Writer(net, layouts, subgraphs).fields()


def _layouts(parts: Parts) -> dict[str, str]:
    """Inputs and constants keep the layout that they had in their file, unless an edit has made it wrong."""
    old, wishes = remembered(parts), demanded(parts)
    for given in (wishes | old, old | wishes):
        layouts = propagated(parts, {name: given.get(name, PLAIN) for name in (*parts.inputs, *parts.constants)})
        misled = [node for node in parts.nodes if not agrees(node, layouts, old)]
        if not misled:
            return layouts
    node = misled[0]
    cause = f"MNN would hold {node.inputs[0]!r} as {layouts[node.inputs[0]]}, which this node does not expect"
    raise placed(FormatError(f"{cause}. Put a ConvertTensor before it."), node.name, node.op)


class _Writer:
    def __init__(self, net: Net, layouts: Mapping[str, str], subgraphs: _Subgraphs) -> None:
        self._subgraphs = subgraphs
        self._net, self._parts, self._layouts = net, parts_of(net), layouts
        self._passthrough = opened(schema().root, self._parts.extras.get(EXTRA)) or {"sourceType": "ONNX"}
        old_names = dict(enumerate(self._passthrough.get("tensorName", [])))
        self._sources = {
            old_names.get(index): op
            for op in self._passthrough.get("oplists", [])
            for index in op.get("outputIndexes", ())
        }
        self._described = {
            old_names.get(entry.get("index", 0), ""): entry
            for entry in self._passthrough.get("extraTensorDescribe", [])
        }
        kept = {name: entry["quantInfo"] for name, entry in self._described.items() if "quantInfo" in entry}
        self._infos = quant_infos(self._parts, handed_on(self._parts.nodes, kept))
        self._as_read = handed_on(self._parts.nodes, self._infos)
        self._taken = names_in_use(net)
        self._indices: dict[str, int] = {}
        self._node_metadata: dict[str, NodeMetadata] = {}

    def fields(self) -> tuple[Fields, str]:
        parts = self._parts
        ops = [self._input(name, info) for name, info in parts.inputs.items()]
        computing = list(map(self._op, parts.nodes))
        read = {name for node in parts.nodes for name in node.inputs}
        # A constant that only lies inside ops needs none of its own.
        own = [name for name in parts.constants if name in self._indices or name in parts.outputs or name not in read]
        ops += [*map(self._constant, own), *computing]
        fields = {
            **self._passthrough,
            "bizCode": None if parts.name == "net" else parts.name,
            "oplists": ops,
            "outputName": parts.outputs,
            "extraTensorDescribe": self._descriptions() or None,
            "tensorName": list(self._indices),
            "tensorNumber": len(self._indices) if self._passthrough.get("tensorNumber") else 0,
        }
        stated = Metadata(
            nodes=self._node_metadata,
            tensors=self._tensor_metadata(),
            int64=tuple(name for name in own if parts.constants[name].dtype == np.int64),
            opsets=None if parts.opsets == USUAL_OPSETS else parts.opsets,
            overridable=tuple(name for name in parts.overridable if name in parts.constants),
            positions=parts.positions,
        )
        return fields, metadata.encoded(replace(stated, metadata=parts.metadata) if parts.nested else stated)

    def _index(self, name: str) -> int:
        return self._indices.setdefault(name, len(self._indices)) if name else -1

    def _source(self, name: str, kinds: tuple[str, ...], table: str, main: Fields) -> Fields:
        old = self._sources.get(name, {})
        op = old if old.get("type") in kinds else {"type": kinds[0], "name": name}
        return {**op, "outputIndexes": [self._index(name)], "main_type": table, "main": main}

    def _input(self, name: str, info: TensorInfo) -> Fields:
        if info.shape is None:
            raise FormatError(f"input {name!r} has no stated rank, which MNN needs. Give it a shape.")
        old = self._sources.get(name, {}).get("main", {}).get("dtype")
        kind = type_name(info.dtype, f"input {name!r}")
        main: Fields = {
            "dtype": old if old and dtype_named(old) == info.dtype else kind,
            "dformat": self._layouts[name],
        }
        if info.shape:
            main["dims"] = [size if isinstance(size, int) else -1 for size in info.shape]
        return self._source(name, ("Input",), "Input", main)

    def _constant(self, name: str) -> Fields:
        old = self._sources.get(name, {}).get("main", {})
        blob = blob_of(self._parts.constants[name], old, self._layouts.get(name, PLAIN), name)
        return self._source(name, ("Const", "TrainableParam"), "Blob", blob)

    def _op(self, node: Node) -> Fields:
        try:
            named, aliases = without_bodies(node, self._subgraphs.add)
            written = write_node(named, self._parts.constants)
            written.op.get("main", {}).update(aliases)
            if int8_range(node, written.is_packed, self._as_read).get("int8Range") != node.attrs.get("int8Range"):
                raise FormatError(
                    "MNN runs it in int8 exactly if its tensors have or inherit a scale and any weight is packed and "
                    "unedited, which its attribute int8Range does not match. After editing the weight, take int8Range "
                    "away. A new node needs it, and a quantisation on its output."
                )
            outputs = [name or self._spare(f"{node.name}/unused") for name in node.outputs]
            op = {
                **written.op,
                "inputIndexes": list(map(self._index, written.inputs)),
                "outputIndexes": list(map(self._index, outputs)),
            }
        except FormatError as error:
            raise placed(error, node.name, node.op) from None
        is_implied = "inputFormat" in layout_attrs(node, self._layouts)
        self._node_metadata[node.name] = replace(
            written.metadata,
            unused=tuple(name for name in outputs if name not in node.outputs),
            input_format=None if is_implied else node.attrs.get("inputFormat"),
        )
        return op

    def _spare(self, wish: str) -> str:
        self._taken.add(name := unused_name(wish, self._taken))
        return name

    def _descriptions(self) -> list[Fields]:
        entries = []
        for name, index in self._indices.items():
            old = self._described.get(name, {})
            if old.get("regions"):
                raise FormatError(f"tensor {name!r} is a view in a static model, which opscope cannot write")
            if old or name in self._infos:
                entries.append({**old, "index": index, "quantInfo": self._infos.get(name)})
        return entries

    def _tensor_metadata(self) -> Mapping[str, TensorFields]:
        parts, stated = self._parts, {}
        inferred, outputs = self._net.tensors, self._net.outputs
        for name, info in (dict.fromkeys(self._as_read, TensorInfo()) | parts.declared | parts.inputs).items():
            in_file = quantization_of(self._as_read.get(name, {})) if name in self._indices else None
            as_read = TensorInfo(quantization=in_file)
            if name in parts.inputs:
                as_read = replace(input_info(self._input(name, info)["main"]), quantization=in_file)
            elif name not in outputs or not self._is_hearsay(name, str(outputs[name]) != str(inferred.get(name))):
                info = replace(info, shape=None, dtype=None)
            if info != as_read:
                stated[name] = {key: value for key, value in vars(info).items() if value is not None}
        return stated

    def _is_hearsay(self, name: str, says_more: bool) -> bool:
        """Whether what is stated of an output would not be inferred again."""
        problems = self._net.problems
        return says_more or any(name in node.outputs and node.name in problems for node in self._parts.nodes)


def _check_subgraphs(passthrough: Fields) -> None:
    for graph in passthrough.get("subgraphs", []):
        if any(len(op.get("main", {}).get("external", ())) > 1 for op in graph.get("nodes", [])):
            raise FormatError(f"subgraph {graph.get('name')!r} has weights in another file, which would be lost")
