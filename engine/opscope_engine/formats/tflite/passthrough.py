"""What a file holds and a run does not need, as plain values, and its way into a net's extras and out again.

The net's extra is itself a TFLite file: the original without the net's own operators and weights. A node's extra
is one with a single operator. So the verifier guards them too.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat import Blob, Table
from opscope_engine.flat.build import aligned
from opscope_engine.formats.tflite.tensors import Fields
from opscope_engine.formats.tflite.trailer import moved_archive
from opscope_engine.ops.tflite.options import DOMAIN, schema
from opscope_engine.tensors import Array

VERSION = 3
USUAL_OPSETS = {DOMAIN: 1}

EXTRA = "tflite"
PLACE = "tflite.subgraph"
"""A further extra: the index of the net's subgraph as text, unless that is 0."""
UNKNOWN_FIELD = "tflite.unknown"
"""A further extra: the place of a field from a newer schema, which a save would lose."""

VACANT: Fields = {"tensors": [], "operators": []}
"""Holds the place of a subgraph that has become a node's attribute."""

NO_BYTES = np.empty(0, np.uint8)
_MOST_INLINE_BYTES = 2**31 - 2**28


@dataclass(frozen=True, eq=False)
class Source:
    """A verified file. In the plain values that it gives, what an index or offset led to takes its place."""

    data: flat.Buffer
    model: Table
    codes: list[Table]
    buffers: list[Table]

    @classmethod
    def of(cls, data: flat.Buffer, model: Table | None = None) -> "Source":
        model = model or flat.view(data, schema())
        return cls(data, model, model.listed("operator_codes"), model.listed("buffers"))

    def contents(self, table: Table, field: str, index: int) -> Array:
        """The bytes of the buffer that `field` names."""
        if not 0 <= index < len(self.buffers):
            if index == 0:
                return NO_BYTES
            raise table.refusal(field, f"there is no buffer {index}; the file has {len(self.buffers)}")
        return self._bytes(self.buffers[index], "data", "offset", "size")

    def _bytes(self, table: Table, inline: str, offset: str, size: str) -> Array:
        if table[offset] <= 1:
            return NO_BYTES if table[inline] is None else table[inline]
        if (end := table[offset] + table[size]) > len(self.data):
            cause = f"its bytes would reach byte {end:,}, but the data ends at byte {len(self.data):,}"
            raise table.refusal(offset, f"{cause}: it is cut off or damaged")
        return np.frombuffer(self.data, np.uint8, table[size], table[offset])

    def with_buffer(self, table: Table) -> dict[str, Any]:
        """A tensor, or an entry of the metadata."""
        return {**flat.plain(table), "buffer": self.contents(table, "buffer", table["buffer"])}

    def operator(self, table: Table) -> dict[str, Any]:
        if (index := table["opcode_index"]) >= len(self.codes):
            raise table.refusal("opcode_index", f"there is no operator code {index}; the file has {len(self.codes)}")
        operator = {key: value for key, value in flat.plain(table).items() if not key.startswith("large_custom")}
        options = self._bytes(table, "custom_options", "large_custom_options_offset", "large_custom_options_size")
        return {**operator, "opcode_index": flat.plain(self.codes[index]), "custom_options": options.tobytes() or None}

    def subgraph(self, table: Table) -> dict[str, Any]:
        return {
            **_plain_but(table, "tensors", "operators"),
            "tensors": list(map(self.with_buffer, table.listed("tensors"))),
            "operators": list(map(self.operator, table.listed("operators"))),
        }

    def whole(self) -> dict[str, Any]:
        model = self.model
        if not model.listed("subgraphs"):
            raise model.refusal("subgraphs", "it has no subgraph")
        return {
            **_plain_but(model, "operator_codes", "buffers", "subgraphs", "metadata"),
            "subgraphs": list(map(self.subgraph, model["subgraphs"])),
            "metadata": list(map(self.with_buffer, model.listed("metadata"))),
            "metadata_buffer": [self.contents(model, "metadata_buffer", at) for at in model.listed("metadata_buffer")],
        }


def _plain_but(table: Table, *left_out: str) -> dict[str, Any]:
    names = [name for name in table.type.fields if name not in left_out and table.position(name) is not None]
    return {name: flat.plain(table[name]) for name in names}


def opened(extra: bytes) -> dict[str, Any]:
    try:
        return Source.of(extra).whole()
    except FormatError as error:
        raise FormatError(f"what was kept of its TFLite file is damaged: {error}") from None


class _Pools:
    """The operator codes and buffers of a file that is being written. Equal ones are stored once."""

    def __init__(self) -> None:
        self.codes: dict[tuple[Any, ...], int] = {}
        self.buffers: list[Array] = []
        self._indices: dict[bytes, int] = {}

    def buffer(self, contents: Array, shared: bool = True) -> int:
        if not contents.nbytes:
            return 0
        digest = hashlib.sha256(Blob(contents).raw()).digest()
        if digest not in self._indices or not shared:
            self.buffers.append(contents)
            self._indices[digest if shared else b""] = len(self.buffers)
        return self._indices[digest if shared else b""]

    def subgraph(self, graph: Fields) -> dict[str, Any]:
        tensors = [{**tensor, "buffer": self.buffer(tensor.get("buffer", NO_BYTES))} for tensor in graph["tensors"]]
        operators = [
            {
                **operator,
                "opcode_index": self.codes.setdefault(tuple(operator["opcode_index"].items()), len(self.codes)),
            }
            for operator in graph["operators"]
        ]
        return {**graph, "tensors": tensors, "operators": operators}


def file_chunks(model: Fields, archive: bytes = b"") -> Iterator[bytes | bytearray | memoryview]:
    """The inverse of `Source.whole`, and then the zip."""
    pools = _Pools()
    root = {
        **model,
        "subgraphs": list(map(pools.subgraph, model["subgraphs"])),
        # Other tools overwrite an entry's buffer, so it must be its own.
        "metadata": [{**entry, "buffer": pools.buffer(entry["buffer"], False)} for entry in model.get("metadata", ())],
        "metadata_buffer": list(map(pools.buffer, model.get("metadata_buffer", ()))) or None,
    }
    root["operator_codes"] = list(map(dict, pools.codes))
    blobs = list(map(Blob, pools.buffers))
    if sum(blob.array.nbytes + 64 for blob in blobs) <= _MOST_INLINE_BYTES:
        built = flat.build(schema(), {**root, "buffers": [{}, *({"data": blob} for blob in blobs)]})
    else:
        built = _with_buffers_outside(root, blobs)
    yield from built.chunks()
    yield moved_archive(archive, built.size)


def _with_buffers_outside(root: Fields, blobs: list[Blob]) -> flat.Built:
    """The offsets have a fixed width, so a first build with any of them tells where the buffers can start."""

    def built(offsets: list[int]) -> flat.Built:
        buffers = [{"offset": at, "size": blob.array.nbytes} for at, blob in zip(offsets, blobs, strict=True)]
        return flat.build(schema(), {**root, "buffers": [{}, *buffers]})

    end, offsets = built([1] * len(blobs)).size, []
    for blob in blobs:
        offsets.append(aligned(end + 4))
        end = offsets[-1] + blob.array.nbytes
    return flat.Built(built(offsets).head, tuple(zip(offsets, blobs, strict=True)), end)


def file_bytes(model: Fields, archive: bytes = b"") -> bytes:
    return b"".join(file_chunks(model, archive))
