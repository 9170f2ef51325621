"""One subgraph of a TFLite file, as the parts of a net."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.flat import Table
from opscope_engine.formats import metadata
from opscope_engine.formats.metadata import Metadata, NodeMetadata, TensorFields
from opscope_engine.formats.tflite import tensors
from opscope_engine.formats.tflite.operands import block_scales, intermediate_attrs
from opscope_engine.formats.tflite.operators import attrs_of, node_keys, op_of
from opscope_engine.formats.tflite.passthrough import EXTRA, NO_BYTES, USUAL_OPSETS, file_bytes
from opscope_engine.formats.tflite.tensors import Fields
from opscope_engine.graph import Node
from opscope_engine.graph.arguments import checked_quantization
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import OpaqueAttribute, Parts
from opscope_engine.ops.tflite.integer.blocks import SCALE_SLOTS
from opscope_engine.ops.tflite.options import DOMAIN, OPTION_UNIONS
from opscope_engine.tensors import Quantization, TensorInfo


@contextmanager
def blaming(table: Table, field: str, subject: str) -> Iterator[None]:
    try:
        yield
    except (FormatError, UnsupportedError) as error:
        raise table.refusal(field, f"{subject}{error}") from None


class SubgraphReader:
    def __init__(self, table: Table, graph: Fields) -> None:
        """The table tells where a fault lies, and `graph` is the same as plain values."""
        self._table, self._graph = table, graph
        self._tensors: list[Fields] = self._graph["tensors"]
        self._names = tensors.tensor_names(tensor.get("name") for tensor in self._tensors)

    def parts(self) -> Parts:
        """The nodes are in the file's order, and have no names yet."""
        inputs = self._listed(self._table, "inputs")
        parts = Parts(self._graph.get("name", "main"), opsets=dict(USUAL_OPSETS))
        parts.outputs = self._listed(self._table, "outputs")
        written = set(inputs)
        for table, operator in zip(self._table.listed("operators"), self._graph["operators"], strict=True):
            parts.nodes.append(node := self._node(table, operator))
            for name in filter(None, node.outputs):
                if name in written:
                    raise table.refusal("outputs", f"{node.op} writes the tensor {name!r}, which already exists")
                written.add(name)
        used = {*written, *parts.outputs, *(name for node in parts.nodes for name in node.inputs)}
        for name, table, tensor in zip(self._names, self._table.listed("tensors"), self._tensors, strict=True):
            if name in used or len(tensor["buffer"]):
                with blaming(table, "shape", f"tensor {name!r}: "):
                    parts.declared[name] = tensors.info_of(tensor, name, name in inputs)
                    if name not in written:
                        _add_constant(parts, name, tensor)
        parts.inputs = {name: parts.declared.pop(name) for name in dict.fromkeys(inputs)}
        return parts

    def _indices(self, table: Table, field: str, lowest: int = 0) -> list[int]:
        for index in (indices := table.listed(field)):
            if not lowest <= index < len(self._names):
                raise table.refusal(field, f"there is no tensor {index}; the subgraph has {len(self._names)}")
        return indices

    def _listed(self, table: Table, field: str, lowest: int = 0) -> list[str]:
        return ["" if index < 0 else self._names[index] for index in self._indices(table, field, lowest)]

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
        if op in SCALE_SLOTS and 2 <= len(inputs) <= SCALE_SLOTS[op] and inputs[1]:
            scales = block_scales(self._tensors[table["inputs"][1]], self._tensors)
            if scales is not None:
                inputs = (*inputs, *[""] * (SCALE_SLOTS[op] - len(inputs)), self._names[scales])
        return Node("", op, inputs, outputs, attrs | intermediate_attrs(op, inner), DOMAIN, _extras={EXTRA: extra})

    def passthrough(self, parts: Parts) -> Fields:
        kept = [
            {**tensor, "name": name, "buffer": NO_BYTES if name in parts.constants else tensor["buffer"]}
            for name, tensor in zip(self._names, self._tensors, strict=True)
        ]
        return {**self._graph, "tensors": kept, "operators": []}


def _add_constant(parts: Parts, name: str, tensor: Fields) -> None:
    """A tensor of an unknown type, or whose contents lie in another file, stays undefined. That marks its readers."""
    info = parts.declared[name]
    if info.dtype is None or tensor.get("external_buffer"):
        return
    if len(tensor["buffer"]) or tensor.get("sparsity") or 0 in tensor.get("shape", ()):
        parts.constants[name] = tensors.array_of(tensor, tensor["buffer"])
    elif tensor.get("is_variable") and info.dtype.kind != "O":
        parts.constants[name] = tensors.initial_state(name, tensors.stored_shape(tensor), info)


def restore(found: Metadata, parts: Parts) -> None:
    """The nodes of `parts` are in the file's order, and have no names yet."""
    for position, (key, node) in enumerate(zip(node_keys(parts.nodes), parts.nodes, strict=True)):
        stated = found.nodes.get(key, NodeMetadata())
        attrs = {name: value for name, value in node.attrs.items() if name not in stated.unset}
        parts.nodes[position] = replace(node, name=stated.name, attrs=attrs)
    metadata.restore(found, parts, _put_tensor)


def _put_tensor(parts: Parts, name: str, fields: TensorFields) -> None:
    """Our metadata only refines the file. If another tool has changed the tensor since, the file wins."""
    infos = parts.inputs if name in parts.inputs else parts.declared
    if name not in infos:
        return
    info = replace(infos[name], binding_id=fields.get("binding_id"))
    if "shape" in fields and compatible(info, TensorInfo(fields["shape"])):
        info = replace(info, shape=fields["shape"])
    if "scale" in fields and info.quantization:
        exact = Quantization(fields["scale"], info.quantization.zero_point, fields["axis"])
        with np.errstate(over="ignore"):
            if np.array_equal(np.array(exact.scale, np.float32), info.quantization.scale):
                info = replace(info, quantization=checked_quantization(exact, info.shape))
    infos[name] = info
