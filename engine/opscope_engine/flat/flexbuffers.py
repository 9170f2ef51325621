"""FlexBuffers, which need no schema, as far as they hold a map of numbers, text and lists of those."""

import struct
from collections.abc import Mapping
from typing import Any

from flatbuffers import flexbuffers

_MOST_VALUES = 4096
_MOST_BYTES = 1 << 16
"""Values may share their bytes, so the work is bounded only by the product of these two."""

# The package checks nothing, but it is Python: a wrong offset or type ends in one of these.
_DAMAGE = (ValueError, TypeError, LookupError, OverflowError, AssertionError, struct.error)


def read_map(data: bytes) -> dict[str, Any] | None:
    """Flags become 0 or 1, and lists tuples. It is `None` for data that is damaged, or holds anything else."""
    if len(data) > _MOST_BYTES:
        return None
    try:
        entries = flexbuffers.GetRoot(data).AsMap
        left = _MOST_VALUES - len(entries)
        if left < 0 or len(entries.Keys) != len(entries):
            return None
        found = {}
        for index in range(len(entries)):
            value = entries[index]
            items = _items(value)
            if items is not None and (left := left - len(items)) < 0:
                return None
            found[entries.Keys[index].AsKey] = _scalar(value) if items is None else _of_one_type(items)
    except _DAMAGE:
        return None
    return found if len(found) == len(entries) else None


def map_bytes(values: Mapping[str, Any]) -> bytes:
    """A list of whole numbers is a typed vector, which is all that MediaPipe's ops read."""
    builder = flexbuffers.Builder()
    with builder.Map():
        for key, value in values.items():
            builder.Key(key)
            if isinstance(value, tuple) and value and all(type(item) is int for item in value):
                builder.TypedVectorFromElements(value, flexbuffers.Type.INT)
            else:
                builder.Add(value)
    return bytes(builder.Finish())


def _items(value: Any) -> Any:
    if value.IsTypedVector:
        return value.AsTypedVector
    return value.AsVector if value.IsVector and not value.IsMap else None


def _of_one_type(items: Any) -> tuple[Any, ...]:
    values = tuple(_scalar(items[index]) for index in range(len(items)))
    if len(set(map(type, values))) > 1:
        raise TypeError("a list of several types")
    return values


def _scalar(value: Any) -> int | float | str:
    if value.IsFloat:
        return float(value.AsFloat)
    if value.IsString:
        return str(value.AsString)
    if (value.IsBool or value.IsInt) and value.AsInt < 2**63:
        return int(value.AsInt)
    raise TypeError("neither a number nor text")
