"""One net as a subgraph of a TFLite file."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError, placed
from opscope_engine.formats.metadata import Metadata, NodeMetadata, TensorFields
from opscope_engine.formats.tflite import tensors
from opscope_engine.formats.tflite.operands import blockwise, intermediates_for
from opscope_engine.formats.tflite.operators import attrs_of, node_keys, operator_fields
from opscope_engine.formats.tflite.passthrough import EXTRA, NO_BYTES, USUAL_OPSETS, opened
from opscope_engine.formats.tflite.sparsity import plain_rows, sparsified
from opscope_engine.formats.tflite.tensors import Fields
from opscope_engine.graph import Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.inference import completed
from opscope_engine.graph.order import with_unique_names
from opscope_engine.graph.scales import refuse_for_litert
from opscope_engine.graph.structure import Graph, defined_names, parts_of, subgraphs
from opscope_engine.ops.tflite.control import BODIES, INDEX_SUFFIX
from opscope_engine.ops.tflite.integer.blocks import SCALE_SLOTS
from opscope_engine.ops.tflite.options import enum_of
from opscope_engine.ops.tflite.recurrent import INTERMEDIATES, STATE_SLOTS
from opscope_engine.tensors import Array, TensorInfo

_RESOURCE = enum_of("Tensor", "type").numbers["RESOURCE"]
_HIGHEST_RANKS = {"PAD": 5, "PADV2": 5, "BATCH_MATMUL": 5}


@contextmanager
def _at_tensor(name: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"tensor {name!r}: {error}") from None


def _kept(node: Node) -> Fields:
    """The operator that the node came from, and its intermediates."""
    return opened(node._extras[EXTRA])["subgraphs"][0] if EXTRA in node._extras else {}


def _initialiser_index(node: Node) -> int | None:
    operators = _kept(node).get("operators") if node.op == "CALL_ONCE" else None
    return attrs_of(node.op, operators[0]).get("init_subgraph_index") if operators else None


def _node_metadata(node: Node, as_read: Node) -> NodeMetadata:
    unset = tuple(sorted(as_read.attrs.keys() - node.attrs.keys()))
    return NodeMetadata(node.name if node.name != as_read.name else "", unset=unset)


def _misread(info: TensorInfo, as_read: TensorInfo, is_input: bool) -> TensorFields:
    wrong: dict[str, Any] = {} if info.binding_id is None else {"binding_id": info.binding_id}
    if is_input and info.shape != as_read.shape:
        wrong["shape"] = info.shape
    if info.quantization and repr(info.quantization) != repr(as_read.quantization):
        wrong |= {"scale": info.quantization.scale, "axis": info.quantization.axis}
    return wrong


class SubgraphWriter:
    """Tensors that came from a file keep their order, and so mostly their indices."""

    def __init__(self, net: Net, old_graph: Fields, place_body: Callable[[Graph, int | None], int]) -> None:
        """`place_body` writes a node's subgraph, and gives its index. It is told where an initialiser lay before."""
        self._net, self._parts, self._old_graph, self._place_body = net, parts_of(net), old_graph, place_body
        self._old = {tensor.get("name", ""): tensor for tensor in self._old_graph["tensors"]}
        self._defined = defined_names(net)
        parts = self._parts
        mentioned = [name for node in parts.nodes for name in (*node.inputs, *node.outputs) if name]
        used = dict.fromkeys([*parts.inputs, *mentioned, *parts.constants, *parts.outputs])
        ordered = dict.fromkeys([*(name for name in self._old if name in used), *used])
        self._indices = {name: index for index, name in enumerate(ordered)}
        self._packed = {name for node in parts.nodes if node.op == "DENSIFY" for name in node.inputs}
        self._block_scales = {
            node.inputs[1]: name
            for node in parts.nodes
            if node.op in SCALE_SLOTS
            for name in filter(None, node.inputs[SCALE_SLOTS[node.op] :])
        }
        self._handles = {name for node in parts.nodes if node.op == "VAR_HANDLE" for name in node.outputs}
        self._states = {
            name
            for node in parts.nodes
            for slot, name in enumerate(node.inputs)
            if slot in STATE_SLOTS.get(node.op, ())
        }
        self._tensors: list[Fields] = []
        self._tensor_metadata: dict[str, TensorFields] = {}

    def written(self) -> tuple[Fields, Metadata]:
        parts = self._parts
        refuse_for_litert(current_analysis(self._net))
        for name in self._indices:
            with _at_tensor(name):
                self._tensors.append(self._tensor(name))
        nodes = list(map(self._with_indices, parts.nodes))
        operators = list(map(self._operator, nodes))
        graph = {
            **self._old_graph,
            "name": parts.name,
            "tensors": self._tensors,
            "inputs": [self._indices[name] for name in parts.inputs],
            "outputs": [self._indices[name] for name in parts.outputs],
            "operators": operators,
        }
        as_read = with_unique_names(
            [
                replace(node, name="", attrs=attrs_of(node.op, operator))
                for node, operator in zip(nodes, operators, strict=True)
            ]
        )
        return graph, Metadata(
            nodes=dict(zip(node_keys(nodes), map(_node_metadata, nodes, as_read), strict=True)),
            tensors=self._tensor_metadata,
            opsets=parts.opsets if parts.opsets != USUAL_OPSETS and not parts.nested else None,
            metadata=parts.metadata,
            positions=parts.positions,
        )

    def _with_indices(self, node: Node) -> Node:
        attrs = dict(node.attrs)
        for name in BODIES.get(node.op, ()):
            if name + INDEX_SUFFIX in attrs and name not in attrs:
                # The release left CALL_ONCE's subgraph among the passthrough fields, at this index.
                continue
            try:
                if name not in subgraphs(node):
                    raise FormatError("it is missing")
                attrs[name + INDEX_SUFFIX] = self._place_body(attrs.pop(name), _initialiser_index(node))
            except FormatError as error:
                raise placed(FormatError(f"in its {name}, {error}"), node.name, node.op) from None
        return replace(node, attrs=attrs)

    def _tensor(self, name: str) -> Fields:
        parts, old = self._parts, self._old.get(name, {})
        if name not in self._defined and not old:
            raise FormatError("nothing computes it, and it is no input or constant")
        stated = parts.inputs.get(name) or parts.declared.get(name, TensorInfo())
        info = self._net.tensors.get(name, stated)
        if name in parts.outputs or info.shape is None:
            info = completed(info, stated)
        tensor = self._with_details(tensors.fields_of(name, info, old))
        if name in self._handles or old.get("type") == _RESOURCE:
            tensor["type"] = _RESOURCE
        is_input = name in parts.inputs
        if wrong := _misread(info, tensors.info_of(tensor, name, is_input), is_input):
            self._tensor_metadata[name] = wrong
        if name in self._defined:
            tensor.pop("external_buffer", None)
        if name in parts.constants:
            return tensor | self._contents(name, info, old)
        if name in self._states and name in self._defined:
            raise FormatError("TFLite keeps the state of a recurrent op in a variable, so it must be a constant")
        return {**tensor, "buffer": NO_BYTES, "sparsity": None} if name in self._defined else tensor

    def _with_details(self, tensor: dict[str, Any]) -> dict[str, Any]:
        """Quantisation by blocks names other tensors, whose indices may have changed."""
        if scales := self._block_scales.get(tensor["name"]):
            count, values = math.prod(tensor.get("shape", ())), self._parts.constants.get(scales)
            if (
                values is None
                or not values.size
                or count % values.size
                or (values.dtype != np.float16 and scales not in self._old)
            ):
                raise FormatError(f"its scales {scales!r} must be a constant, with one float16 for each block")
            return {**tensor, "quantization": blockwise(self._indices[scales], count // values.size)}
        stored = tensor.get("quantization") or {}
        kind = enum_of("QuantizationParameters", "details_type").name_of(stored.get("details_type", 0))
        if kind not in ("BlockwiseQuantization", "MultiAxisQuantization") or stored.get("details") is None:
            return tensor
        details, old_names = dict(stored["details"]), list(self._old)
        for field in ("scales", "zero_points"):
            if 0 <= (index := details.get(field, 0)) < len(old_names):
                if old_names[index] not in self._indices:
                    raise FormatError(f"its {field} are in the tensor {old_names[index]!r}, which the net has lost")
                details[field] = self._indices[old_names[index]]
        return {**tensor, "quantization": {**stored, "details": details}}

    def _contents(self, name: str, info: TensorInfo, old: Fields) -> dict[str, Any]:
        array: Array = self._parts.constants[name]
        if name in self._states or old.get("is_variable"):
            if array.tobytes() != tensors.initial_state(name, array.shape, info).tobytes():
                raise FormatError("it is a variable, which TFLite always starts at zero")
            return {"is_variable": True, "buffer": NO_BYTES}
        form = old.get("sparsity") if tuple(old.get("shape", ())) == array.shape else None
        if form or name in self._packed:
            values, sparsity = sparsified(array, form or plain_rows(array.ndim))
            return {"buffer": values, "sparsity": sparsity}
        return {"buffer": tensors.stored_form(array), "sparsity": None}

    def _operator(self, node: Node) -> dict[str, Any]:
        try:
            self._check_bias(node)
            self._check_rank(node)
            if node.op in STATE_SLOTS and len(node.outputs) == 1 + len(STATE_SLOTS[node.op]) and not node._extras:
                raise FormatError("TFLite keeps its state in variables, and has no outputs for it")
            kept = _kept(node)
            options = {name: value for name, value in node.attrs.items() if name not in INTERMEDIATES}
            operator = operator_fields(node.op, options, (kept.get("operators") or [{}])[0])
            inner = intermediates_for(node.op, node.attrs, kept.get("tensors", ()))
        except FormatError as error:
            raise placed(error, node.name, node.op) from None
        for side, names in (("inputs", node.inputs[: SCALE_SLOTS.get(node.op)]), ("outputs", node.outputs)):
            operator[side] = [self._indices[name] if name else -1 for name in names]
        if inner:
            operator["intermediates"] = list(range(len(self._tensors), len(self._tensors) + len(inner)))
            self._tensors += inner
        return operator

    def _check_rank(self, node: Node) -> None:
        if (highest := _HIGHEST_RANKS.get(node.op)) and self._old.keys().isdisjoint(node.outputs):
            infos = (self._net.tensors.get(name, TensorInfo()) for name in node.inputs)
            if any(len(info.shape or ()) > highest for info in infos):
                raise FormatError(f"LiteRT has it for at most {highest} dimensions")

    def _check_bias(self, node: Node) -> None:
        """Files for microcontrollers may lack one, and are saved as they came."""
        is_new = self._old.keys().isdisjoint(node.outputs)
        if is_new and node.op in ("CONV_2D", "DEPTHWISE_CONV_2D") and not any(node.inputs[2:]):
            raise FormatError("LiteRT runs no convolution without a bias. Give it one of zeros.")
