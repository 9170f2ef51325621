"""The frame of a .nb file: a header, the topology's FlatBuffer, and then the parameters.

Meta version 1 has all parameters in one FlatBuffer. Version 2 has a header for them, and a FlatBuffer for each.
"""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from opscope_engine import flat
from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.damage import damaged
from opscope_engine.flat.decoding import BYTES, TEXT, Decoding, Number
from opscope_engine.formats import parameters
from opscope_engine.tensors import Array

PROGRAM: Keys = ("program",)
HEADER_SIZE, TOOL_VERSION_SIZE = 26, 16
META_VERSIONS = (1, 2)

_PARAMETER_HEADER_SIZE = 6
_MOST_PARAMETERS = 2**16 - 1
_CONVERT_AGAIN = "Convert the model again with the `opt` of Paddle-Lite 2.8 or later"


@dataclass(frozen=True)
class Section:
    """One FlatBuffer of the file."""

    keys: Keys
    schema: flat.Schema
    start: int
    end: int

    def root(self, data: flat.Buffer) -> flat.Table:
        at = flat.verify(data, self.schema, self.start, self.end, keys=self.keys)
        return flat.Table(data, at, self.schema.root, self.keys)


def program_schema() -> flat.Schema:
    return flat.bundled_schema("paddle")


def recognises(data: flat.Buffer) -> bool:
    """For want of an identifier: a small meta version and then text, or the start of a file without a header."""
    head = bytes(data[: HEADER_SIZE + 4])
    if len(head) < 4 or head[0] > 15 or head[1]:
        return False
    tool = tool_version(head)
    is_text = len(tool) >= 2 and tool.isascii() and tool.isprintable()
    if is_text and (tool[0] == "v" or (len(tool) >= 5 and tool[:5].replace(".", "").isalnum())):
        return True
    # A build without a version leaves that field empty.
    has_topology = head[HEADER_SIZE - 4 :] == bytes(4) + struct.pack("<I", 8)
    return (head[0] in META_VERSIONS and has_topology) or _is_headerless(head)


def _is_headerless(head: bytes) -> bool:
    """It begins with its number of blocks, in 64 bits, and the index of the first."""
    return 0 < head[0] <= 15 and head[1:12] == bytes(11)


def meta_version(data: flat.Buffer) -> int:
    return int.from_bytes(data[:2], "little")


def tool_version(data: flat.Buffer) -> str:
    return bytes(data[2 : 2 + TOOL_VERSION_SIZE]).partition(b"\0")[0].decode("latin-1")


class _Cursor:
    def __init__(self, data: flat.Buffer, annotations: Annotations | None) -> None:
        self.at, self.size, self._data, self._annotations = 0, len(data), data, annotations

    def take(self, size: int, keys: Keys, kind: str = "", decoding: Decoding = BYTES) -> int:
        """Where these bytes start. They are annotated if they have a `kind`."""
        start = self.at
        if size > self.size - start:
            cause = f"it needs {size:,} bytes, but only {self.size - start:,} are left. Is the file cut short?"
            raise damaged(min(start, max(self.size - 1, 0)), max(self.size - start, 1), keys, cause)
        if self._annotations is not None and kind and size:
            self._annotations.add(start, size, kind, keys, decoding)
        self.at += size
        return start

    def number(self, size: int, keys: Keys, kind: str = "field") -> int:
        start = self.take(size, keys, kind, Number(np.dtype(f"<u{size}")))
        return int.from_bytes(self._data[start : self.at], "little")

    def section(self, size: int, keys: Keys, schema: flat.Schema) -> Section:
        return Section(keys, schema, self.take(size, keys), self.at)


def sections(data: flat.Buffer, annotations: Annotations | None = None) -> Iterator[Section]:
    """The topology, and then the parameters. What lies between them is added to `annotations`."""
    cursor = _Cursor(data, annotations)
    if _is_headerless(bytes(data[:12])):
        cause = "it is a Paddle-Lite model from before 2.3, in the old format without a header"
        raise damaged(0, 8, (), f"{cause}. {_CONVERT_AGAIN}")
    version, used = cursor.number(2, ("meta_version",)), len(tool_version(data))
    cursor.take(used, ("tool_version",), "string", TEXT)
    cursor.take(TOOL_VERSION_SIZE - used, ("tool_version_rest",), "field")
    if version == 0:
        cause = "it has Paddle-Lite's meta version 0, the old format of 2.6 and earlier, which is not FlatBuffers"
        raise damaged(0, 2, ("meta_version",), f"{cause}. {_CONVERT_AGAIN}")
    if version not in META_VERSIONS:
        raise damaged(0, 2, ("meta_version",), f"opscope knows Paddle-Lite's meta versions 1 and 2, not {version}")
    yield cursor.section(cursor.number(8, ("program_size",), "length"), PROGRAM, program_schema())
    if version == 1:
        yield cursor.section(cursor.size - cursor.at, ("combined",), parameters.schema())
    else:
        yield from _parameter_sections(cursor)


def _parameter_sections(cursor: _Cursor) -> Iterator[Section]:
    def header(field: str) -> Keys:
        return "params_header", field

    if version := cursor.number(2, header("version")):
        raise damaged(cursor.at - 2, 2, header("version"), f"the parameters' version must be 0, not {version}")
    cursor.take(cursor.number(2, header("meta_size"), "length"), header("meta"), "field")
    spare = cursor.number(2, header("size"), "length") - _PARAMETER_HEADER_SIZE
    if spare < 0:
        raise damaged(cursor.at - 2, 2, header("size"), f"it must be at least {_PARAMETER_HEADER_SIZE}")
    count = cursor.number(2, header("count"), "length")
    cursor.number(4, header("largest_tensor"))
    cursor.take(spare, header("spare"), "field")
    schema = parameters.single_schema()
    for index in range(count):
        keys = ("params", index)
        total, offset = cursor.number(4, (*keys, "size"), "length"), cursor.number(4, (*keys, "offset"))
        if not 4 <= offset <= total:
            raise damaged(cursor.at - 4, 4, (*keys, "offset"), f"it must be from 4 to the size, {total:,}")
        cursor.take(offset - 4, (*keys, "spare"), "field")
        yield cursor.section(total - offset, (*keys, "param"), schema)


def framed(version: int, tool: str, program: bytes, arrays: Mapping[str, Array]) -> list[bytes]:
    if len(arrays) > _MOST_PARAMETERS:
        version = 1
    pieces = [
        struct.pack(f"<H{TOOL_VERSION_SIZE}sQ", version, tool.encode("latin-1", "replace"), len(program)),
        program,
    ]
    if version == 1:
        return [*pieces, parameters.to_bytes(arrays)]
    schema = parameters.single_schema()
    params = [bytes(flat.build(schema, parameters.described(name, array))) for name, array in arrays.items()]
    largest = max((array.nbytes for array in arrays.values()), default=0)
    pieces.append(struct.pack("<4HI", 0, 0, _PARAMETER_HEADER_SIZE, len(arrays), largest))
    for param in params:
        pieces += [struct.pack("<2I", len(param) + 4, 4), param]
    return pieces
