"""What a net has and TFLite has no field for. It travels as JSON in an entry of the metadata, which runtimes ignore.

Only what the reader would not arrive at by itself is noted, so most files need no such entry.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.formats.positions import position_rows, positions_from
from opscope_engine.graph.arguments import checked_binding_id, checked_name, checked_quantization, checked_shape
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import Node, Parts
from opscope_engine.ops.tflite.options import DOMAIN
from opscope_engine.tensors import Quantization, TensorInfo

NAME = "opscope"
USUAL_OPSETS = {DOMAIN: 1}


def node_note(node: Node, as_read: Node) -> dict[str, Any]:
    note = {
        "name": node.name if node.name != as_read.name else None,
        "unset": sorted(as_read.attrs.keys() - node.attrs.keys()),
    }
    return {key: value for key, value in note.items() if value}


def tensor_note(info: TensorInfo, as_read: TensorInfo, is_input: bool) -> dict[str, Any]:
    note: dict[str, Any] = {} if info.binding_id is None else {"binding_id": info.binding_id}
    if is_input and info.shape != as_read.shape:
        note["shape"] = info.shape
    if info.quantization and repr(info.quantization) != repr(as_read.quantization):
        note |= {"scale": info.quantization.scale, "axis": info.quantization.axis}
    return note


def notes_of(
    parts: Parts, nodes: Sequence[Mapping[str, Any]], tensors: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    notes = {
        "nodes": {place: note for place, note in zip(_node_keys(parts.nodes), nodes, strict=True) if note},
        "tensors": {name: note for name, note in tensors.items() if note},
        "opsets": parts.opsets if parts.opsets != USUAL_OPSETS and not parts.nested else None,
        "metadata": parts.metadata,
        "positions": position_rows(parts.positions),
    }
    return {key: value for key, value in notes.items() if value}


def notes_bytes(by_subgraph: Mapping[int, Mapping[str, Any]]) -> bytes:
    kept = {index: notes for index, notes in by_subgraph.items() if notes}
    return json.dumps(kept, separators=(",", ":")).encode() if kept else b""


def _node_keys(nodes: Sequence[Node]) -> list[str]:
    """A node's first output still finds it after another tool has added or removed nodes."""
    return [next(filter(None, node.outputs), f"#{position}") for position, node in enumerate(nodes)]


def apply_notes(raw: bytes, subgraph: int, parts: Parts) -> None:
    """The nodes of `parts` are in the file's order, and have no names yet."""
    try:
        notes = json.loads(raw).get(str(subgraph), {})
        by_node = notes.get("nodes", {})
        keys = _node_keys(parts.nodes)
        parts.nodes = [_noted_node(node, by_node.get(key, {})) for key, node in zip(keys, parts.nodes, strict=True)]
        for name, note in notes.get("tensors", {}).items():
            for infos in (parts.inputs, parts.declared):
                if name in infos:
                    infos[name] = _noted_info(infos[name], note)
        if "opsets" in notes:
            parts.opsets = {domain: int(np.int32(version)) for domain, version in notes["opsets"].items()}
        parts.metadata = {key: str(value) for key, value in notes.get("metadata", {}).items()}
        parts.positions |= positions_from(notes.get("positions", ()))
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError, InvalidError) as error:
        raise FormatError(f"the metadata {NAME!r} is damaged: {error}") from None


def _noted_node(node: Node, note: Mapping[str, Any]) -> Node:
    attrs = {name: value for name, value in node.attrs.items() if name not in note.get("unset", ())}
    return replace(node, name=checked_name(note["name"], "a node") if "name" in note else "", attrs=attrs)


def _noted_info(info: TensorInfo, note: Mapping[str, Any]) -> TensorInfo:
    """A note only refines the file. If another tool has changed the tensor since, the file wins."""
    info = replace(info, binding_id=checked_binding_id(note.get("binding_id")))
    if "shape" in note and compatible(info, TensorInfo(shape := checked_shape(note["shape"]))):
        info = replace(info, shape=shape)
    if "scale" in note and info.quantization:
        exact = Quantization(note["scale"], info.quantization.zero_point, note["axis"])
        with np.errstate(over="ignore"):
            if np.array_equal(np.array(exact.scale, np.float32), info.quantization.scale):
                info = replace(info, quantization=checked_quantization(exact, info.shape))
    return info
