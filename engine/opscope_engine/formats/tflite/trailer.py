"""The zip of labels and vocabularies that may follow the FlatBuffer. Its offsets count from the start of the file."""

import struct
from dataclasses import dataclass

from opscope_engine.errors import FormatError
from opscope_engine.flat import Buffer

_END = struct.Struct("<4s6xHIIH")
"""Signature, number of entries, size and offset of the directory, length of the comment."""
_ENTRY = struct.Struct("<4s16xI4xHHH8xI")
"""Signature, stored size, lengths of the name, extra field and comment, offset of the member."""
_MEMBER = struct.Struct("<4s22xHH")
"""Signature, lengths of the name and extra field."""
_END_OFFSET, _ENTRY_OFFSET = 16, 42
_LONGEST_COMMENT = 0xFFFF


@dataclass(frozen=True)
class Member:
    """Where its header and its contents are, and its entry in the directory."""

    name: str
    header: int
    contents: int
    size: int
    entry: int


@dataclass(frozen=True)
class Archive:
    """It reaches from `start` to the end of the data."""

    start: int
    members: tuple[Member, ...]
    directory: int
    end_record: int


def find_archive(data: Buffer) -> Archive | None:
    tail = max(0, len(data) - _END.size - _LONGEST_COMMENT)
    at = tail + (found := bytes(data[tail:]).rfind(b"PK\x05\x06"))
    if found < 0 or at + _END.size > len(data):
        return None
    _, count, size, stated, comment = _END.unpack_from(data, at)
    if at + _END.size + comment != len(data) or size > at:
        return None
    # A zip that was only appended counts from its own start.
    directory = entry = at - size
    shift, members = directory - stated, []
    for _ in range(count):
        if entry + _ENTRY.size > at:
            return None
        signature, stored, *lengths, header = _ENTRY.unpack_from(data, entry)
        header += shift
        if signature != b"PK\x01\x02" or not 0 <= header <= directory - _MEMBER.size:
            return None
        signature, *skipped = _MEMBER.unpack_from(data, header)
        contents = header + _MEMBER.size + sum(skipped)
        if signature != b"PK\x03\x04" or contents + stored > directory:
            return None
        name = str(data[entry + _ENTRY.size : entry + _ENTRY.size + lengths[0]], "utf-8", "replace")
        members.append(Member(name, header, contents, stored, entry))
        entry += _ENTRY.size + sum(lengths)
    return Archive(min((member.header for member in members), default=directory), tuple(members), directory, at)


def moved_archive(data: Buffer, start: int) -> bytes:
    """The zip that ends `data`, if there is one, with the offsets that it needs to lie at `start`."""
    archive = find_archive(data)
    if archive is None:
        return b""
    moved = bytearray(data[archive.start :])
    if start + len(moved) >= 2**32:
        raise FormatError("the zip of its metadata cannot lie beyond 4 GB")
    offsets = {member.entry + _ENTRY_OFFSET: member.header for member in archive.members}
    for at, target in (offsets | {archive.end_record + _END_OFFSET: archive.directory}).items():
        struct.pack_into("<I", moved, at - archive.start, target - archive.start + start)
    return bytes(moved)
