"""What a net has and another format has no field for. It travels as JSON, in a place that the runtime ignores.

A writer states only what its reader would not arrive at by itself, so most files need none. Files outlive releases:
a key may be added here, but none may change its meaning.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.errors import FormatError, OpscopeError
from opscope_engine.graph.arguments import checked_binding_id, checked_dtype, checked_name, checked_shape
from opscope_engine.graph.structure import Parts, Place
from opscope_engine.tensors import Quantization, TensorInfo, frozen_copy

KEY = "opscope"

TensorFields: TypeAlias = Mapping[str, Any]
"""Some fields of a `TensorInfo`; or `scale` and `axis`, where the file has only rounded a quantisation."""


@dataclass(frozen=True)
class NodeMetadata:
    name: str = ""
    weights: tuple[str, ...] = ()
    """The names of the constants that lie inside the op."""
    unset: tuple[str, ...] = ()
    """Attributes that the node leaves at their defaults."""
    unused: tuple[str, ...] = ()
    """Outputs that the op must have, and the node leaves out."""
    input_format: str | None = None
    """One that the node states although it makes no difference."""


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The fields are the JSON's keys."""

    name: str | None = None
    nodes: Mapping[str, NodeMetadata] = field(default_factory=dict)
    tensors: Mapping[str, TensorFields] = field(default_factory=dict)
    binding_ids: Mapping[str, int] = field(default_factory=dict)
    quantization: Mapping[str, Quantization] = field(default_factory=dict)
    """This and `binding_ids` each hold one field of `tensors`, for a format that lacks no others."""
    int64: tuple[str, ...] = ()
    """Constants that were narrowed."""
    opsets: Mapping[str, int] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    overridable: tuple[str, ...] = ()
    positions: Mapping[Place, tuple[float, float]] = field(default_factory=dict)


def encoded(stated: Metadata | Mapping[int, Metadata]) -> str:
    """Of one graph, or of several by their indices. It is empty if there is nothing to say."""
    if isinstance(stated, Metadata):
        fields = _as_json(stated)
    else:
        fields = _filled({str(index): _as_json(graph) for index, graph in stated.items()})
    return json.dumps(fields, separators=(",", ":"), default=_value_as_json) if fields else ""


def _as_json(stated: Metadata) -> dict[str, Any]:
    nodes = _filled({key: _filled(vars(node)) for key, node in stated.nodes.items()})
    return _filled({**vars(stated), "nodes": nodes, "positions": position_rows(stated.positions)})


def _filled(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _value_as_json(value: Any) -> Any:
    return value.name if isinstance(value, np.dtype) else asdict(value)


def position_rows(positions: Mapping[Place, tuple[float, float]]) -> list[list[Any]]:
    """Each is `[kind, name, x, y]`."""
    return [[*place, *point] for place, point in sorted(positions.items())]


def positions_from(rows: Iterable[Any]) -> dict[Place, tuple[float, float]]:
    """A row that no canvas could show is left out."""
    return {
        (kind, str(name)): (float(x), float(y))
        for kind, name, x, y in rows
        if kind in ("node", "input", "output", "constant") and math.isfinite(x) and math.isfinite(y)
    }


@contextmanager
def damage_in(where: str = f"the metadata {KEY!r}") -> Iterator[None]:
    """For around `decoded` and `restore`, which fail in many ways on JSON that is not as it was written."""
    try:
        yield
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError, OpscopeError) as error:
        raise FormatError(f"{where} is damaged: {error}") from None


def decoded(text: str | bytes, graph: int | None = None) -> Metadata:
    found = json.loads(text) if graph is None else json.loads(text).get(str(graph), {})
    return Metadata(
        name=str(found["name"]) if "name" in found else None,
        nodes={key: _node(**fields) for key, fields in found.get("nodes", {}).items()},
        tensors={name: _tensor(fields) for name, fields in found.get("tensors", {}).items()},
        binding_ids={name: _CHECKS["binding_id"](number) for name, number in found.get("binding_ids", {}).items()},
        quantization={name: Quantization(**fields) for name, fields in found.get("quantization", {}).items()},
        int64=_names(found.get("int64", ())),
        opsets={domain: int(np.int32(version)) for domain, version in found.get("opsets", {}).items()} or None,
        metadata={key: str(value) for key, value in found.get("metadata", {}).items()},
        overridable=_names(found.get("overridable", ())),
        positions=positions_from(found.get("positions", ())),
    )


def _names(names: Any) -> tuple[str, ...]:
    return tuple(name and checked_name(name, "a tensor") for name in map(str, names))


def _node(name: Any = "", weights: Any = (), unset: Any = (), unused: Any = (), input_format: Any = "") -> NodeMetadata:
    name = "" if name == "" else checked_name(name, "a node")
    return NodeMetadata(name, _names(weights), _names(unset), _names(unused), str(input_format) or None)


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "shape": checked_shape,
    "dtype": checked_dtype,
    "binding_id": checked_binding_id,
    "quantization": lambda stated: Quantization(*stated) if isinstance(stated, list) else Quantization(**stated),
    "scale": lambda stated: Quantization(stated).scale,
    "axis": lambda stated: Quantization(1, axis=stated).axis,
}


def _tensor(fields: TensorFields) -> TensorFields:
    return {key: None if value is None else _CHECKS[key](value) for key, value in fields.items()}


def _overrule(parts: Parts, name: str, fields: TensorFields) -> None:
    infos = parts.inputs if name in parts.inputs else parts.declared
    infos[name] = replace(infos.get(name, TensorInfo()), **fields)


def restore(found: Metadata, parts: Parts, put_tensor: Callable[[Parts, str, TensorFields], None] = _overrule) -> None:
    """All but `nodes`, which a reader needs as it makes them. `put_tensor` may let the file win where they differ."""
    if found.name is not None:
        parts.name = found.name
    if found.opsets is not None:
        parts.opsets = dict(found.opsets)
    parts.metadata.update(found.metadata)
    parts.positions.update(found.positions)
    parts.overridable += [name for name in found.overridable if name in parts.constants]
    for name in found.int64:
        if name in parts.constants and parts.constants[name].dtype == np.int32:
            parts.constants[name] = frozen_copy(parts.constants[name].astype(np.int64))
    for name, fields in found.tensors.items():
        put_tensor(parts, name, fields)
    for name, number in found.binding_ids.items():
        put_tensor(parts, name, {"binding_id": number})
    for name, quantization in found.quantization.items():
        put_tensor(parts, name, {"quantization": quantization})
