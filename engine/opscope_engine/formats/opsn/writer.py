"""From a `Net` to an .opsn file. The weights go from their arrays to the file, with no copy between."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from opscope_engine import flat
from opscope_engine.containers import OPTIONAL, SEQUENCE, element_of, is_container, when_present
from opscope_engine.errors import FormatError, placed
from opscope_engine.flat.build import BLOB_ALIGNMENT, aligned
from opscope_engine.flat.schema import U64
from opscope_engine.flat.walk import MAX_DEPTH
from opscope_engine.formats.descriptor import Chunks
from opscope_engine.formats.opsn.dtypes import name_of
from opscope_engine.formats.opsn.header import schema
from opscope_engine.formats.opsn.invariants import first_flaw
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import (
    AttributeReference,
    Extras,
    Function,
    FunctionKey,
    Graph,
    OpaqueAttribute,
    parts_of,
)
from opscope_engine.tensors import Array, TensorInfo

Fields: TypeAlias = dict[str, Any]
Functions: TypeAlias = Mapping[FunctionKey, Function]

MOST_INLINE_BYTES = 3 << 29
"""Weights inside the FlatBuffer, where any FlatBuffers tool sees them. That leaves 0.5 GB of its 2 GB for the graph."""


def write(net: Net) -> Chunks:
    writer = _Writer()
    graph = writer.graph(net, {}, 0)
    try:
        # Until the size of the FlatBuffer is known, 1 keeps the place of `data_offset`.
        model = {"version": writer.version, "graph": graph, "data_offset": int(bool(writer.extents))}
        built = flat.build(schema(), model)
    except FormatError as error:
        raise FormatError(f"an .opsn file cannot hold this net: {error}") from None
    if writer.extents:
        root = flat.root_of(built.head, schema())
        U64.packer.pack_into(built.head, root.position("data_offset") or 0, aligned(built.size))
    return chain(built.chunks(), _extent_chunks(built.size, writer.extents))


def _extent_chunks(end: int, blobs: list[flat.Blob]) -> Iterator[bytes | memoryview]:
    for blob in blobs:
        yield bytes(aligned(end) - end)
        yield blob.raw()
        end = aligned(end) + blob.array.nbytes


class _Writer:
    """Gives the net as `flat.build` takes it, and collects the weights for which the FlatBuffer has no room.

    `around` holds the functions that the reader will already have. It is `None` within a function, which needs no more.
    """

    def __init__(self) -> None:
        self.version = 1
        """The lowest that holds what it has been given."""
        self.extents: list[flat.Blob] = []
        self._inline_bytes = self._extent_bytes = 0

    def graph(self, graph: Graph, around: Functions | None, depth: int) -> Fields:
        parts = parts_of(graph)
        if flaw := first_flaw(parts):
            raise FormatError(f"an .opsn file cannot hold graph {parts.name!r}: {flaw[2]}")
        if any(is_container(info.dtype) for info in (*parts.inputs.values(), *parts.declared.values())):
            self.version = max(self.version, 2)
        functions = None
        if around is not None and any(around.get(key) is not function for key, function in parts.functions.items()):
            functions, around = [self._function(*entry, depth) for entry in parts.functions.items()], parts.functions
        return {
            "name": parts.name,
            "opsets": [{"domain": domain, "version": version} for domain, version in parts.opsets.items()] or None,
            "inputs": [_info(*entry) for entry in parts.inputs.items()] or None,
            "outputs": parts.outputs or None,
            "constants": [{"name": name, "tensor": self._tensor(array)} for name, array in parts.constants.items()]
            or None,
            "nodes": [self._node(node, around, depth) for node in parts.nodes] or None,
            "declared": [_info(*entry) for entry in parts.declared.items()] or None,
            "overridable": parts.overridable or None,
            "functions": functions,
            "positions": [
                {"kind": kind.capitalize(), "name": name, "at": {"x": x, "y": y}}
                for (kind, name), (x, y) in sorted(parts.positions.items())
            ]
            or None,
            "metadata": [_metadata(*entry) for entry in parts.metadata.items()] or None,
            "extras": _extras(parts.extras),
            "nested": parts.nested,
        }

    def _function(self, key: FunctionKey, function: Function, depth: int) -> Fields:
        return {
            "domain": key[0] or None,
            "name": key[1],
            "overload": key[2] or None,
            "attributes": [
                {"name": name} if default is None else self._attribute(name, default, None, depth)
                for name, default in function.attributes.items()
            ],
            "body": self.graph(function.body, None, depth + 1),
        }

    def _node(self, node: Node, around: Functions | None, depth: int) -> Fields:
        try:
            attributes = [self._attribute(name, value, around, depth) for name, value in node.attrs.items()]
        except FormatError as error:
            raise (error if error.node else placed(error, node.name, node.op)) from None
        return {
            "name": node.name,
            "op": node.op,
            "domain": node.domain or None,
            "overload": node._overload or None,
            "inputs": node.inputs or None,
            "outputs": node.outputs or None,
            "attributes": attributes or None,
            "extras": _extras(node._extras),
        }

    def _attribute(self, name: str, value: Any, around: Functions | None, depth: int) -> Fields:
        return {"name": name, **self._item(name, value, around, depth)}

    def _item(self, name: str, value: Any, around: Functions | None, depth: int) -> Fields:
        if 2 * depth > MAX_DEPTH:
            raise FormatError(f"attribute {name!r} is nested deeper than the limit of an .opsn file")
        if isinstance(value, Graph):
            kind, fields = "Graph", self.graph(value, around, depth + 1)
        elif isinstance(value, np.ndarray):
            kind, fields = "Tensor", self._tensor(value)
        elif not isinstance(value, tuple | list):
            kind, fields = _single(name, value.item() if isinstance(value, np.generic) else value)
        elif all(type(item) is int and _fits_long(item) for item in value):
            kind, fields = "IntsValue", {"values": np.array(value, "<i8")}
        elif all(isinstance(item, float) for item in value):
            kind, fields = "FloatsValue", {"values": np.array(value, "<f8"), "single": _are_float32(value)}
        else:
            kind, fields = "ListValue", {"items": [self._item(name, item, around, depth + 1) for item in value]}
        return {"value_type": kind, "value": fields}

    def _tensor(self, array: Array) -> Fields:
        fields: Fields = {"dtype": name_of(array.dtype), "shape": np.array(array.shape, "<i8")}
        if array.dtype.kind == "O":
            return fields | _strings(list(array.flat))
        if self._inline_bytes + array.nbytes <= MOST_INLINE_BYTES:
            self._inline_bytes += array.nbytes + BLOB_ALIGNMENT
            return fields | {"data": flat.Blob(array)}
        offset = aligned(self._extent_bytes)
        self._extent_bytes = offset + array.nbytes
        self.extents.append(flat.Blob(array))
        return fields | {"extent": {"offset": offset, "size": array.nbytes}}


def _fits_long(number: int) -> bool:
    return -(2**63) <= number < 2**63


def _are_float32(numbers: Sequence[float]) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(np.array(numbers, np.float64).astype(np.float32), np.array(numbers, np.float64))


def _single(name: str, value: Any) -> tuple[str, Fields]:
    match value:
        case bool():
            return "BoolValue", {"value": value}
        case int() if _fits_long(value):
            return "IntValue", {"value": value}
        case float():
            return "FloatValue", {"value": value, "single": _are_float32([value])}
        case bytes():
            return "BytesValue", {"value": value}
        case str() if _is_unicode(value):
            return "TextValue", {"text": value}
        case str():
            with suppress(UnicodeEncodeError):
                if (raw := value.encode("utf-8", "surrogateescape")).decode("utf-8", "surrogateescape") == value:
                    return "TextValue", {"raw": raw}
        case AttributeReference():
            return "Reference", {"name": value.name}
        case OpaqueAttribute():
            return "Opaque", {"kind": value.kind}
    raise FormatError(f"an .opsn file cannot hold the value {value!r:.60} of {name!r}")


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _strings(items: list[Any]) -> Fields:
    if all(isinstance(item, str) and _is_unicode(item) for item in items):
        return {"strings": items}
    if not all(isinstance(item, str | bytes) for item in items):
        raise FormatError("an .opsn file cannot hold a tensor of objects other than strings")
    singles = [_single("a string tensor", item) for item in items]
    return {"items": [{"value_type": kind, "value": fields} for kind, fields in singles]}


def _info(name: str, info: TensorInfo) -> Fields:
    fields: Fields = {"name": name, "binding_id": info.binding_id}
    if element_of(OPTIONAL, info.dtype) is not None:
        fields["optional"] = True
    dtype = when_present(info.dtype)
    if (element := element_of(SEQUENCE, dtype)) is not None:
        fields["sequence"], dtype = True, element
    if dtype is not None:
        fields["dtype"] = name_of(dtype)
    if info.shape is not None:
        fields["shape"] = [{"symbol" if isinstance(dim, str) else "size": dim} for dim in info.shape]
    if pairs := info.quantization:
        fields["quantization"] = {"scale": pairs.scale, "zero_point": pairs.zero_point, "axis": pairs.axis}
    return fields


def _metadata(key: str, value: str) -> Fields:
    if not isinstance(key, str) or not isinstance(value, str):
        raise FormatError(f"the metadata of an .opsn file is text, and cannot hold {key!r}: {value!r:.60}")
    return {"key": key, "value": value}


def _extras(extras: Extras) -> list[Fields] | None:
    return [{"format": name, "data": data} for name, data in sorted(extras.items())] or None
