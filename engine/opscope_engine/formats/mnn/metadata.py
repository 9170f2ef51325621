"""What a net has and MNN has no field for. It travels as JSON in the metadata, which MNN keeps and ignores.

Only what the reader would not arrive at by itself is noted, so most files need no such entry.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError, OpscopeError
from opscope_engine.flat.schema import TableType
from opscope_engine.formats.mnn.passthrough import DOMAIN, Fields, opened, packed
from opscope_engine.formats.positions import position_rows, positions_from
from opscope_engine.graph import arguments
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.net import DEFAULT_OPSET
from opscope_engine.graph.structure import Parts, Place
from opscope_engine.ops.mnn.parameters import parameter_tables
from opscope_engine.tensors import Quantization, TensorInfo, frozen_copy

_KEY = "opscope"
USUAL_OPSETS = {"": DEFAULT_OPSET, DOMAIN: 1}


@dataclass(frozen=True)
class NodeNote:
    weights: tuple[str, ...] | None = None
    """The names of the constants that lie inside the op."""
    unset: tuple[str, ...] = ()
    """Attributes that the node leaves at their defaults."""
    unused: tuple[str, ...] = ()
    """Outputs that the op must have, and the node leaves out."""
    input_format: str | None = None
    """One that the node states although it makes no difference."""


@dataclass(frozen=True)
class Notes:
    nodes: Mapping[str, NodeNote] = field(default_factory=dict)
    tensors: Mapping[str, TensorInfo] = field(default_factory=dict)
    int64: tuple[str, ...] = ()
    """Constants that were narrowed."""
    opsets: Mapping[str, int] | None = None
    positions: Mapping[Place, tuple[float, float]] = field(default_factory=dict)
    overridable: tuple[str, ...] = ()


def _metadata_table() -> TableType:
    return parameter_tables()["Extra"]


def take_metadata(net: Fields) -> tuple[dict[str, str], Notes]:
    """The entries that are text. Others stay, as does a buffer that holds something else."""
    info = net.get("extraInfo", {})
    try:
        extra = opened(_metadata_table(), info["buffer"].tobytes())
    except (KeyError, FormatError):
        return {}, Notes()
    entries = extra.get("attr", [])
    metadata = {entry["key"]: entry["s"] for entry in entries if {"key", "s"} <= entry.keys()}
    extra["attr"] = [entry for entry in entries if not {"key", "s"} <= entry.keys()]
    info["buffer"] = packed(_metadata_table(), extra) if any(extra.values()) else None
    return metadata, _parsed(metadata.pop(_KEY, "{}"))


def put_metadata(net: Fields, metadata: Mapping[str, str], notes: Notes) -> None:
    if _KEY in metadata:
        raise FormatError(f"the metadata key {_KEY!r} is taken in an MNN file")
    texts = {**metadata, _KEY: _text(notes)} if notes != Notes() else metadata
    if texts:
        info = net.setdefault("extraInfo", {})
        extra = opened(_metadata_table(), info["buffer"].tobytes() if "buffer" in info else None)
        entries = [*extra.get("attr", []), *({"key": key, "s": text} for key, text in texts.items())]
        info["buffer"] = packed(_metadata_table(), {**extra, "attr": entries})


def _text(notes: Notes) -> str:
    def stated(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if value is not None and (value != () or key == "shape")}

    fields = {
        "nodes": {name: stated(asdict(note)) for name, note in notes.nodes.items()},
        "tensors": {
            name: stated(asdict(info) | {"dtype": None if info.dtype is None else info.dtype.name})
            for name, info in notes.tensors.items()
        },
        "int64": notes.int64,
        "opsets": notes.opsets,
        "overridable": notes.overridable,
        "positions": position_rows(notes.positions),
    }
    return json.dumps({key: value for key, value in fields.items() if value}, separators=(",", ":"))


def _parsed(text: str) -> Notes:
    try:
        found = json.loads(text)
        opsets = found.get("opsets")
        return Notes(
            {name: _node_note(**note) for name, note in found.get("nodes", {}).items()},
            {name: _tensor_note(**note) for name, note in found.get("tensors", {}).items()},
            _names(found.get("int64", ())),
            opsets and {domain: int(np.int32(version)) for domain, version in opsets.items()},
            positions_from(found.get("positions", ())),
            _names(found.get("overridable", ())),
        )
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, OpscopeError) as error:
        raise FormatError(f"the metadata {_KEY!r} is damaged: {error}") from None


def _names(names: Any) -> tuple[str, ...]:
    return tuple(name and arguments.checked_name(name, "a tensor") for name in map(str, names))


def _node_note(weights: Any = None, unset: Any = (), unused: Any = (), input_format: Any = None) -> NodeNote:
    return NodeNote(weights and _names(weights), _names(unset), _names(unused), input_format and str(input_format))


def _tensor_note(shape: Any = None, dtype: Any = None, quantization: Any = None, binding_id: Any = None) -> TensorInfo:
    return TensorInfo(
        arguments.checked_shape(shape),
        arguments.checked_dtype(dtype),
        Quantization(**quantization) if quantization else None,
        arguments.checked_binding_id(binding_id),
    )


def apply_notes(notes: Notes, parts: Parts) -> None:
    """Those on nodes aside. A note only refines the file: if another tool has changed an input since, the file wins."""
    parts.opsets = dict(notes.opsets or USUAL_OPSETS)
    parts.positions = dict(notes.positions)
    parts.overridable = [name for name in notes.overridable if name in parts.constants]
    for name in notes.int64:
        if name in parts.constants and parts.constants[name].dtype == np.int32:
            parts.constants[name] = frozen_copy(parts.constants[name].astype(np.int64))
    for name, noted in notes.tensors.items():
        if name not in parts.inputs:
            parts.declared[name] = noted
        elif compatible(noted, parts.inputs[name]):
            parts.inputs[name] = replace(noted, dtype=parts.inputs[name].dtype)
