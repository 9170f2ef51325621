"""A file as the hex view takes it: a summary once, and then pages. `frontend/src/hex/messages.ts` has the types."""

from opscope.views.graph.scene import Json
from opscope.views.hex.cursor import printable
from opscope_engine.errors import InvalidError
from opscope_engine.formats.byte_map.byte_map import KINDS, ByteMap
from opscope_engine.formats.table import format_named

PAGE_BYTES = 4096
STARTS, ENDS, POINTS = 0x10, 0x20, 0x40
"""Flags beside the number of a byte's kind: it is the first or the last of its region, or part of an offset."""

OVERVIEW_SAMPLES = 400
MOST_FAULTS = 200

KIND_COLOURS = {
    "root": "#d55e00",
    "identifier": "#e0d327",
    "vtable": "#cc79a7",
    "table": "#8a63d2",
    "tag": "#cc79a7",
    "field": "#e69f00",
    "length": "#a6761d",
    "vector": "#56b4e9",
    "string": "#009e73",
    "weights": "#0072b2",
    "padding": "#a3a3a3",
    "unreached": "#6b6b6b",
    "damaged": "#e5332a",
}
"""Tags are protobuf's and vtables FlatBuffers', so no file has both."""


def format_name(format: str) -> str:
    known = format_named(format)
    return (known.menu_label or f".{format}") if known else "FlatBuffer"


def summary_of(found: ByteMap) -> Json:
    size, by_kind, damage = len(found.data), found.sizes.by_kind, found.regions.damage
    # Whatever has no sign of another format is tried as ONNX.
    is_known = found.format != "onnx" or "tag" in by_kind
    count = min(size, OVERVIEW_SAMPLES)
    return {
        "format": format_name(found.format) if is_known else "unknown format",
        "size": size,
        "pageBytes": PAGE_BYTES,
        "kinds": [{"name": kind, "colour": KIND_COLOURS[kind], "bytes": by_kind.get(kind, 0)} for kind in KINDS],
        "overview": [KINDS.index(found.region_at(size * sample // count).kind) for sample in range(count)],
        "faults": [
            {"offset": max(0, min(fault.offset, size - 1)), "text": printable(str(fault))}
            for fault in damage[:MOST_FAULTS]
        ],
        "faultCount": len(damage),
    }


def window_of(found: ByteMap, start: int, size: int) -> tuple[bytes, bytes]:
    """The bytes from `start`, and for each one its kind and flags."""
    if not 0 <= start < len(found.data):
        raise InvalidError(f"there is no byte {start:,} in {len(found.data):,} bytes")
    end = min(start + size, len(found.data))
    styles = bytearray(end - start)
    for region in found.regions_in(start, end):
        first, last = region.offset, region.offset + region.size
        style = KINDS.index(region.kind) | (0 if region.target is None else POINTS)
        low, high = max(first, start) - start, min(last, end) - start
        styles[low:high] = bytes([style]) * (high - low)
        styles[low] |= STARTS if first >= start else 0
        styles[high - 1] |= ENDS if last <= end else 0
    return bytes(found.data[start:end]), bytes(styles)


def next_of_kind(found: ByteMap, kind: str, after: int) -> int:
    """The start of the next region of a kind, round the end of the file if need be."""
    first = None
    for region in found.regions:
        if region.kind == kind:
            if region.offset > after:
                return region.offset
            first = region.offset if first is None else first
    if first is None:
        raise InvalidError(f"the file has no bytes of the kind {kind!r}")
    return first
