"""The refusal of a net with too many nodes, before the time is spent to read them."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat.schema import TableType, Vector

MOST_NODES = 250_000
_MOST_GRAPHS_COUNTED = 10_000


def check_node_count(count: int) -> None:
    if count > MOST_NODES:
        raise FormatError(f"the net has {count:,} nodes, over the limit of {MOST_NODES:,}. Export a part of it")


def check_listed_nodes(data: flat.Buffer, schema: flat.Schema, fields: Sequence[str], start: int = 0) -> None:
    """`fields` lead from the root to the lists of nodes. This comes before the verifier, and leaves damage to it."""
    with suppress(struct.error, OverflowError):
        check_node_count(sum(_lengths(data, _target(data, start), schema.root, fields)))


def _number(data: flat.Buffer, at: int, code: str = "<I") -> int:
    return int(struct.unpack_from(code, data, at)[0])


def _target(data: flat.Buffer, at: int) -> int:
    return at + _number(data, at)


def _lengths(data: flat.Buffer, table: int, kind: TableType, fields: Sequence[str]) -> Iterator[int]:
    field, vtable = kind.fields[fields[0]], table - _number(data, table, "<i")
    offset = _number(data, vtable + field.slot, "<H") if field.slot < _number(data, vtable, "<H") else 0
    if not offset:
        return
    at, inner = _target(data, table + offset), field.type
    if isinstance(inner, TableType):
        yield from _lengths(data, at, inner, fields[1:])
        return
    assert isinstance(inner, Vector)
    length, element = _number(data, at), inner.element
    if at + 4 + 4 * length > len(data):
        return
    if isinstance(element, TableType) and fields[1:]:
        for index in range(min(length, _MOST_GRAPHS_COUNTED)):
            yield from _lengths(data, _target(data, at + 4 + 4 * index), element, fields[1:])
    else:
        yield length
