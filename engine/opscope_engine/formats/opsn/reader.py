"""From an .opsn file to a `Net`, whose weights stay where they are."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from opscope_engine import flat
from opscope_engine.containers import OPTIONAL, SEQUENCE, container_of
from opscope_engine.flat import Table
from opscope_engine.formats.content import Content
from opscope_engine.formats.node_limit import check_listed_nodes
from opscope_engine.formats.opsn.dtypes import dtype_named
from opscope_engine.formats.opsn.header import check_version, schema
from opscope_engine.formats.opsn.invariants import first_flaw
from opscope_engine.graph import Net, Node
from opscope_engine.graph.functions import constant_of
from opscope_engine.graph.order import in_run_order
from opscope_engine.graph.structure import (
    AttributeReference,
    Function,
    FunctionKey,
    OpaqueAttribute,
    Parts,
    Place,
    from_parts,
)
from opscope_engine.tensors import MAX_RANK, Array, Dim, DType, Quantization, TensorInfo, shape_text

T = TypeVar("T")


def read(content: Content) -> Net:
    check_version(content.data)
    check_listed_nodes(content.data, schema(), ["graph", "nodes"])
    return net_of(content.data, flat.view(content.data, schema()))


def net_of(data: flat.Buffer, model: Table) -> Net:
    """`model` is the root of `data`, verified."""
    return _Reader(data, model["data_offset"], {}).graph(model["graph"])


def _keyed(tables: Iterable[Table], field: str, decode: Callable[[Table], T]) -> dict[str, T]:
    found = {}
    for table in tables:
        if (key := table[field] or "") in found:
            raise table.refusal(field, f"{key!r} is listed twice")
        found[key] = decode(table)
    return found


@dataclass(frozen=True)
class _Reader:
    data: flat.Buffer
    data_offset: int
    functions: dict[FunctionKey, Function]

    def graph(self, graph: Table) -> Net:
        reader = self if graph.position("functions") is None else self._with_functions(graph["functions"])
        parts = Parts(
            name=graph["name"] or "",
            inputs=_keyed(graph.listed("inputs"), "name", _info),
            outputs=graph.listed("outputs"),
            constants=_keyed(graph.listed("constants"), "name", lambda constant: self._array(constant["tensor"])),
            nodes=list(map(reader._node, graph.listed("nodes"))),
            opsets=_keyed(graph.listed("opsets"), "domain", lambda opset: opset["version"]),
            functions=reader.functions,
            declared=_keyed(graph.listed("declared"), "name", _info),
            overridable=graph.listed("overridable"),
            positions=_positions(graph),
            metadata=_keyed(graph.listed("metadata"), "key", lambda entry: entry["value"] or ""),
            extras=_extras(graph),
            nested=graph["nested"],
        )
        if flaw := first_flaw(parts):
            field, index, cause = flaw
            entry = graph[field][index]
            raise entry.refusal("name", cause) if isinstance(entry, Table) else graph.refusal(field, cause)

        # We write neither `Constant` nodes nor nodes out of order, but other writers may.
        computed = []
        for node in parts.nodes:
            if (constant := constant_of(node)) is None:
                computed.append(node)
            else:
                parts.constants[node.outputs[0]] = constant
        parts.nodes = in_run_order(computed)
        return from_parts(Net, parts)

    def _with_functions(self, functions: list[Table]) -> "_Reader":
        reader = replace(self, functions={})
        for function in functions:
            key = (function["domain"] or "", function["name"], function["overload"] or "")
            if key in reader.functions:
                raise function.refusal("name", f"the function {key[1]!r} is defined twice")
            defaults = _keyed(function.listed("attributes"), "name", reader._default)
            reader.functions[key] = Function(reader.graph(function["body"]), defaults)
        return reader

    def _node(self, node: Table) -> Node:
        return Node(
            node["name"],
            node["op"],
            tuple(node.listed("inputs")),
            tuple(node.listed("outputs")),
            _keyed(node.listed("attributes"), "name", self._value),
            node["domain"] or "",
            node["overload"] or "",
            _extras(node),
        )

    def _default(self, attribute: Table) -> Any:
        return self._value(attribute) if attribute["value_type"] else None

    def _value(self, holder: Table) -> Any:
        value = holder["value"]
        match value.type.name if value else None:
            case "IntValue" | "BoolValue":
                return value["value"]
            case "FloatValue" if value["value"] is not None:
                return _floats([value["value"]], value["single"])[0]
            case "TextValue":
                return value["text"] or _bytes(value, "raw").decode("utf-8", "surrogateescape")
            case "BytesValue":
                return _bytes(value, "value")
            case "IntsValue":
                return tuple(value.listed("values"))
            case "FloatsValue":
                return _floats(value.listed("values"), value["single"])
            case "ListValue":
                return tuple(map(self._value, value.listed("items")))
            case "Tensor":
                return self._array(value)
            case "Graph":
                return self.graph(value)
            case "Reference":
                return AttributeReference(value["name"])
            case "Opaque":
                return OpaqueAttribute(value["kind"])
        raise holder.refusal("value_type", "the value is missing, or of an unknown kind")

    def _array(self, tensor: Table) -> Array:
        dtype, sizes = _dtype(tensor), tensor["shape"]
        if dtype is None:
            raise tensor.refusal("dtype", "a tensor must have a dtype")
        if sizes is not None and (len(sizes) > MAX_RANK or sizes.min(initial=0) < 0):
            raise tensor.refusal("shape", f"a size is negative, or there are more than {MAX_RANK}")
        shape = tuple(tensor.listed("shape"))
        values = self._strings(tensor) if dtype.kind == "O" else self._raw(tensor)
        needed, unit = (
            (math.prod(shape), "strings") if dtype.kind == "O" else (math.prod(shape) * dtype.itemsize, "bytes")
        )
        if len(values) != needed:
            cause = f"{dtype.name} {shape_text(shape)} takes {needed:,} {unit}, but the tensor has {len(values):,}"
            raise tensor.refusal("shape", cause)
        try:
            array = (values if dtype.kind == "O" else _numbers(values, dtype)).reshape(shape)
        except ValueError as error:
            raise tensor.refusal("shape", f"no array can have the shape {shape_text(shape)}: {error}") from None
        array.setflags(write=False)
        return array

    def _raw(self, tensor: Table) -> Array:
        inline, extent = tensor["data"], tensor["extent"]
        if extent is None:
            return np.empty(0, np.uint8) if inline is None else inline
        if inline is not None:
            raise tensor.refusal("extent", "a tensor cannot have both data and an extent")
        start = self.data_offset + extent["offset"]
        if start + extent["size"] > len(self.data):
            raise tensor.refusal(
                "extent",
                f"the tensor would reach byte {start + extent['size']:,}, "
                f"but the data ends at byte {len(self.data):,}: it is cut off or damaged",
            )
        return np.frombuffer(self.data, np.uint8, extent["size"], start)

    def _strings(self, tensor: Table) -> Array:
        items = tensor.listed("strings") + list(map(self._value, tensor.listed("items")))
        if not all(isinstance(item, str | bytes) for item in items):
            raise tensor.refusal("items", "a tensor of strings holds something else")
        return np.array(items, object)


def _numbers(raw: Array, dtype: DType) -> Array:
    """A view, unless compiled kernels could not read that."""
    if dtype.kind == "b" and raw.max(initial=0) > 1:
        return raw != 0
    array = raw.view(dtype if dtype.isbuiltin == 2 or np.little_endian else dtype.newbyteorder("<"))
    return array if array.flags.aligned and array.dtype.isnative else array.astype(dtype)


def _floats(numbers: list[float], single: bool) -> tuple[float, ...]:
    with np.errstate(all="ignore"):
        return tuple(np.array(numbers).astype(np.float32).tolist() if single else numbers)


def _bytes(table: Table, field: str) -> bytes:
    values = table[field]
    return b"" if values is None else values.tobytes()


def _extras(owner: Table) -> dict[str, bytes]:
    return _keyed(owner.listed("extras"), "format", lambda extra: _bytes(extra, "data"))


def _dtype(owner: Table) -> DType | None:
    dtype = dtype_named(name := owner.enum_name("dtype"))
    if dtype is None and owner["dtype"]:
        raise owner.refusal("dtype", f"the dtype {name or owner['dtype']} is unknown here")
    return dtype


def _info(info: Table) -> TensorInfo:
    dims, pairs, dtype = info["shape"], info["quantization"], _dtype(info)
    for field, kind in (("sequence", SEQUENCE), ("optional", OPTIONAL)):
        if info[field]:
            if dtype is None:
                raise info.refusal(field, "a sequence or optional must have a dtype")
            dtype = container_of(kind, dtype)
    return TensorInfo(
        None if dims is None else tuple(map(_dim, dims)),
        dtype,
        pairs and Quantization(pairs.listed("scale"), pairs.listed("zero_point"), pairs["axis"]),
        info["binding_id"],
    )


def _dim(dim: Table) -> Dim:
    size, symbol = dim["size"], dim["symbol"]
    if size is not None and symbol is not None:
        raise dim.refusal("size", "a size cannot be both a number and a symbol")
    return symbol if size is None else size


def _positions(graph: Table) -> dict[Place, tuple[float, float]]:
    positions = {}
    for position in graph.listed("positions"):
        kind = position.enum_name("kind")
        if kind is None or (kind.lower(), position["name"]) in positions:
            raise position.refusal("kind", "the position is listed twice, or is of an unknown kind")
        positions[kind.lower(), position["name"]] = (position["at"]["x"], position["at"]["y"])
    return positions
